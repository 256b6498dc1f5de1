"""Stored sparse matrices as blocks of CSR rows, in bounded memory."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from dhub.errors import InputError
from dhub.storage.inputs.checks import number_type
from dhub.storage.inputs.contents import Request
from dhub.storage.source import sparse_cuts

#: Gives elements [start, stop) of a 1-D array.
ArrayReader: TypeAlias = Callable[[int, int], np.ndarray]
Triplets: TypeAlias = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


def compressed_blocks(
    request: Request, layout: str, shape: tuple[int, int], indptr: np.ndarray, indices: ArrayReader, data: ArrayReader
) -> Iterator[csr_array]:
    """The rows of a matrix whose `layout` is "csr" or "csc"."""
    indptr = indptr.astype(np.int64)
    outer, inner = shape if layout == "csr" else shape[::-1]
    if indptr.shape != (outer + 1,) or indptr[0] != 0 or (np.diff(indptr) < 0).any():
        raise InputError(f"{request.name} is damaged: its indptr does not fit the shape {shape}.")

    def pieces() -> Iterator[tuple[int, csr_array]]:
        for first, last in pairwise(sparse_cuts(indptr, request.block_bytes // 16)):
            start, stop = int(indptr[first]), int(indptr[last])
            positions, values = indices(start, stop), _values(request, data(start, stop))
            if not len(positions) == len(values) == stop - start:
                raise InputError(f"{request.name} is truncated: it has fewer than {stop:,} stored values.")
            _check_range(request, positions, inner)
            yield (
                first,
                csr_array((values, positions, indptr[first : last + 1] - start), (last - first, inner)),
            )

    def triplets() -> Triplets:
        for first, piece in pieces():
            columns = np.repeat(np.arange(first, first + piece.shape[0]), np.diff(piece.indptr))
            yield piece.indices, columns, piece.data

    return (piece for _, piece in pieces()) if layout == "csr" else sorted_blocks(request, shape, triplets)


def sorted_blocks(request: Request, shape: tuple[int, int], triplets: Callable[[], Triplets]) -> Iterator[csr_array]:
    """The rows of (row, column, value) in any order: one pass counts, and one deals them into a file."""
    if (needed := 8 * shape[0]) > max(request.memory, 2**30):
        raise InputError(
            f"Sorting {request.name} into its {shape[0]:,} rows needs {needed / 1e6:,.0f} MB, and the memory budget "
            f"leaves {request.memory / 1e6:,.0f} MB. Raise --memory (memory=), if only for one `dhub convert`."
        )
    counts, dtype = np.zeros(shape[0] + 1, np.int64), np.dtype(np.float64)
    for rows, columns, values in triplets():
        _check_range(request, rows, shape[0])
        _check_range(request, columns, shape[1])
        np.add.at(counts[1:], rows, 1)
        dtype = _values(request, values).dtype
    indptr = np.cumsum(counts, out=counts)
    splits = np.array(sparse_cuts(indptr, request.block_bytes // 16))
    entry = np.dtype([("row", np.int64), ("column", np.int32), ("value", dtype)])
    cursors = indptr[splits[:-1]]
    with tempfile.TemporaryFile() as spill:
        for rows, columns, values in triplets():
            entries = np.empty(len(rows), entry)
            entries["row"], entries["column"], entries["value"] = rows, columns, values
            entries = entries[np.argsort(rows, kind="stable")]
            bounds = np.searchsorted(entries["row"], splits)
            for block in np.flatnonzero(np.diff(bounds)):
                spill.seek(int(cursors[block]) * entry.itemsize)
                spill.write(entries[bounds[block] : bounds[block + 1]].tobytes())
            cursors += np.diff(bounds)
        spill.seek(0)
        for first, last in pairwise(splits):
            entries = np.frombuffer(spill.read(int(indptr[last] - indptr[first]) * entry.itemsize), entry)
            where = (entries["row"] - first, entries["column"].copy())
            yield csr_array((entries["value"].copy(), where), shape=(last - first, shape[1]))


def _values(request: Request, values: np.ndarray) -> np.ndarray:
    dtype = number_type(request.name, values.dtype)
    return values.astype(np.float32 if dtype == np.float16 else dtype, copy=False)  # SciPy has no float16


def _check_range(request: Request, indices: np.ndarray, size: int) -> None:
    # SciPy and the kernels trust indices, and would read outside their arrays.
    if indices.dtype.kind not in "iu" or (len(indices) and (indices.min() < 0 or indices.max() >= size)):
        raise InputError(f"{request.name} is damaged: it has an index outside 0 to {size - 1:,}.")
