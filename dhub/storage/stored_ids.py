"""The ids in a result store, or its labels or texts, read a part at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dhub.storage.results import StoredArray, StoredResult
from dhub.storage.source import Source

_BLOCK_ROWS = 2**15


class StoredIds(Source):
    def __init__(self, values: StoredArray, utf8: StoredArray | None) -> None:
        """`values` are the ids, or for text where each one starts in `utf8`."""
        self._values, self._utf8 = values, utf8
        self.name, self.dtype = values.name, np.dtype(object) if utf8 else values.dtype
        self.shape = (values.shape[0] - 1 if utf8 else values.shape[0],)  # type: ignore[assignment]

    @classmethod
    def of(cls, stored: StoredResult, name: str = "ids") -> StoredIds | None:
        """A result keeps its ids once, for all its parts that have none of their own."""
        for part in (stored, replace(stored, prefix="")):
            if values := part.array(name) or part.array(f"{name}_offsets"):
                return cls(values, part.array(f"{name}_utf8"))
        return None

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return ((first, min(first + _BLOCK_ROWS, stop)) for first in range(start, stop, _BLOCK_ROWS))

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._ascending(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The ids of any rows, in their order."""
        wanted, places = np.unique(rows, return_inverse=True)
        blocks = np.split(wanted, np.flatnonzero(np.diff(wanted // _BLOCK_ROWS)) + 1)
        return np.concatenate([self._ascending(block) for block in blocks])[places]

    def _ascending(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.empty(0, self.dtype)
        first, last = int(rows[0]), int(rows[-1])
        if self._utf8 is None:
            return self._values.read(first, last + 1)[rows - first]
        splits = self._values.read(first, last + 2)
        raw = self._utf8.read(int(splits[0]), int(splits[-1])).tobytes()
        spans = zip(
            (splits[rows - first] - splits[0]).tolist(), (splits[rows - first + 1] - splits[0]).tolist(), strict=True
        )
        return np.array([raw[low:high].decode(errors="backslashreplace") for low, high in spans], object)
