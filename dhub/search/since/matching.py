"""Which of today's rows an earlier result already knew."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dhub.kernels.ascending import mark_longest_ascent
from dhub.search.since.join import partners
from dhub.storage import texts


@dataclass(frozen=True)
class Match:
    #: For each row now, the earlier row with the same values, or -1.
    earlier: np.ndarray
    n_before: int
    #: Rows whose id is still there, with values that no earlier row had.
    changed: int = 0
    #: Where ties go by a hash: marks the rows now that have the id, or else the number, which they had.
    same_key: np.ndarray | None = None

    @property
    def later(self) -> np.ndarray:
        """For each earlier row, its row now, or -1."""
        later, kept = np.full(self.n_before, -1, np.int32), np.flatnonzero(self.earlier >= 0)
        later[self.earlier[kept]] = kept
        return later

    @property
    def counts(self) -> dict[str, int]:
        kept = int((self.earlier >= 0).sum())
        added, removed = (count - kept - self.changed for count in (len(self.earlier), self.n_before))
        return {"kept": kept, "added": added, "removed": removed, "changed": self.changed}

    def only(self, kept: np.ndarray) -> Match:
        return replace(self, earlier=np.where(kept, self.earlier, -1))

    def in_order(self) -> np.ndarray:
        """Marks as many earlier rows as can be that still stand in the same order."""
        marks = np.zeros(self.n_before, bool)
        mark_longest_ascent(self.later, *np.empty((2, self.n_before), np.int64), marks)
        return marks

    def steady(self) -> np.ndarray:
        """Marks earlier rows that break ties among one another as they did."""
        if self.same_key is None:
            return self.in_order()
        return (self.later >= 0) & self.same_key[self.later]


def id_keys(then: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers need no hashing, which is slow."""
    whole = then.dtype.kind in "iu" and now.dtype.kind in "iu"
    return (then.astype(np.uint64), now.astype(np.uint64)) if whole else (texts.hashes(then), texts.hashes(now))


def match(then: np.ndarray, now: np.ndarray, ids: tuple[np.ndarray, np.ndarray] | None) -> Match:
    """From two words of hash for each row's values, and one for its id. Only equal values ever make a match."""

    def confirmed(rows: np.ndarray) -> np.ndarray:
        return np.where((then[:, 0][rows] == now[:, 0]) & (then[:, 1][rows] == now[:, 1]), rows, -1)

    by_id = partners(*ids)[0] if ids else np.full(len(now), -1)
    earlier = confirmed(by_id)
    found = Match(earlier, len(then))
    old, new = np.flatnonzero(found.later < 0), np.flatnonzero(earlier < 0)
    if len(old) and len(new):
        places = partners(then[old, 0], now[new, 0])[0]
        earlier[new] = np.where(places >= 0, old[places], -1)
        found = Match(confirmed(earlier).astype(np.int32), len(then))
    return replace(found, changed=int(((by_id >= 0) & (found.earlier < 0) & (found.later[by_id] < 0)).sum()))
