"""Matrices that lie uncompressed in a file, read in place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import matrix_shape, number_type
from dhub.storage.inputs.contents import Request
from dhub.storage.locations import is_local
from dhub.storage.source import Source

_PIECE_BYTES = 2**23
#: Skipping less than this of each row does not repay a read, or a request, per row.
_WORTH_A_SEEK, _WORTH_A_REQUEST = 2**13, 2**20


class RawSource(Source):
    """Rows of equal size from `offset` on. With `counted`, each starts with its length as an int32."""

    def __init__(
        self, request: Request, shape: Sequence[int], stored: np.dtype, offset: int, counted: bool = False
    ) -> None:
        self.name, self._url, self._offset, self._stored = request.name, request.url, offset, stored
        self.dtype = number_type(self.name, stored)
        self.shape = matrix_shape(self.name, shape)
        self.shared = not files.is_private(self._url)
        self._prefix = 4 if counted else 0
        self._stride = self._prefix + self.shape[1] * stored.itemsize
        self._direct = not counted and stored == self.dtype
        if not (self._direct and is_local(self._url)):
            self.read_overhead = 3 * max(_PIECE_BYTES, self._stride)
        self._check_length(0, self.shape[0], files.size_of(self._url) - offset)

    def read(self, start: int, stop: int) -> Rows:
        rows = np.empty((min(stop, self.shape[0]) - start, self.shape[1]), self.dtype)
        step = max(1, _PIECE_BYTES // self._stride)
        for at in range(0, len(rows), step):
            self._fill(rows[at : at + step], start + at)
        return rows

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        size, width = self._stored.itemsize, last_column - first_column
        skipped = (self.shape[1] - width) * size
        # Only whole rows show their counts, which must be checked.
        if self._prefix or skipped < (_WORTH_A_SEEK if is_local(self._url) else _WORTH_A_REQUEST):
            return super().read_tile(start, stop, first_column, last_column)
        tile = np.empty((stop - start, width), self.dtype)
        step = max(1, _PIECE_BYTES // (width * size))
        for first in range(start, stop, step):
            piece = np.empty((min(step, stop - first), width), self._stored)
            offset = self._offset + first * self._stride + first_column * size
            if (found := files.read_strided(self._url, offset, self._stride, piece)) < len(piece):
                raise InputError(f"{self.name} is truncated: it ends in row {first + found:,} of {self.shape[0]:,}.")
            tile[first - start :][: len(piece)] = piece
        return tile

    def _fill(self, rows: np.ndarray, start: int) -> None:
        raw = rows if self._direct else np.empty((len(rows), self._stride), np.uint8)
        found = files.read_into(self._url, self._offset + start * self._stride, raw)
        self._check_length(start, len(rows), found)
        if self._prefix:
            lengths = raw[:, : self._prefix].view("<i4")[:, 0]
            for row in np.flatnonzero(lengths != self.shape[1])[:1]:
                raise InputError(
                    f"{self.name} is ragged or damaged: row {start + row:,} claims {lengths[row]:,} values "
                    f"and row 0 has {self.shape[1]:,}."
                )
        if not self._direct:
            rows[:] = raw[:, self._prefix :].view(self._stored)

    def _check_length(self, start: int, rows: int, found: int) -> None:
        if found < rows * self._stride:
            row = start + max(found, 0) // self._stride
            raise InputError(f"{self.name} is truncated: it ends in row {row:,} of {self.shape[0]:,}.")


class ColumnMajorSource(RawSource):
    """A matrix in Fortran order, where a range of rows is one read for each feature."""

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        rows = np.empty((stop - start, last_column - first_column), self.dtype)
        # Gathering several columns first keeps the transposition in cache.
        width = max(1, min(64, _PIECE_BYTES // max(1, len(rows) * self._stored.itemsize)))
        columns, stride = np.empty((width, len(rows)), self._stored), self.shape[0] * self._stored.itemsize
        for first in range(0, rows.shape[1], width):
            group = columns[: rows.shape[1] - first]
            offset = self._offset + (first_column + first) * stride + start * self._stored.itemsize
            if (found := files.read_strided(self._url, offset, stride, group)) < len(group):
                raise InputError(f"{self.name} is truncated: it ends in feature {first_column + first + found:,}.")
            rows[:, first : first + width] = group.T
        return rows
