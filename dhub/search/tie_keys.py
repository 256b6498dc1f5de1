"""The numbers that stand for rows under the tie rule "hash": their ids where they have some."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dhub.search.since.join import distinct
from dhub.storage import texts
from dhub.storage.source import Source


def keys_of(ids: np.ndarray | None, n: int) -> np.ndarray:
    """A different word for each row. Whole numbers stand for themselves, since hashing them is slow."""
    if ids is None:
        return np.arange(n, dtype=np.uint64)
    return distinct(ids.astype(np.uint64) if ids.dtype.kind in "iu" else texts.hashes(ids))[0]


@dataclass(frozen=True)
class StoredKeys:
    """They travel as a source, and a task reads them once."""

    source: Source

    @property
    def nbytes(self) -> int:
        return self.source.shape[0] * self.source.row_bytes

    @cached_property
    def values(self) -> np.ndarray:
        return self.source.read(0, self.source.shape[0]).reshape(-1)
