"""HDF5 files: .h5ad, netCDF 4, loom and 10x's .h5 among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.extras import require
from dhub.storage import files
from dhub.storage.inputs.bands import rows_by_band
from dhub.storage.inputs.checks import decoding, lacks_chunks, matrix_shape, number_type, rows_of
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats import groups
from dhub.storage.inputs.raw import RawSource
from dhub.storage.inputs.recoded import DECLARATIONS, as_declared
from dhub.storage.inputs.sources import blocks_of
from dhub.storage.locations import is_local
from dhub.storage.source import Source

#: What netCDF leaves in floats that were never written, unless the file names another mark.
_NETCDF_FILL = 9.969209968386869e36


def _h5py() -> Any:
    return require("h5py", "hdf5", "An HDF5, .h5ad or MATLAB 7.3 file")


def open_file(request: Request) -> Any:
    """h5py closes the file with the last object that refers to it, which may be a stream of blocks."""
    return _h5py().File(files.locate(request.url)[1] if is_local(request.url) else files.open_binary(request.url), "r")


def read(request: Request) -> Contents:
    def rows(dataset: Any, name: str) -> Contents:
        # loom keeps genes as rows and cells as columns.
        of_loom = "col_attrs" in dataset.file and dataset.name.startswith(("/matrix", "/layers/"))
        return read_dataset(request, dataset, name, transposed=of_loom)

    with decoding(request.name, OSError):
        return groups.read(request, groups.Tree("hdf5", open_file(request), rows, values, children))


def read_dataset(request: Request, dataset: Any, name: str, transposed: bool = False) -> Contents:
    attributes = {"_FillValue": _NETCDF_FILL} if dataset.fillvalue == np.float64(_NETCDF_FILL) else {}
    attributes |= {key: dataset.attrs[key] for key in DECLARATIONS if key in dataset.attrs}
    contents = Contents("hdf5", as_declared(dense(request, dataset, name, transposed), attributes, name))
    if dataset.chunks:
        grid = prod(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
        missing = grid - dataset.id.get_num_chunks()
    else:
        missing = int(not dataset.id.get_storage_size() and not (dataset.is_virtual or dataset.external))
    if missing > 0:
        request.options.doubt("missing-chunks", lacks_chunks(name, missing))
    return contents


def children(group: Any) -> Iterator[tuple[str, Any]]:
    h5py = _h5py()
    for name in group:
        # An external link names another file, which the user did not ask to read.
        if not isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            node = group.get(name)
            if isinstance(node, h5py.Group | h5py.Dataset):
                yield name, node


def values(dataset: Any, name: str, part: Any) -> np.ndarray:
    _load_filters(dataset, name)
    with decoding(name, OSError):
        return np.asarray(dataset[part])


def _load_filters(dataset: Any, name: str) -> None:
    """Without its filter, HDF5 reports a compressed dataset as it would a damaged one."""
    available, properties = _h5py().h5z.filter_avail, dataset.id.get_create_plist()
    for code, _, _, title in map(properties.get_filter, range(properties.get_nfilters())):
        if not available(code):
            title = title.decode(errors="replace").partition(";")[0] or code
            require("hdf5plugin", "hdf5", f"{name} is compressed with the HDF5 filter {title}, which")
            if not available(code):
                raise InputError(f"{name} is compressed with the HDF5 filter {title}, which is not installed.")


def dense(request: Request, dataset: Any, name: str, transposed: bool = False) -> Source | Iterator[Rows]:
    source = _Chunked(dataset, name, transposed)
    if request.url and (dataset.external or dataset.is_virtual):  # HDF5 reads an absent part as zeros
        raise InputError(f"{name} is stored in other files. Pass those, as a glob if there are several.")
    offset = dataset.id.get_offset() if request.url and not transposed else None
    plain = dataset.id.get_type() == _h5py().h5t.py_create(dataset.dtype)
    if offset is not None and plain and dataset.id.get_storage_size() == dataset.nbytes:
        return RawSource(replace(request, name=name), dataset.shape, dataset.dtype, offset)
    if source.chunk_rows * source.longest_row_bytes <= 8 * request.block_bytes:
        return blocks_of(source, request.block_bytes)
    across = max(1, request.block_bytes // (source.chunk_rows * source.chunk_features * source.dtype.itemsize))
    return rows_by_band(source, across * source.chunk_features, request.block_bytes)


class _Chunked(Source):
    """An open dataset, which only this process can read."""

    shared = False

    def __init__(self, dataset: Any, name: str, transposed: bool) -> None:
        self.name, self._dataset, self._order = name, dataset, -1 if transposed else 1
        self.shape, self.dtype = matrix_shape(name, dataset.shape[:: self._order]), number_type(name, dataset.dtype)
        self.chunk_rows, self.chunk_features = (*(dataset.chunks or (1,))[:: self._order], 1)[:2]

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        part = (slice(start, stop), slice(first_column, last_column))[: self._dataset.ndim][:: self._order]
        tile = values(self._dataset, rows_of(self.name, start, stop), part)
        return np.ascontiguousarray(tile.T if self._order < 0 else tile, self.dtype).reshape(stop - start, -1)
