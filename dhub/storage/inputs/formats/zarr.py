"""Zarr v2 and v3 arrays in any chunking, and groups of them."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import zarr

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs import store
from dhub.storage.inputs.bands import rows_by_band
from dhub.storage.inputs.checks import decoding, matrix_shape, number_type, rows_of
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats import zarr_chunks
from dhub.storage.inputs.recoded import as_declared
from dhub.storage.source import Source

_BATCH_BYTES = 2**23
_METADATA = {"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"}
#: zarr opens chunks of varying size only on request.
_ANY_GRID = {"array.rectilinear_chunks": True}


def _cut(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    return [(max(start, first), min(stop, first + step)) for first in range(start - start % step, stop, step)]


class ZarrSource(Source):
    def __init__(self, array: Any, name: str) -> None:
        self.name, self._array = name, array
        self.dtype = number_type(name, np.dtype(array.dtype))
        self.shape = matrix_shape(name, array.shape)
        _refuse_pickles(array, name)
        url = url_of(array)
        if isinstance(array.store, zarr.storage.LocalStore) and not array.store.root.is_absolute():
            self._array = zarr.open_array(url, mode="r")  # workers have another working directory
        self.shared = url is not None and not files.is_private(url)
        largest = zarr_chunks.largest(array)
        self.chunk_rows = min(largest[0], self.shape[0])
        # zarr decodes all chunks of a selection at once, so a read is cut into batches of chunks.
        chunk_bytes = math.prod(largest) * self.dtype.itemsize
        chunk_features = largest[1] if array.ndim == 2 else 1
        chunks = max(1, _BATCH_BYTES // chunk_bytes)
        across = min(chunks, math.ceil(self.shape[1] / chunk_features))
        self._batch = (chunks // across * largest[0], across * chunk_features)
        self._chunk_bytes = chunk_bytes
        self.read_overhead = 4 * max(chunk_bytes, min(_BATCH_BYTES, self.shape[0] * self.row_bytes))

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        height, width = self._batch
        rows, columns = _cut(start, stop, height), _cut(first_column, last_column, width)
        if len(rows) == len(columns) == 1:
            return np.ascontiguousarray(self._decode(*rows[0], *columns[0]), self.dtype)
        tile = np.empty((stop - start, last_column - first_column), self.dtype)
        for (low, high), (left, right) in product(rows, columns):
            target = tile[low - start : high - start, left - first_column : right - first_column]
            target[:] = self._decode(low, high, left, right)
        return tile

    def _decode(self, low: int, high: int, left: int, right: int) -> np.ndarray:
        with decoding(rows_of(self.name, low, high)):
            selection = (slice(low, high), slice(left, right))[: self._array.ndim]
            return self._array[selection].reshape(high - low, right - left)

    def is_tall(self) -> bool:
        """Whether the rows of one chunk are more than a batch."""
        return self.chunk_rows * self.row_bytes > _BATCH_BYTES

    def suits(self, task_memory: int) -> bool:
        """Whether a task can read it in place without decoding each chunk many times."""
        # A square matrix may hold distances, which are read in tiles. A copy in whole rows would spoil that.
        unit = self._chunk_bytes if self.shape[0] == self.shape[1] else self.chunk_rows * self.row_bytes
        return not self.is_tall() or unit <= _BATCH_BYTES or unit + self.read_overhead <= task_memory // 2

    def in_order(self, request: Request) -> Iterator[Rows]:
        # At its peak zarr holds a chunk as stored, as decoded and as returned.
        if (needed := 3 * self._chunk_bytes) > max(request.memory, 3 * _BATCH_BYTES):
            raise InputError(
                f"Decoding one chunk of {self.name} needs {needed / 1e6:,.0f} MB, and the memory budget leaves "
                f"{request.memory / 1e6:,.0f} MB. Raise --memory (memory=), if only for one `dhub convert`."
            )
        return rows_by_band(self, self._batch[1], request.block_bytes)

    def missing_chunks(self) -> int:
        return zarr_chunks.count_missing(self._array)


def _refuse_pickles(array: Any, name: str) -> None:
    """A zarr array names its own codecs, and numcodecs has one that unpickles."""
    metadata = array.metadata.to_dict()
    codecs = [metadata.get(part) for part in ("filters", "compressor", "codecs")]
    if "pickle" in repr(codecs).lower():
        raise InputError(f"{name} is encoded with pickle, which dhub never loads.")


def read_values(array: Any, name: str, part: slice) -> np.ndarray:
    _refuse_pickles(array, name)
    with decoding(name):
        return np.asarray(array[part])


def url_of(array: Any) -> str | None:
    """Where an open array is stored, unless that is in memory or an archive."""
    held = array.store
    if isinstance(held, zarr.storage.LocalStore):
        root = str(held.root.absolute())
    elif isinstance(held, zarr.storage.FsspecStore) and (fs := getattr(held.fs, "sync_fs", held.fs)).protocol != "zip":
        root = fs.unstrip_protocol(held.path)
    else:
        return None
    return files.child(root, array.path) if array.path else root


def read_array(array: Any, name: str) -> Contents:
    attributes = dict(array.attrs)
    # In zarr 2, xarray keeps its mark for a missing value as the fill value. Other writers leave that at 0.
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes and array.fill_value:
        attributes.setdefault("_FillValue", array.fill_value)
    return Contents("zarr", as_declared(ZarrSource(array, name), attributes, name))


def open_node(url: str, name: str) -> Any:
    # Consolidated metadata can be out of date, and one array that zarr cannot parse spoils it for all.
    fs, path = files.locate(url)
    listed = fs.isdir(path) and bool(files.entries(url) & {"zarr.json", ".zarray", ".zgroup"})
    with decoding(f"The zarr metadata of {name}", TypeError, AttributeError), zarr.config.set(_ANY_GRID):
        try:
            return zarr.open(url, mode="r", use_consolidated=False if listed else None)
        except ValueError as error:
            if isinstance(error, json.JSONDecodeError):
                raise
            raise InputError(f"{name} holds {_unknown(error)}.") from error


def _unknown(error: Exception) -> str:
    return f"an array that zarr {zarr.__version__} cannot open, though a newer zarr may ({error})"


def _children(url: str, group: Any) -> Iterator[tuple[str, Any]]:
    if group.metadata.consolidated_metadata:
        yield from group.members()
        return
    for name in sorted(files.entries(files.child(url, group.path) if group.path else url) - _METADATA):
        try:
            node = group.get(name)
        except (ValueError, TypeError) as error:
            node = _unknown(error)
        if node is not None:
            yield name, node


def _unzipped(request: Request) -> str:
    """The URL of the store in a zip archive, which may lie in a folder of its own there."""
    with files.open_binary(request.url) as file, decoding(request.name), zipfile.ZipFile(file) as archive:
        roots = [name.rpartition("/")[0] for name in archive.namelist() if name.rpartition("/")[2] in _METADATA]
    return f"zip://{min(roots, key=len, default='')}::{request.url}"


def read(request: Request) -> Contents:
    fs, path = files.locate(request.url)
    if not files.is_zarr(request.url) and fs.isfile(path):
        request = replace(request, url=_unzipped(request))
    if not files.is_zarr(request.url):
        raise InputError(f"{request.name} is not a zarr store: it has no zarr.json, .zarray or .zgroup.")
    if store.read_manifest(request.url) is not None:
        return store.read(request)
    node = open_node(request.url, request.name)
    if isinstance(node, zarr.Array):
        return read_array(node, request.name)
    from dhub.storage.inputs.formats import groups

    with zarr.config.set(_ANY_GRID):
        return groups.read(request, groups.Tree("zarr", node, read_array, read_values, partial(_children, request.url)))
