"""What a dry run has in place of a copy of an input that cannot be read in place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.source import Source
from dhub.storage.subset import stack

KEPT_VALUES = 2**21


class Preview(Source):
    """It has the input's true shape, but keeps only the first rows, which stand in for the others."""

    def __init__(self, blocks: Iterable[Any], name: str, length: int | None = None) -> None:
        """With the `length` of a dense input, its first block is enough."""
        kept: list[Any] = []
        rows = width = values = 0
        for given in blocks:
            if not (count := given.shape[0]):
                continue
            block = given.reshape(count, -1) if isinstance(given, np.ndarray) else given.tocsr()
            if values < KEPT_VALUES:
                kept.append(block[: 1 + count * (KEPT_VALUES - values) // max(block.size, 1)].copy())
            rows, width, values = rows + count, max(width, block.shape[1]), values + block.size
            if not isinstance(block, np.ndarray):
                self.nnz, self.max_row_nnz = values, max(self.max_row_nnz, int(np.diff(block.indptr).max()))
        if not rows:
            raise InputError(f"{name} is empty: it has 0 rows.")
        if self.nnz is not None:
            for part in kept:  # a text file of sparse rows shows its width only at its end
                part.resize((part.shape[0], width))
                part.sum_duplicates()
        self._first = stack(kept)
        self.name, self.shape, self.dtype = name, (length or rows, width), self._first.dtype

    def read(self, start: int, stop: int) -> Rows:
        return self._first[np.arange(start, stop) % self._first.shape[0]]
