"""The regions that each row might probe, best first: those of its nearest centres, or of its neighbours' neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.pruning import shuffle
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.folds.search import Nearest
from dhub.kernels import probes as kernel
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import numbers, take

#: So many of a row's neighbours name the regions of so many of theirs.
VOTERS = 11


@dataclass(frozen=True)
class ProbeChoices:
    """Some columns of a table that has regions for each place. −1 stands for none."""

    table: CheckpointTable
    ranks: range

    def first(self, count: int) -> ProbeChoices:
        return ProbeChoices(self.table, self.ranks[:count])

    def after(self, count: int) -> ProbeChoices:
        return ProbeChoices(self.table, self.ranks[count:])

    @property
    def source(self) -> Source:
        return _Columns(self.table, self.ranks)


class _Columns(Source):
    def __init__(self, table: CheckpointTable, columns: range) -> None:
        self._table, self._columns = table, slice(columns.start, columns.stop)
        self.name, self.shape, self.dtype = "probes", (table.rows, len(columns)), np.dtype(np.int32)

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.ascontiguousarray(self._table.read("probes", start, stop)[:, self._columns])


def nearest_centres(session: Session, name: str, space: Space, rows: Source, centres: Source, count: int) -> Field:
    fold = Nearest([space.metric], Ranking(count := min(count, centres.shape[0]), skip_self=False))
    table = session.run(name, "Finding regions", fold, space, RowSet(rows), RowSet(centres))
    return Field(table, "0/indices", count, np.int32)


def regions_of_centres(sizes: np.ndarray, least: int) -> np.ndarray:
    """Each centre's region. Centres that follow each other share one until it has `least` rows."""
    regions, region, total = np.empty(len(sizes), np.int32), 0, 0
    for at, size in enumerate(sizes.tolist()):
        regions[at], total = region, total + size
        if total >= least:
            region, total = region + 1, 0
    return np.minimum(regions, max(region - 1, 0))


def _of_centres(nearest: Source, regions: np.ndarray, rows: range) -> Arrays:
    return {"probes": regions[take(nearest, rows)]}


def by_centres(session: Session, name: str, nearest: Source, regions: np.ndarray, places: np.ndarray) -> ProbeChoices:
    """`regions` has each centre's."""
    width = nearest.shape[1]
    table = shuffle.moved(session, name, "the probes", partial(_of_centres, nearest, regions), places, 4 * width)
    return ProbeChoices(table, range(width))


def _of_neighbours(
    lists: Source, places: Source, edges: np.ndarray, probed: Sequence[Source], width: int, rows: range
) -> Arrays:
    place_of = places.read(0, places.shape[0])[:, 0]
    region_of = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))[place_of]
    voters = np.column_stack([numbers(rows), place_of[take(lists, rows)]])
    needed, voters = np.unique(voters, return_inverse=True)
    nearby, votes = region_of[take(lists, needed)], np.zeros(len(edges), np.int32)
    done, out = np.hstack([take(each, rows) for each in probed]), np.empty((len(rows), width), np.int32)
    kernel.vote(nearby, voters.reshape(len(rows), -1), done, votes, np.empty(len(edges), np.int32), out)
    return {"probes": out}


def by_neighbours(
    session: Session,
    name: str,
    lists: CheckpointTable,
    places: Source,
    edges: np.ndarray,
    probed: Sequence[ProbeChoices],
    width: int,
) -> ProbeChoices:
    """For the `lists` of a self-join, without the regions that were `probed`."""
    sources = [each.source for each in probed]
    compute = partial(_of_neighbours, Field(lists, "0/indices", VOTERS, np.int32), places, edges, sources, width)
    shape = lists.rows, 2 * VOTERS + (width + sum(len(each.ranks) for each in probed)) // 8
    table = session.table(name, "Choosing probes", shape, compute, 16 * lists.rows + 8 * SPAN_BYTES)
    return ProbeChoices(table, range(width))
