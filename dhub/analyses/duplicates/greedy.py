"""Which rows to keep: in row order, each one that has no earlier kept row within the radius.

A short list holds all the close rows of most rows. A *crowded* row's list is full, and may not. A close pair is missing
from both lists only if both rows are crowded, so those are settled in rounds. Each round compares the next few crowded
rows with one another, and then drops the later ones that lie near those it kept. A large clump thus goes in one round,
and its pairs are never listed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dhub.analyses.duplicates.within import CloseLists
from dhub.checks import MAX_K
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.kernels.compiler import kernel
from dhub.storage.source import Source

#: The length of the first lists, and the crowded rows of a round. Checkpoints depend on both.
WIDTH, ROUND_ROWS = 16, 512
_GROWTH = 5


@kernel
def _visit(first: int, lists: np.ndarray, dropped: np.ndarray) -> None:
    """Settle rows `first`, `first` + 1 and so on. A kept row drops the later ones in its list."""
    for at in range(len(lists)):
        row = first + at
        for other in lists[at]:
            if 0 <= other < row and not dropped[other]:
                dropped[row] = True
        if not dropped[row]:
            for other in lists[at]:
                if other > row:
                    dropped[other] = True


class Greedy:
    """`lists` are the self-join's, for this radius or a larger one."""

    def __init__(self, session: Session, space: Space, source: Source, lists: CloseLists, radius: float) -> None:
        self._session, self._space, self._source, self._lists, self._radius = session, space, source, lists, radius
        self._count = source.shape[0]
        self.dropped = np.zeros(self._count, bool)
        #: Whether each row has any other within the radius, and whether its list is full.
        self.close, crowded = np.zeros((2, self._count), bool)
        for rows in lists.spans:
            ends = lists.read(rows, radius)[0][:, [0, -1]]
            self.close[rows.start : rows.stop], crowded[rows.start : rows.stop] = ends.T >= 0
        self._settle(np.flatnonzero(crowded))

    def _search(self, what: object, rows: np.ndarray, columns: np.ndarray, width: int) -> CloseLists:
        row_sets = RowSet(self._source, picked=rows), RowSet(self._source, picked=columns)
        name = stage_name("crowded", self._radius, what)
        return CloseLists.of(self._session, name, self._space, *row_sets, self._radius, width)

    def _whole(self, lists: CloseLists) -> np.ndarray:
        return lists.read(range(lists.table.rows), self._radius)[0]

    def _settle(self, waiting: np.ndarray) -> None:
        done = 0
        while len(waiting):
            batch, waiting = waiting[:ROUND_ROWS], waiting[ROUND_ROWS:]
            among = self._whole(self._search(("among", done), batch, batch, len(batch)))
            self._advance(range(done, int(batch[-1]) + 1), dict(zip(batch.tolist(), among, strict=True)))
            kept, waiting = batch[~self.dropped[batch]], waiting[~self.dropped[waiting]]
            if len(kept) and len(waiting):
                is_near = self._whole(self._search(("later", done), waiting, kept, 1))[:, 0] >= 0
                self.dropped[waiting[is_near]] = True
                waiting = waiting[~is_near]
            done = int(batch[-1]) + 1
        self._advance(range(done, self._count), {})

    def _advance(self, rows: range, further: dict[int, np.ndarray]) -> None:
        """Settle these rows. Those in `further` have a second list there."""
        for span in self._lists.spans:
            if not (part := range(max(span.start, rows.start), min(span.stop, rows.stop))):
                continue
            lists, start = self._lists.read(part, self._radius)[0], part.start
            for row in (row for row in further if row in part):
                _visit(start, lists[start - part.start : row - part.start], self.dropped)
                _visit(row, np.append(lists[row - part.start], further[row])[None], self.dropped)
                start = row + 1
            _visit(start, lists[start - part.start :], self.dropped)

    def keepers(self) -> tuple[np.ndarray, np.ndarray]:
        """For each dropped row, the nearest earlier kept row and its distance. For a kept one, −1 and NaN."""
        keepers, distances = np.full(self._count, -1, np.int64), np.full(self._count, np.nan)
        rows, lists, width = np.arange(self._count), self._lists, 1
        while True:
            for found, keeper, distance in self._first_earlier_kept(rows, lists):
                keepers[found], distances[found] = keeper, distance
            if not len(rows := np.flatnonzero(self.dropped & (keepers < 0))):
                return keepers, distances
            # Their lists are full of dropped or later rows.
            if (width := width * _GROWTH) > MAX_K:
                raise InputError(
                    f"Row {rows[0]} has thousands of kept rows within the radius. Lower --radius (radius=)."
                )
            lists = self._search(("keepers", width), rows, np.flatnonzero(self.close & ~self.dropped), width)

    def _first_earlier_kept(self, rows: np.ndarray, lists: CloseLists) -> Iterator[tuple[np.ndarray, ...]]:
        for span in lists.spans:
            own, (others, distances) = rows[span.start : span.stop], lists.read(span, self._radius)
            suits = (others >= 0) & (others < own[:, None]) & ~self.dropped[others]
            found = np.flatnonzero(suits.any(axis=1))
            places = suits[found].argmax(axis=1)
            yield own[found], others[found, places], distances[found, places]
