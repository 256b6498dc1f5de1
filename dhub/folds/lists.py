"""Neighbour lists under construction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.kernels import lists as heaps
from dhub.kernels.memory import Struct

FIELDS = ("values", "primaries", "indices")


@dataclass(frozen=True)
class Ranking:
    """How long the lists are and how they are ordered."""

    k: int
    ties: str = "nearest"
    seed: int = 0
    #: Whether a row's number is also its index in the corpus, which its list must not hold.
    skip_self: bool = True
    #: Whether the values are secondary distances, beside which the primary ones must be kept.
    secondary: bool = False


class Lists:
    """One heap per row. `values` are what is ranked, and `primaries` the distances under the metric."""

    def __init__(self, ranking: Ranking, ids: np.ndarray, start: dict[str, np.ndarray] | None = None) -> None:
        self.ranking, self.ids = ranking, np.ascontiguousarray(ids, np.int64)
        empty = np.inf, np.inf, heaps.NOBODY
        # A sorted list, reversed, is a heap.
        self.arrays = {
            name: np.full((len(ids), ranking.k), fill) if start is None else start[name][:, ::-1].copy()
            for name, fill in zip(FIELDS, empty, strict=True)
            if name != "primaries" or ranking.secondary
        }

    def struct(self) -> Struct:
        ranking = self.ranking
        fields: dict[str, Any] = {"k": ranking.k, "ids": self.ids, "skip_self": ranking.skip_self}
        fields |= {"rule": heaps.TIE_RULES.index(ranking.ties), "seed": ranking.seed}
        return Struct(heaps.LISTS, fields | {"primaries": self.arrays["values"]} | self.arrays)

    def offer(
        self,
        rows: np.ndarray,
        values: np.ndarray,
        primaries: np.ndarray,
        indices: np.ndarray,
        copies: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """Offer one index per entry, or with `copies`, a (start, count) range of ascending indices."""
        starts, counts = copies or (np.arange(len(rows)), np.ones(len(rows), np.int64))
        struct = self.struct()
        heaps.offer_all(struct.array, rows.astype(np.int64), values, primaries, starts, counts, indices)

    def offer_entries(self, entries: dict[str, np.ndarray]) -> None:
        self.offer(entries["rows"], entries["values"], entries.get("primaries", entries["values"]), entries["indices"])

    def entries_from(self, columns: range) -> dict[str, np.ndarray]:
        """The neighbours in a range of the corpus, for `offer_entries`."""
        indices = self.arrays["indices"].reshape(-1)
        places = np.flatnonzero((indices >= columns.start) & (indices < columns.stop))
        found = {name: array.reshape(-1)[places] for name, array in self.arrays.items()}
        return found | {"rows": (places // self.ranking.k).astype(np.int32)}

    def finish(self) -> dict[str, np.ndarray]:
        """The lists, best first. They take no more offers."""
        struct = self.struct()
        heaps.sort_heaps(struct.array, len(self.ids))
        return self.arrays
