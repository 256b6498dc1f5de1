import pickle
import sys

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import zarr
from sklearn.datasets import load_svmlight_file

from dhub.errors import InputError, MissingExtraError, NotFoundError
from tests.inputs import writers
from tests.inputs.conftest import values
from tests.inputs.writers import LABELS, SPARSE, WORDS, WRITERS, X

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2 data")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def save(name):
        if not (folder / name).exists():
            WRITERS[name](folder / name)
        return folder / name

    return save


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(opened, saved, name):
    dataset = opened(saved(name))
    np.testing.assert_array_equal(values(dataset), X)
    assert (dataset.summary["rows"], dataset.summary["features"]) == X.shape
    assert dataset.summary["sparse"] == (name in SPARSE)
    assert dataset.source.missing_chunks() == 0
    sent = pickle.dumps(dataset.source)
    assert len(sent) < 10_000
    rows = pickle.loads(sent).read(97, 613)
    assert rows.dtype == dataset.source.dtype
    assert rows.dtype.isnative
    np.testing.assert_array_equal(rows.toarray() if name in SPARSE else rows, X[97:613])
    if name in SPARSE:
        assert rows.has_canonical_format
        assert dataset.source.nnz == np.count_nonzero(X)
        assert dataset.source.max_row_nnz == np.count_nonzero(X, axis=1).max()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_from_a_url(opened, saved, name, tmp_path):
    url = f"memory://{tmp_path.name}/{name}"
    fsspec.filesystem("memory").put(str(saved(name)), url, recursive=True)
    dataset = opened(url, shared=True)
    assert dataset.source.shared
    np.testing.assert_array_equal(values(dataset), X)


@pytest.mark.parametrize(
    "name",
    ["plain.npy", "v2.zarr", "converted.zarr", "plain.h5", "bf16.safetensors", "base.fvecs", "npy-shards"],
)
def test_random_access_formats_are_not_copied(opened, saved, name, tmp_path):
    opened(saved(name), shared=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("plain.npy", "row 7"),
        ("base.fvecs", "row 7"),
        ("f32.safetensors", "row 7"),
        ("named.tsv", "line 7"),
        ("fasttext.vec", "line 7"),
        ("glove.txt.gz", "truncated"),
        ("plain.npz", "truncated"),
        ("list.parquet", "truncated"),
        ("plain.h5", "truncated"),
        ("csr.h5ad", "truncated"),
    ],
)
def test_truncated_files_are_refused(opened, saved, written, name, place):
    content = saved(name).read_bytes()
    with pytest.raises(InputError, match=f"{name}.*{place}"):
        opened(written(content[: int(len(content) * 0.62) + 1], name))


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and not name.endswith(".zarr")])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x01 not data \x00" * 9])
def test_empty_and_foreign_files_are_refused(opened, written, name, content):
    with pytest.raises(InputError, match=name):
        opened(written(content, name))


@pytest.mark.parametrize(("ending", "dtype"), [("bvecs", np.uint8), ("ivecs", np.int32)])
def test_integer_vecs(opened, tmp_path, ending, dtype):
    rows = np.arange(35, dtype=dtype).reshape(5, 7)
    writers.vecs(tmp_path / f"a.{ending}", rows)
    np.testing.assert_array_equal(values(opened(tmp_path / f"a.{ending}")), rows, strict=True)


def test_ragged_vecs_name_the_row(opened, tmp_path):
    writers.vecs(tmp_path / "a.fvecs", [X[0, :4], X[1, :3], X[2, :5]])
    with pytest.raises(InputError, match="row 1 claims 3"):
        values(opened(tmp_path / "a.fvecs"))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "row 900, has a null vector"),
        ([1.0], "row 900 has 1 values"),
        ([None] * 24, "row 900, has a miss"),
    ],
)
def test_bad_parquet_vectors_name_the_row(opened, tmp_path, bad, message):
    rows = X.tolist()
    rows[900] = bad
    writers.list_parquet(tmp_path / "a.parquet", rows, row_group_size=500)
    with pytest.raises(InputError, match=rf"a\.parquet.*{message}"):
        opened(tmp_path / "a.parquet")


def test_null_in_a_parquet_column_names_row_and_column(opened, tmp_path):
    pq.write_table(pa.table({"a": [0.5, 1.5, 2.5], "b": [1, None, 3]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 1, column b, has a missing value"):
        opened(tmp_path / "a.parquet")


def test_candidates_are_listed_for_key(opened, tmp_path):
    np.savez(tmp_path / "a.npz", first=X, second=X[:, :3])
    writers.hdf5(tmp_path / "a.h5", {"first": X, "second": X[:, :3]})
    pq.write_table(pa.table({"first": list(X), "second": list(X[:, :3])}), tmp_path / "a.parquet")
    for name in ("a.npz", "a.h5", "a.parquet"):
        for key in (None, "third"):
            with pytest.raises(InputError, match=r"--key.*first.*second"):
                opened(tmp_path / name, key=key)
        dataset = opened(tmp_path / name, key="second")
        assert dataset.summary["key"] == "second"
        np.testing.assert_array_equal(values(dataset), X[:, :3])


@pytest.mark.parametrize("name", ["dense.h5ad", "cells.zarr"])
def test_anndata_gives_obsm_labels_and_names(opened, saved, name):
    dataset = opened(saved(name), key="obsm/X_pca", labels="kind")
    np.testing.assert_array_equal(values(dataset), X[:, :5])
    assert dataset.labels.tolist() == np.array(["b", "t", "nk"])[LABELS].tolist()
    assert dataset.ids.tolist() == WORDS


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("plain.npz", "y"),
        ("plain.h5", "y"),
        ("fixed.parquet", "id"),
        ("named.tsv", "label"),
        ("one-based", None),
    ],
)
def test_labels_come_from_the_file(opened, saved, name, column):
    np.testing.assert_array_equal(opened(saved(name), labels=column).labels, LABELS, strict=True)


def test_options_that_cannot_apply_are_refused(opened, saved):
    with pytest.raises(InputError, match="--key a does not apply"):
        opened(saved("plain.npy"), key="a")
    with pytest.raises(InputError, match="--drop"):
        opened(saved("plain.npy"), drop=["3"])


def test_glob_is_read_in_natural_order(opened, saved):
    np.testing.assert_array_equal(values(opened(saved("npy-shards") / "part-*.npy")), X)
    with pytest.raises(NotFoundError, match="matches no file"):
        opened(saved("npy-shards") / "*.csv")


def test_shards_may_differ_in_type_be_empty_and_have_labels_beside_them(opened, tmp_path):
    np.save(tmp_path / "1.npy", X[:5])
    np.save(tmp_path / "2.npy", X[:0])
    np.save(tmp_path / "3.npy", X[:2].astype(float) + 1e-12)
    np.save(tmp_path / "labels.npy", LABELS[:7])
    dataset = opened(tmp_path, labels=str(tmp_path / "labels.npy"))
    np.testing.assert_array_equal(values(dataset), np.vstack([X[:5], X[:2].astype(float) + 1e-12]))
    with pytest.raises(InputError, match=r"several kinds: \*\.npy, labels\.npy"):
        opened(tmp_path)


def test_shards_must_agree(opened, written):
    written("a,b\n1.5,2\n", "tables/1.csv")
    with pytest.raises(InputError, match=r"2\.csv has b, a"):
        opened(written("b,a\n1.5,2\n", "tables/2.csv").parent)
    written("1 1:5\n", "sparse/1.svm")
    folder = written("2 0:5 3:1\n", "sparse/2.svm").parent
    with pytest.raises(InputError, match="--first-index 0"):
        opened(folder)
    dataset = opened(folder, first_index=0)
    assert values(dataset).tolist() == [[0, 5, 0, 0], [5, 0, 0, 1]]
    assert dataset.labels.tolist() == [1, 2]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(opened, tmp_path):
    trap = np.array([[Trap(tmp_path / "sprung")]], object)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", X=trap)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(trap))
    zarr.create_array(tmp_path / "a.zarr", shape=(1, 1), dtype="f8", zarr_format=2, compressors=None)
    metadata = tmp_path / "a.zarr/.zarray"
    metadata.write_text(metadata.read_text().replace('"compressor": null', '"compressor": {"id": "pickle"}'))
    (tmp_path / "a.zarr/0.0").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "a.npz", "a.pkl", "a.zarr"):
        with pytest.raises(InputError, match="pickle"):
            values(opened(tmp_path / name))
        with pytest.raises(InputError, match="pickle"):
            opened([1.0], labels=tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_missing_extra_is_named(opened, saved, monkeypatch):
    path = saved("plain.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[hdf5\]"'):
        opened(path)


def test_sparse_index_out_of_range_is_refused(opened, tmp_path):
    matrix = sp.csr_array(X)
    matrix.indices[5] = 24
    sp.save_npz(tmp_path / "a.npz", matrix)
    with pytest.raises(InputError, match="index outside 0 to 23"):
        opened(tmp_path / "a.npz")


def test_zarr_damage_is_reported(opened, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=X, chunks=(400, 24))
    (tmp_path / "a.zarr/c/0/0").unlink()
    (tmp_path / "a.zarr/c/2/0").write_bytes(b"damaged")
    source = opened(tmp_path / "a.zarr", accept="missing-chunks").source
    assert source.missing_chunks() == 1
    with pytest.raises(InputError, match=r"a\.zarr, in rows 800 to 899"):
        source.read(800, 900)


def test_public_data(opened, public_data):
    splice = opened(public_data / "splice_scale")
    matrix, labels = load_svmlight_file(str(public_data / "splice_scale"))
    np.testing.assert_array_equal(values(splice), matrix.toarray())
    np.testing.assert_array_equal(splice.labels, labels)
    dexter = opened(public_data / "dexter_train.data", labels=public_data / "dexter_train.labels", features=20000)
    assert dexter.source.shape == (300, 20000)
    assert dexter.source.nnz == (public_data / "dexter_train.data").read_text().count(":")
    assert sorted(set(dexter.labels)) == [-1, 1]
