"""Rows in order from a matrix that can only be read in slices of columns, decoding each strip once."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from dhub.storage.source import Source


def rows_by_band(source: Source, strip_features: int, block_bytes: int) -> Iterator[np.ndarray]:
    """A band is the rows of one chunk, and `strip_features` a whole number of chunks across."""
    n, features = source.shape
    slices = [(left, min(left + strip_features, features)) for left in range(0, features, strip_features)]
    for top in range(0, n, source.chunk_rows):
        height = min(source.chunk_rows, n - top)
        # A band need not fit in memory, so its slices wait in a file.
        with tempfile.TemporaryFile(prefix="dhub-band-") as file:
            for strip in slices:
                file.write(np.ascontiguousarray(source.read_tile(top, top + height, *strip)).data)
            yield from rejoined(file, [(right - left, source.dtype) for left, right in slices], height, block_bytes)


def rejoined(
    file: IO[bytes], slices: list[tuple[int, np.dtype]], height: int, block_bytes: int
) -> Iterator[np.ndarray]:
    """Whole rows from slices that lie one after the other in a file, each with its width and type."""
    features, dtype = sum(width for width, _ in slices), np.result_type(*{kind for _, kind in slices})
    step = max(1, block_bytes // (features * dtype.itemsize))
    for start in range(0, height, step):
        rows = np.empty((min(step, height - start), features), dtype)
        left = offset = 0
        for width, kind in slices:
            file.seek(offset + start * width * kind.itemsize)
            values = np.frombuffer(file.read(len(rows) * width * kind.itemsize), kind)
            rows[:, left : left + width] = values.reshape(-1, width)
            left, offset = left + width, offset + height * width * kind.itemsize
        yield rows
