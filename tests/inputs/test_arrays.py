import gc
import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

from dhub.errors import InputError, NotFoundError
from dhub.storage.inputs import ArraySource, convert, file_fingerprint, load, read_vector
from dhub.storage.locations import absolute, is_local, redact
from tests.inputs.conftest import values

X = np.random.default_rng(0).normal(size=(900, 40))

OBJECTS = {
    "numpy": lambda: X,
    "list": X.tolist,
    "dask": lambda: da.from_array(X, (70, 9)),
    "dask of unknown length": lambda: (lambda x: x[x[:, 0] < 99])(da.from_array(X, 200)),
    "zarr in memory": lambda: zarr.create_array({}, data=X),
    "coo": lambda: sp.coo_matrix(X),
    "frame": lambda: pd.DataFrame(X).assign(label=1, note="text"),
    "nullable frame": lambda: pd.DataFrame(X).astype("Float64"),
    "sparse frame": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "frame of vectors": lambda: pd.DataFrame({"n": 1, "v": list(X)}),
    "series of vectors": lambda: pd.Series(list(X)),
    "source": lambda: ArraySource(X),
}


@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("shared", [False, True])
def test_objects_give_the_same_rows(opened, kind, shared):
    dataset = opened(OBJECTS[kind](), shared=shared)
    np.testing.assert_array_equal(values(dataset), X)
    assert dataset.source.shared or not shared


def test_flat_list_is_points_on_a_line(opened):
    assert values(opened([1, 2, 5])).tolist() == [[1], [2], [5]]


def test_sparse_duplicates_are_summed_in_a_copy():
    matrix = sp.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    rows = ArraySource(matrix).read(0, 1)
    assert (rows.indices.tolist(), rows.data.tolist(), matrix.nnz) == ([0, 1], [2, 5], 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.empty((0, 3)), "0 rows and 3 features"),
        (np.empty((3, 0)), "3 rows and 0 features"),
        (np.ones((2, 3, 4)), r"\(2, 3, 4\)"),
        (da.ones((2, 3, 4)), r"\(2, 3, 4\)"),
        (np.ones((2, 2), complex), "complex"),
        ([["a", "b"]], "text"),
        ([[1, 2], [3]], "row 1 has 1 values"),
        ([[1, 2], [3, None]], "missing value in row 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked value in row 1"),
        (None, "not NoneType"),
        (pd.DataFrame({"a": [1.5, None]}), "row 1, column a, has a missing value"),
        (pd.DataFrame({"a": [1.5, 2, 3], "b": ["1", "2", "x"]}), "row 2, column b, holds 'x'"),
        (pd.DataFrame({"v": [[1.0], None]}), "row 1, has a null vector"),
    ],
)
def test_bad_objects(opened, data, message):
    with pytest.raises(InputError, match=message):
        opened(data)


def test_labels_and_ids_are_checked(opened):
    frame = pd.DataFrame({"a": [1.5, 2.5], "kind": ["x", None]}, index=["p", "q"])
    assert opened(frame, ids="index").ids.tolist() == ["p", "q"]
    for ids in ("kind", ["x", float("nan")], [1, np.nan], pd.array([1, None])):
        with pytest.raises(InputError, match="no value for row 1"):
            opened(frame, ids=ids)
    with pytest.raises(InputError, match="3 ids for 2 rows"):
        opened(frame, ids=[1, 2, 3])
    assert read_vector([2**64 + 1, 1], "ids").tolist() == [str(2**64 + 1), "1"]


def test_vectors_from_binary_files(tmp_path):
    np.save(tmp_path / "y.npy", np.array(["a", "é"]))
    np.savez(tmp_path / "y.npz", np.array([3, 4]))
    zarr.create_array(tmp_path / "y.zarr", data=np.array([5, 6]))
    pd.DataFrame({"id": [1, 2], "label": ["c", "d"]}).to_parquet(tmp_path / "y.parquet")
    found = [read_vector(tmp_path / f"y.{end}", "labels").tolist() for end in ("npy", "npz", "zarr", "parquet")]
    assert found == [["a", "é"], [3, 4], [5, 6], ["c", "d"]]


def test_missing_path_is_not_created(opened, tmp_path):
    with pytest.raises(NotFoundError, match=r"typo\.zarr does not exist"):
        opened(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


def test_loaded_arrays_and_their_row_slices_are_read_in_place(opened, tmp_path):
    convert(X, tmp_path / "a.zarr", labels=np.arange(900), memory=2**20)
    loaded = load(tmp_path / "a.zarr")
    part = opened(loaded[100:][5:-5, :], shared=True)
    np.testing.assert_array_equal(values(part), X[105:-5])
    np.testing.assert_array_equal(part.labels, np.arange(105, 895))
    assert os.listdir(tmp_path) == ["a.zarr"]


def test_changed_loaded_arrays_give_their_own_values(opened, tmp_path):
    np.save(tmp_path / "a.npy", X)
    loaded = load(tmp_path / "a.npy")
    for change in (
        lambda x: x * 2,
        lambda x: x[::-3],
        lambda x: x[:, 1:],
        lambda x: x[[4, 2]],
        lambda x: x.T,
    ):
        np.testing.assert_array_equal(values(opened(change(loaded))), change(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded))[7].compute(), X[7])
    loaded[0] = 0
    assert not values(opened(loaded[:5]))[0].any()
    assert file_fingerprint(loaded) is None


def test_temporary_conversion_lives_as_long_as_its_derivatives(written, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    derived = load(written("1 1:2\n1 2:3\n", "a.svm"))[1:] * 2
    gc.collect()
    assert derived.compute().tolist() == [[0, 6]]
    del derived
    gc.collect()
    assert os.listdir(tmp_path) == ["a.svm"]


def test_stamp_follows_files_and_slices(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", data=X, chunks=(300, 40))
    loaded = load(tmp_path / "a.zarr")
    inputs = [tmp_path / "a.zarr", loaded, loaded[:5], loaded[5:]]
    before = [file_fingerprint(data) for data in inputs]
    assert len(set(before)) == 4
    assert file_fingerprint(load(tmp_path / "a.zarr")[:5]) == before[2]
    assert file_fingerprint(array) == file_fingerprint(da.from_zarr(array)) == before[0]
    os.utime(tmp_path / "a.zarr/c/1/0", (1, 1))
    assert not {file_fingerprint(data) for data in inputs} & set(before)
    assert file_fingerprint(X) is None


@pytest.mark.parametrize("name", ["a.npy", "big-endian.npy", "a.zarr", "converted.zarr"])
def test_a_read_holds_no_more_than_it_declares(opened, tmp_path, name):
    rows = np.tile(X, (200, 1))
    if name == "converted.zarr":
        convert(rows, tmp_path / name, memory=2**28)
    elif name == "a.zarr":
        zarr.create_array(tmp_path / name, data=rows, chunks=(20_000, 25), compressors=None)
    else:
        np.save(tmp_path / name, rows.astype(">f8") if "big" in name else rows)
    source = opened(tmp_path / name).source
    tracemalloc.start()
    found = source.read(3, len(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < found.nbytes + source.read_overhead + 2**18
    assert np.array_equal(found, rows[3:])


def test_npy_needs_no_heavy_library(tmp_path):
    np.save(tmp_path / "a.npy", X)
    script = (
        "import sys, dhub; before = set(sys.modules); from dhub.storage.inputs import open_dataset;"
        "open_dataset(sys.argv[1], scratch=str, memory=2**20).source.read(0, 5);"
        "print({'pandas', 'scipy', 'dask', 'zarr', 'pyarrow', 'h5py'} & set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.npy"]).strip() == b"set()"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr+et@bucket/a.zarr", "s3://bucket/a.zarr"),
        ("https://me:p@ss@host:8080/a.npy?token=x@y", "https://host:8080/a.npy"),
        ("https://host:8080/a@b.npy", "https://host:8080/a@b.npy"),
        ("zip://a.npy::https://me:pw@host/a.zip?sig=1", "zip://a.npy::https://host/a.zip"),
        ("data/me@home/part-?.npy", "data/me@home/part-?.npy"),
    ],
)
def test_redact(url, shown):
    assert redact(url) == shown


def test_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/me")
    assert [absolute(path) for path in ("a", "~/a", "s3://b/a")] == [
        str(tmp_path / "a"),
        "/home/me/a",
        "s3://b/a",
    ]
    assert [is_local(path) for path in ("a", "file:///a", "s3://b/a")] == [True, True, False]
