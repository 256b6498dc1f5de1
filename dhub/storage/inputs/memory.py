"""Inputs that are Python objects: arrays of any kind, and data frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.storage.inputs.checks import matrix_shape, number_type
from dhub.storage.inputs.computing import compute, with_known_sizes
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.sources import ArraySource, is_sparse
from dhub.storage.locations import redact
from dhub.storage.source import Source

_TABLES = {
    "pandas": ("DataFrame",),
    "dask.dataframe": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow.dataset": ("Dataset",),
    "datasets": ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"),
}


def is_a(value: object, module: str, kind: str) -> bool:
    """`isinstance` without the import: a library that is not loaded has made no objects."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_table(data: Any) -> bool:
    if is_a(data, "xarray", "DataArray"):
        return False
    if any(is_a(data, library, "Series") for library in ("pandas", "polars", "dask.dataframe")):
        return getattr(data.dtype, "kind", "O") == "O"  # of vectors, or of text
    arrow_stream = hasattr(type(data), "__arrow_c_stream__") and not is_a(data, "pyarrow", "ChunkedArray")
    return arrow_stream or any(is_a(data, module, kind) for module, kinds in _TABLES.items() for kind in kinds)


def index_of(data: Any) -> list[np.ndarray]:
    """The index of a pandas object, or the coordinate of an xarray's first dimension, if there is one."""
    if is_a(data, "xarray", "DataArray"):
        return [np.asarray(data[name]) for name in data.dims[:1] if name in data.coords]
    if not (is_a(data, "pandas", "Series") or is_a(data, "pandas", "DataFrame")) or not len(data):
        return []
    return [np.asarray(data.index.map(repr) if data.index.nlevels > 1 else data.index)]


def stored_array(data: Any) -> Any:
    """The zarr array that an untouched `dask.array.from_zarr` reads, or else `data`."""
    if is_a(data, "dask.array", "Array") and not hasattr(data, "expr"):  # query planning has no layers
        key = f"original-{data.name}"
        original = data.dask.layers.get(key, {}).get(key)
        if is_a(original, "zarr", "Array") and original.shape == data.shape:
            return original
    return data


def origin_of(data: Any) -> Any:
    """The `Origin` of what `load` returned, unless it has been changed since."""
    return data.origin() if is_a(data, "dhub.storage.inputs.lazy", "LoadedArray") else None


def read_object(data: Any, request: Request) -> Contents:
    if isinstance(data, Source):
        return Contents("source", data)
    if (origin := origin_of(data)) is not None:
        return origin.contents()
    if is_a(data, "xarray", "DataArray"):
        contents = read_object(data.data, request)
        contents.vectors[CARRIED] = index_of(data)
        if data.ndim == 2 and data.dims[1] in data.coords:
            contents.feature_names = list(map(str, data[data.dims[1]].values))
        return contents
    if request.lists and isinstance(data, list | tuple | np.ndarray) and not _is_plain_matrix(data):
        import pandas as pd

        data = pd.DataFrame({"neighbors": [list(row) if np.ndim(row) else [row] for row in data]})
    given, data = data, stored_array(data)
    if is_a(data, "zarr", "Array"):
        from dhub.storage.inputs.formats.zarr import ZarrSource, read_array, url_of

        name = redact(url_of(data) or request.name)
        # A Dask array's values are the stored ones, whatever the attributes say.
        return read_array(data, name) if data is given else Contents("zarr", ZarrSource(data, name))
    if is_a(data, "dask.array", "Array"):
        return Contents("dask array", _dask_blocks(data, request))
    if is_a(data, "anndata", "AnnData"):
        from dhub.storage.inputs.formats.annotated import read_anndata

        return read_anndata(data, request, read_object)
    if is_table(data):  # as a plain array, its label and id columns would pass for features
        from dhub.storage.inputs.formats import frame

        return frame.read_frame(data, request)
    if is_a(data, "h5py", "Dataset"):
        from dhub.storage.inputs.formats.hdf5 import read_dataset

        return read_dataset(request, data, request.name)
    return Contents("sparse matrix" if is_sparse(data) else "array", ArraySource(data, request.name))


def _is_plain_matrix(lists: Any) -> bool:
    try:
        return np.asarray(lists).dtype.kind not in "OSUT"
    except ValueError:  # lists of several lengths
        return False


def _dask_blocks(array: Any, request: Request) -> Iterator[Rows]:
    if np.isnan(array.shape).any():
        array = with_known_sizes(array)
    sparse = is_sparse(array._meta)
    features = matrix_shape(request.name, array.shape, sparse=sparse)[1]
    number_type(request.name, array.dtype)
    # Batches are large because work that all blocks share is repeated for each. Joining one holds it twice.
    batch_rows = max(1, request.memory // 4 // (features * array.dtype.itemsize))
    heights, first, rows = array.chunks[0], 0, 0
    for stop, height in enumerate(heights, 1):
        rows += height
        if stop == len(heights) or rows + heights[stop] > batch_rows:
            block = compute(array[first : first + rows])
            if np.ma.is_masked(block):
                block = block.astype(np.float64).filled(np.nan)
            yield block
            del block
            first, rows = first + rows, 0
