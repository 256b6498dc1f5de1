"""Rows in order from a matrix whose chunks are tall, decoding each chunk once."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

import numpy as np

from dhub.storage.source import Source


def rows_by_band(source: Source, strip_features: int, block_bytes: int) -> Iterator[np.ndarray]:
    """A band is the rows of one chunk, and `strip_features` a whole number of chunks across."""
    (n, features), row_bytes = source.shape, source.shape[1] * source.dtype.itemsize
    strips = [(left, min(left + strip_features, features)) for left in range(0, features, strip_features)]
    step = max(1, block_bytes // row_bytes)
    for top in range(0, n, source.chunk_rows):
        height = min(source.chunk_rows, n - top)
        # A band need not fit in memory, so its strips wait in a file.
        with tempfile.TemporaryFile(prefix="dhub-band-") as file:
            for strip in strips:
                file.write(np.ascontiguousarray(source.read_tile(top, top + height, *strip)).data)
            for start in range(0, height, step):
                rows = np.empty((min(step, height - start), features), source.dtype)
                for left, right in strips:
                    part = rows[:, left:right]
                    file.seek((left * height + start * (right - left)) * rows.itemsize)
                    part[:] = np.frombuffer(file.read(part.nbytes), rows.dtype).reshape(part.shape)
                yield rows
