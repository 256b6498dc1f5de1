"""HDF5 and zarr: what their files say of themselves, and the forms in which they come."""

import json
import pickle
import shutil
import subprocess
import sys

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr

from dhub.errors import InputError
from dhub.storage.inputs import convert
from tests.inputs import writers
from tests.inputs.conftest import refusal, values
from tests.inputs.writers import LABELS, WORDS, X

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2 data", "ignore:Consolidated metadata")

XARRAY = {
    "a.nc": lambda data, path, encoding: data.to_netcdf(path, encoding=encoding),
    "packed.nc": lambda data, path, encoding: data.to_netcdf(path, encoding={"v": encoding["v"] | {"zlib": True}}),
    "v2.zarr": lambda data, path, encoding: data.to_zarr(path, encoding=encoding, zarr_format=2),
    "v3.zarr": lambda data, path, encoding: data.to_zarr(path, encoding=encoding, zarr_format=3),
}
SCALED = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 5.0, "_FillValue": -32768}


@pytest.mark.parametrize("name", XARRAY)
@pytest.mark.parametrize("encoding", [SCALED, {"_FillValue": -9999.0}, {"missing_value": 1e20}], ids=range(3))
def test_scale_factors_and_fill_values_are_obeyed(opened, tmp_path, name, encoding):
    def saved(rows, folder):
        (tmp_path / folder).mkdir()
        data = xr.Dataset({"v": (("point", "feature"), rows)}, {"point": np.arange(len(rows))})
        XARRAY[name](data, tmp_path / folder / name, {"v": dict(encoding)})
        return tmp_path / folder / name

    with xr.open_dataset(path := saved(X + np.float32(4.257), "whole")) as expected:
        np.testing.assert_array_equal(values(opened(path)), expected.v.values)
    gappy = X.copy()
    gappy[907, 3] = np.nan
    with pytest.raises(InputError, match="missing value in row 907, column 3"):
        values(opened(saved(gappy, "gappy")), 500)


def test_open_arrays_and_tall_chunks_are_decoded_too(opened, tmp_path):
    stored = np.tile((X * 16).astype("i8"), (40, 1))
    array = zarr.create_array(tmp_path / "a.zarr", data=stored, chunks=(len(stored), 6))
    array.attrs["scale_factor"] = 1 / 16
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=stored, chunks=(len(stored), 6)).attrs["scale_factor"] = 1 / 16
        for data in (array, file["v"]):
            np.testing.assert_array_equal(values(opened(data)), stored / 16)


def test_rows_that_netcdf_never_wrote_are_missing(opened, tmp_path):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("point", 9), file.createDimension("feature", 24)
        file.createVariable("v", "f4", ("point", "feature"))[:7] = X[:7]
    with pytest.raises(InputError, match="missing value in row 7"):
        values(opened(tmp_path / "a.nc"))


@pytest.mark.parametrize("location", ["start", "end"])
def test_chunks_missing_inside_shards_are_counted(opened, tmp_path, location):
    shards = {"shape": (500, 30), "index_location": location}
    array = zarr.create_array(tmp_path / "a.zarr", shape=X.shape, dtype="f4", chunks=(100, 10), shards=shards)
    array[:400], array[1000:] = X[:400], X[1000:]
    assert "lacks 18 of its chunks" in refusal(opened, tmp_path / "a.zarr")
    array[:] = X
    assert opened(tmp_path / "a.zarr").source.missing_chunks() == 0


def test_chunks_missing_from_hdf5_are_counted(opened, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", X.shape, "f4", chunks=(100, 24))[:950] = X[:950]
    assert "lacks 2 of its chunks" in refusal(opened, tmp_path / "a.h5")


def test_missing_chunks_are_counted_without_zarrs_private_module(opened, tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", shape=X.shape, dtype="f4", chunks=(400, 24))[:400] = X[:400]
    source = opened(tmp_path / "a.zarr", accept="missing-chunks").source
    monkeypatch.setitem(sys.modules, "zarr.core.sync", None)
    assert source.missing_chunks() == 2


def test_a_compression_from_a_plugin_is_read_or_named(tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_PLUGIN_PATH", raising=False)  # netCDF4 sets it to plugins of its own
    cells = writers.annotated(sp.csr_matrix(X))
    cells.write_h5ad(tmp_path / "a.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    script = (
        "import sys, dhub; sys.modules['hdf5plugin'] = None\n"
        "try: dhub.load(sys.argv[1])\n"
        "except ImportError as error: print(error)\n"
        "del sys.modules['hdf5plugin']; print(dhub.load(sys.argv[1]).sum().compute())"
    )
    refusal, total = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "a.h5ad"], text=True
    ).splitlines()
    assert "filter" in refusal
    assert "needs hdf5plugin" in refusal
    assert float(total) == X.sum()


def test_an_array_that_zarr_cannot_open_spoils_no_other(opened, tmp_path):
    group = zarr.create_group(path := tmp_path / "a.zarr")
    group.create_array("X", data=X)
    group.create_array("when", data=LABELS)
    zarr.consolidate_metadata(path)
    for file in (path / "zarr.json", path / "when/zarr.json"):
        file.write_text(file.read_text().replace('"int64"', '"int300"'))
    dataset = opened(path)
    np.testing.assert_array_equal(values(dataset), X)
    assert dataset.summary["left_out"] == ["when"]
    for data, key in ((path, "when"), (path / "when", None)):
        with pytest.raises(InputError, match=r"cannot open.*int300"):
            opened(data, key=key)


def test_consolidated_metadata_that_is_out_of_date_is_not_believed(opened, tmp_path):
    array = zarr.create_group(tmp_path / "a.zarr").create_array("X", data=X[:100])
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    array.append(X[100:])
    np.testing.assert_array_equal(values(opened(tmp_path / "a.zarr")), X)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("shared", [False, True])
def test_zipped_zarr(opened, tmp_path, shared):
    with zarr.storage.ZipStore(tmp_path / "array.zarr.zip", mode="w") as store:
        zarr.create_array(store, data=X, chunks=(500, 7))
    writers.annotated(sp.csr_matrix(X)).write_zarr(tmp_path / "cells.zarr")
    convert(X, tmp_path / "converted.zarr", memory=2**20)
    for name in ("cells.zarr", "converted.zarr"):
        shutil.make_archive(tmp_path / name, "zip", tmp_path, name)
    shutil.make_archive(tmp_path / "top.zarr", "zip", tmp_path / "cells.zarr")
    for name in ("array", "cells", "converted", "top"):
        np.testing.assert_array_equal(values(opened(tmp_path / f"{name}.zarr.zip", shared=shared)), X)


def test_chunks_of_varying_size(opened, tmp_path):
    path = tmp_path / "a.zarr"
    if not hasattr(zarr.Array, "read_chunk_sizes"):
        zarr.create_array(path, data=X)
        grid = {"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": [[200, 1000], 24]}}
        (path / "zarr.json").write_text(json.dumps(json.loads((path / "zarr.json").read_text()) | {"chunk_grid": grid}))
        with pytest.raises(InputError, match="a newer zarr may"):
            opened(path)
        return
    varying, expected = [[100, 100, 300, 700], [20, 4]], X.copy()
    expected[:100] = 0
    for layout, missing in (({"chunks": varying}, 2), ({"chunks": (100, 4), "shards": varying}, 6)):
        with zarr.config.set({"array.rectilinear_chunks": True}):
            zarr.create_array(path, shape=X.shape, dtype="f4", overwrite=True, **layout)[100:] = X[100:]
        source = pickle.loads(pickle.dumps(opened(path, accept="missing-chunks").source))
        np.testing.assert_array_equal(source.read(50, 1200), expected[50:])
        assert source.missing_chunks() == missing


def test_labels_never_stand_in_for_an_array_that_cannot_be_read(opened, tmp_path):
    records = np.zeros(9, [("vector", "f4", 24)])
    writers.hdf5(tmp_path / "records.h5", {"table": records, "y": LABELS[:9]})
    with pytest.raises(InputError, match="table cannot be read, as it holds records"):
        opened(tmp_path / "records.h5")
    np.savez(tmp_path / "images.npz", images=X.reshape(-1, 4, 6), y=LABELS[:, None])
    with pytest.raises(InputError, match="Choose one with --key: images"):
        opened(tmp_path / "images.npz")


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_the_parts_of_a_sparse_matrix_in_a_group(opened, tmp_path, form):
    parts = {part: getattr(form(X), part) for part in ("data", "indices", "indptr", "shape")}
    writers.hdf5(tmp_path / "a.h5", {f"counts/{part}": array for part, array in parts.items()})
    np.testing.assert_array_equal(values(opened(tmp_path / "a.h5")), X)


@pytest.mark.parametrize(("rows", "message"), [(2**33, "the limit is 2,147,483,647"), (2**30, "Raise --memory")])
def test_a_few_bytes_that_declare_too_many_rows(opened, tmp_path, rows, message):
    sp.save_npz(tmp_path / "a.npz", sp.coo_array(([1.0], ([0], [0])), shape=(rows, 3)))
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "a.npz")


@pytest.fixture(scope="module", params=["h5ad", "zarr", "object", "view", "backed"])
def cells(request, tmp_path_factory):
    cells, folder = writers.annotated(sp.csr_matrix(X)), tmp_path_factory.mktemp("cells")
    proteins = pd.DataFrame({"cd4": X[:, 0], "cd8": pd.array(LABELS, "Int64"), "note": "n"}, index=WORDS)
    cells.obsm["proteins"], cells.layers["twice"], cells.raw = proteins, 2 * X, cells
    cells.write_h5ad(folder / "a.h5ad")
    cells.write_zarr(folder / "a.zarr")
    if request.param == "backed":
        return anndata.read_h5ad(folder / "a.h5ad", backed="r")
    return {"object": cells, "view": cells[np.ones(len(X), bool)]}.get(request.param, folder / f"a.{request.param}")


def test_anndata_reads_alike_from_files_and_objects(opened, cells):
    whole = opened(cells, labels="kind")
    np.testing.assert_array_equal(values(whole), X)
    assert whole.summary["sparse"]
    assert sorted(whole.summary["left_out"]) == ["layers/twice", "obsm/X_pca", "obsm/proteins", "raw/X"]
    assert whole.labels.tolist() == np.array(["b", "t", "nk"])[LABELS].tolist()
    assert whole.ids.tolist() == WORDS
    for key, expected in {"obsm/X_pca": X[:, :5], "layers/twice": 2 * X, "raw/X": X}.items():
        np.testing.assert_array_equal(values(opened(cells, key=key)), expected)
    with pytest.raises(InputError, match=r"--key takes: .*obsm/X_pca"):
        opened(cells, key="X_pca")
    with pytest.raises(InputError, match=r"which has: .*kind"):
        opened(cells, labels="sort")


def test_a_data_frame_in_obsm(opened, cells):
    dataset = opened(cells, key="obsm/proteins")
    np.testing.assert_array_equal(values(dataset), np.c_[X[:, 0], LABELS])
    assert dataset.summary["left_out"] == ["note"]
