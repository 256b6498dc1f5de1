"""Matrix Market, 10x Genomics and MATLAB."""

import gzip
import warnings
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from dhub.errors import InputError
from tests.inputs import writers
from tests.inputs.conftest import refusal, values
from tests.inputs.writers import LABELS, WORDS, X

COUNTS = np.abs(X * 16).astype(np.int32)
SQUARE = X[:24].astype(float)
KINDS = ["Gene Expression"] * 20 + ["Antibody Capture"] * 4


@pytest.mark.parametrize("form", [np.asarray, sp.coo_array])
@pytest.mark.parametrize(
    "matrix", [X.astype(float) / 3, COUNTS, SQUARE + SQUARE.T, SQUARE - SQUARE.T], ids=["real", "whole", "sym", "skew"]
)
def test_matrix_market(opened, tmp_path, form, matrix):
    scipy.io.mmwrite(tmp_path / "a.mtx", form(matrix), comment="two\nlines")
    dataset = opened(tmp_path / "a.mtx")
    np.testing.assert_array_equal(values(dataset), matrix, strict=True)
    assert dataset.summary["sparse"] == (form is sp.coo_array)


def test_a_pattern_is_ones_whatever_the_file_is_called(opened, written):
    content = "\ufeff%%MatrixMarket MATRIX Coordinate Pattern General\r\n\r\n3 2 2\r\n3\t2\r\n\r\n  1 1"
    for path in (written(content, "a.txt"), written(gzip.compress(content.encode()), "a.mm.gz")):
        assert values(opened(path)).tolist() == [[1, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("real", "2 2 2\n1 1 1\n2 2 3,5\n", "line 4, is '2 2 3,5'"),
        ("real", "2 2 2\n1 1 1\n2 2\n", "line 4"),
        ("real", "2 2 2\n1 1 1\n", "truncated: it has 1 of its 2"),
        ("real", "2 2 1\n1 1 1\n2 2 1\n", "line 4, .* past the 1 entries"),
        ("real", "2 2 1\n0 1 1\n", "line 3, .* the rows go from 1 to 2"),
        ("real", "2 2\n", "line 2, is not the size"),
        ("real", f"{2**33} 2 0\n", "the limit is 2,147,483,647"),
        ("integer", "2 2 1\n1 1 1.5\n", "line 3, .* whole numbers"),
        ("complex", "2 2 1\n1 1 1 1\n", "of real numbers"),
    ],
)
def test_bad_matrix_market_names_the_line(opened, written, kind, body, message):
    with pytest.raises(InputError, match=message):
        opened(written(f"%%MatrixMarket matrix coordinate {kind} general\n{body}", "a.mtx"))


def tenx_folder(folder, prefix="", modern=True):
    def write(name, content):
        path = folder / (prefix + name + ".gz" * modern)
        path.write_bytes(gzip.compress(content, 1) if modern else content)
        return path

    folder.mkdir()
    scipy.io.mmwrite(folder / "plain.mtx", sp.csc_array(COUNTS.T))
    write("barcodes.tsv", "".join(f"{word}\n" for word in WORDS).encode())
    features = "".join(f"ENSG{at}\tgene{at}" + f"\t{kind}" * modern + "\n" for at, kind in enumerate(KINDS))
    write("features.tsv" if modern else "genes.tsv", features.encode())
    content = (folder / "plain.mtx").read_bytes()
    (folder / "plain.mtx").unlink()
    return write("matrix.mtx", content)


def tenx_h5(path, groups=("matrix",)):
    matrix = sp.csc_array(COUNTS.T)
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": matrix.shape}
    parts["barcodes"] = np.array(WORDS, "S")
    parts["features/feature_type" if groups == ("matrix",) else "genes"] = np.array(KINDS, "S")
    writers.hdf5(path, {f"{group}/{name}": part for group in groups for name, part in parts.items()})


@pytest.mark.parametrize("given", ["folder", "file", "h5"])
def test_10x_has_cells_as_rows_and_one_type_of_feature(opened, tmp_path, given):
    paths = {"file": tenx_folder(tmp_path / "run", "GSM1_"), "folder": tmp_path / "run", "h5": tmp_path / "a.h5"}
    tenx_h5(paths["h5"])
    dataset = opened(paths[given])
    np.testing.assert_array_equal(values(dataset), COUNTS[:, :20])
    assert dataset.ids.tolist() == WORDS
    assert dataset.summary["left_out"] == ["Antibody Capture (4 features)"]
    np.testing.assert_array_equal(values(opened(paths[given], key="Antibody Capture")), COUNTS[:, 20:])
    with pytest.raises(InputError, match="--key takes: Antibody Capture, Gene Expression"):
        opened(paths[given], key="Peaks")


def test_old_10x(opened, tmp_path):
    tenx_folder(tmp_path / "hg19", modern=False)
    tenx_h5(tmp_path / "one.h5", ["hg19"])
    tenx_h5(tmp_path / "two.h5", ["hg19", "mm10"])
    for name, key in (("hg19", None), ("one.h5", None), ("two.h5", "mm10")):
        np.testing.assert_array_equal(values(opened(tmp_path / name, key=key)), COUNTS)
    with pytest.raises(InputError, match=r"--key: hg19 \(1200 × 24\), mm10"):
        opened(tmp_path / "two.h5")
    (tmp_path / "hg19/barcodes.tsv").write_text("one\n")
    with pytest.raises(InputError, match="barcodes beside it name 1 cells"):
        opened(tmp_path / "hg19")


def test_10x_runs_in_subfolders_are_stacked(opened, tmp_path):
    (tmp_path / "runs").mkdir()
    for name in "ab":
        tenx_folder(tmp_path / "runs" / name, modern=False)
    dataset = opened(tmp_path / "runs")
    np.testing.assert_array_equal(values(dataset), np.vstack([COUNTS, COUNTS]))
    assert dataset.ids.tolist() == 2 * WORDS


def test_loom_has_cells_as_rows(opened, tmp_path):
    arrays = {"matrix": X.T, "layers/spliced": 2 * X.T, "row_attrs/Gene": np.arange(24), "col_attrs/kind": LABELS}
    writers.hdf5(tmp_path / "a.loom", arrays, chunks=True)
    dataset = opened(tmp_path / "a.loom", labels="kind")
    np.testing.assert_array_equal(values(dataset), X)
    np.testing.assert_array_equal(dataset.labels, LABELS)


def save_v73(path, variables):
    hdf5storage.savemat(str(path), variables, store_python_metadata=False)


SAVERS = {
    "v6": scipy.io.savemat,
    "v7": lambda path, variables: scipy.io.savemat(path, variables, do_compression=True),
    "v7.3": save_v73,
}


@pytest.mark.parametrize("version", SAVERS)
def test_matlab(opened, tmp_path, version):
    names = np.array(["a", "bé", "ccc"], object)[LABELS]
    SAVERS[version](path := tmp_path / "a.mat", {"fea": X, "gnd": LABELS[:, None], "names": names[:, None], "k": 3.0})
    dataset = opened(path, labels="gnd", ids="names")
    np.testing.assert_array_equal(values(dataset), X, strict=True)
    np.testing.assert_array_equal(dataset.labels, LABELS)
    assert dataset.ids.tolist() == names.tolist()
    assert (dataset.summary["left_out"], dataset.warnings) == (["gnd"], ())


@pytest.mark.parametrize("version", SAVERS)
def test_matlab_structs_cells_and_points_in_columns(opened, tmp_path, version):
    views = np.empty((1, 2), object)
    views[0, 0], views[0, 1] = X[:, :3], X.T
    SAVERS[version](path := tmp_path / "a.mat", {"data": {"X": X, "y": LABELS}, "views": views})
    with pytest.raises(InputError, match=r"data/X \(1200 × 24\), views\{1\} \(1200 × 3\)"):
        opened(path)
    np.testing.assert_array_equal(opened(path, key="data/X", labels="data/y").labels, LABELS)
    np.testing.assert_array_equal(values(opened(path, key="views{1}")), X[:, :3])
    assert "--transpose" in refusal(opened, path, key="views{2}")
    turned = opened(path, key="views{2}", transpose=True, labels="data/y")
    np.testing.assert_array_equal(values(turned), X)
    np.testing.assert_array_equal(turned.labels, LABELS)


@pytest.mark.parametrize("version", SAVERS)
def test_labels_never_stand_in_for_a_matlab_matrix_that_cannot_be_read(opened, tmp_path, version):
    cells = np.empty(50, object)
    cells[:] = list(X[:50])
    for name, matrix in (("complex", X * 1j), ("cells", cells), ("images", X.reshape(-1, 4, 6))):
        SAVERS[version](path := tmp_path / f"{name}.mat", {"X": matrix, "Y": LABELS[:, None]})
        with pytest.raises(InputError, match=r"X cannot be read|X \(1200 × 4 × 6\)"):
            opened(path)


def test_sparse_matlab(opened, tmp_path):
    matrix = sp.csc_matrix(X.astype(float))
    scipy.io.savemat(tmp_path / "v4.mat", {"X": matrix}, format="4")
    scipy.io.savemat(tmp_path / "v7.mat", {"X": matrix}, do_compression=True)
    save_v73(tmp_path / "v73.mat", {"k": 1.0})
    with h5py.File(tmp_path / "v73.mat", "a") as file:  # hdf5storage writes no sparse matrices
        group = file.create_group("X")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(len(X)))
        group.update(data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8"))
    for name in ("v4.mat", "v7.mat", "v73.mat"):
        dataset = opened(tmp_path / name)
        np.testing.assert_array_equal(values(dataset), X)
        assert dataset.summary["sparse"]


@pytest.mark.parametrize("version", SAVERS)
def test_damaged_matlab_is_refused(opened, written, tmp_path, version):
    SAVERS[version](tmp_path / "a.mat", {"X": X})
    for content in ((tmp_path / "a.mat").read_bytes()[:9000], b"", b"1,2\n3,4\n", b"\0\0\0\0 not data"):
        with pytest.raises(InputError, match=r"b\.mat"):
            opened(written(content, "b.mat"))


def assert_reads_like_scipy(opened, path):
    with warnings.catch_warnings(action="ignore"):
        found = scipy.io.loadmat(path)
    compared = 0
    for key, value in found.items():
        matrix = value.toarray() if sp.issparse(value) else value
        if key[0] != "_" and matrix.dtype.kind in "biuf" and matrix.ndim == 2 and matrix.size > 1:
            np.testing.assert_array_equal(values(opened(path, key=key)).squeeze(), matrix.squeeze())
            compared += 1
    return compared


def test_files_that_matlab_itself_wrote(opened):
    """SciPy ships them for its own tests: versions 4 to 7.4, of both byte orders."""
    folder = Path(scipy.io.__file__).parent / "matlab/tests/data"
    paths = [*folder.glob("test*_[4-7].[1-5]*.mat"), *folder.glob("logical_sparse.mat")]
    if not paths:
        pytest.skip("this SciPy comes without its tests' data")
    assert sum(assert_reads_like_scipy(opened, path) for path in paths if "hdf5" not in path.name) > 20
    np.testing.assert_allclose(values(opened(folder / "testhdf5_7.4_GLNX86.mat")).ravel(), np.arange(9) * np.pi / 4)


def test_public_matlab_files(opened, public_data):
    for name in ("ORL", "lung_small", "leukemia"):
        assert assert_reads_like_scipy(opened, public_data / f"labelled/{name}.mat") == 2
        assert opened(public_data / f"labelled/{name}.mat").summary["key"] == "X"
