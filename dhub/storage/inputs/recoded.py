"""Stored values that stand for others: packed bits, and the scale factors and fill values of netCDF and xarray."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.checks import decoding, matrix_shape
from dhub.storage.inputs.sources import is_sparse
from dhub.storage.source import Source

#: The attributes that `as_declared` obeys.
DECLARATIONS = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


class Code(Protocol):
    #: The features in one stored value.
    @property
    def spread(self) -> int: ...

    def __call__(self, stored: Any, row: int, column: int) -> np.ndarray:
        """The values of a stored tile that starts at this row and column."""


class RecodedSource(Source):
    """Another source's values, decoded as they are read."""

    def __init__(self, stored: Source, code: Code) -> None:
        self.stored, self.code, self.name = stored, code, stored.name
        self.shape = matrix_shape(self.name, (stored.shape[0], stored.shape[1] * code.spread))
        self.dtype = code(np.empty((0, 1), stored.dtype), 0, 0).dtype
        self.shared, self.chunk_rows = stored.shared, stored.chunk_rows
        self._step = max(1, 2**22 // self.row_bytes // self.chunk_rows) * self.chunk_rows
        self.read_overhead = stored.read_overhead + 3 * min(self._step, self.shape[0]) * self.row_bytes

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        tile, spread = np.empty((stop - start, last_column - first_column), self.dtype), self.code.spread
        left, right = first_column // spread, -(-last_column // spread)
        for top in range(start - start % self._step, stop, self._step):
            low, high = max(top, start), min(top + self._step, stop)
            values = self.code(self.stored.read_tile(low, high, left, right), low, left)
            tile[low - start : high - start] = values[:, first_column % spread :][:, : tile.shape[1]]
        return tile

    def missing_chunks(self) -> int:
        return self.stored.missing_chunks()


def recoded_blocks(blocks: Iterator[Any], code: Code) -> Iterator[Rows]:
    row = 0
    for block in blocks:
        step = max(1, -(-block.shape[0] // 8))  # decoding makes values up to eight times as large
        for start in range(0, block.shape[0], step):
            part = block[start : start + step]
            yield code(part.toarray() if is_sparse(part) else part.reshape(len(part), -1), row + start, 0)
        row += block.shape[0]


def _recoded(rows: Source | Iterator[Rows], code: Code) -> Source | Iterator[Rows]:
    if not isinstance(rows, Source):
        return recoded_blocks(rows, code)
    if rows.nnz is None:
        return RecodedSource(rows, code)
    return recoded_blocks((rows.read(*span) for span in rows.spans(0, rows.shape[0])), code)


@dataclass(frozen=True)
class _Bits:
    name: str
    spread = 8

    def __call__(self, stored: Any, row: int, column: int) -> np.ndarray:
        if stored.dtype == np.bool_:
            return stored
        if stored.dtype == np.int8:  # signed codes are the unsigned ones less 128
            stored = stored.view(np.uint8) ^ np.uint8(128)
        elif stored.dtype != np.uint8:
            # Tables and lists hand on bytes in a wider type.
            for i, j in np.argwhere((stored < 0) | (stored > 255) | (stored != np.round(stored)))[:1]:
                raise InputError(
                    f"--packed takes bytes, and {self.name} has {stored[i, j]:g} in row {row + i:,}, "
                    f"column {column + j:,}. Save the codes as uint8 or int8."
                )
        return np.unpackbits(stored.astype(np.uint8, copy=False), axis=1).view(np.bool_)


def unpacked(rows: Source | Iterator[Rows], name: str) -> Source | Iterator[Rows]:
    """Each byte as eight features, highest bit first, which undoes `numpy.packbits`."""
    if isinstance(rows, Source) and rows.dtype == np.bool_:  # such as a converted corpus beside packed queries
        return rows
    return _recoded(rows, _Bits(name))


def as_floats(blocks: Iterator[Any], dtype: str, name: str) -> Iterator[Rows]:
    """Whole numbers that hold the bytes of floats. Tables hand on bytes in a wider type."""
    for block in blocks:
        if block.dtype.kind == "f" or block.dtype.itemsize > (2 if "16" in dtype else 4):
            if is_sparse(block) or not np.array_equal(block, block.astype(np.uint8)):
                raise InputError(
                    f"--dtype takes bytes or integers of the floats' size, and {name} holds {block.dtype}."
                )
            block = block.astype(np.uint8)
        with decoding(f"{name}, read as {dtype},"):
            floats = np.ascontiguousarray(block).view("<u2" if dtype == "bfloat16" else dtype)
        yield (floats.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else floats


@dataclass(frozen=True)
class _ScaledCode:
    name: str
    #: The marks of a missing value.
    fills: tuple[float, ...]
    scale: Any
    offset: Any
    unsigned: bool
    spread = 1

    def __call__(self, stored: Any, row: int, column: int) -> np.ndarray:
        for fill in self.fills:
            for i, j in np.argwhere(stored == fill)[:1]:
                raise InputError(
                    f"{self.name} has a missing value in row {row + i:,}, column {column + j:,}: {fill:g} is the "
                    "file's mark for one. Remove such rows, or fill them in."
                )
        if self.unsigned and stored.dtype.kind == "i":
            stored = stored.view(f"u{stored.itemsize}")
        return stored if (self.scale, self.offset) == (1, 0) else stored * self.scale + self.offset


def as_declared(rows: Source | Iterator[Rows], attributes: Mapping[str, Any], name: str) -> Source | Iterator[Rows]:
    """The values that an array's attributes declare by the CF conventions, which netCDF and xarray follow."""
    with decoding(f"An attribute of {name}", TypeError):
        marks = [_numbers(attributes.get(mark, ())) for mark in ("_FillValue", "missing_value")]
        fills = tuple(fill for each in marks for fill in each.tolist() if fill == fill)
        (scale,), (offset,) = _numbers(attributes.get("scale_factor", 1)), _numbers(attributes.get("add_offset", 0))
    unsigned = attributes.get("_Unsigned") in ("true", b"true")
    if not (fills or unsigned or (scale, offset) != (1, 0)):
        return rows
    # The factors' type is that of the values.
    single = all(factor.dtype == np.float32 or factor.dtype.kind == "i" for factor in (scale, offset))
    kind = np.float32 if single and np.float32 in (scale.dtype, offset.dtype) else np.float64
    return _recoded(rows, _ScaledCode(name, fills, kind(scale), kind(offset), unsigned))


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, str) and value.endswith("="):  # how xarray writes a float into zarr's JSON
        return np.frombuffer(base64.b64decode(value), "<f8")
    values = np.ravel(() if value is None else value)
    return values if values.dtype.kind in "iuf" else values.astype(np.float64)
