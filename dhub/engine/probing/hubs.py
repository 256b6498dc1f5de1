"""The hubs' counts, which a mean recall does not vouch for.

A hub is listed from far away, so probes miss many of its listers, and every row must meet it. It then also takes the
places of missed neighbours. Where a sample shows that, its listers are searched exactly.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.panels import RowSet
from dhub.engine.probing.samples import Sample, rows_of
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Lists, Ranking
from dhub.folds.search import Nearer, Nearest
from dhub.kernels.lists import NOBODY
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import numbers, take

#: A hub is overcounted if so many of the sampled lists that hold it are wrong to.
_FEWEST_WRONG, _WRONG_SHARE = 3, 0.05


def _counted(indices: Source, rows: range) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(take(indices, rows), return_counts=True)


def _most(counts: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[:count]


def likely(session: Session, lists: Field, n: int, sampled: np.ndarray, count: int) -> np.ndarray:
    """The `count` rows that the lists hold most often, and at most as many that several `sampled` exact lists hold."""
    counts = np.zeros(n, np.int32)
    session.scan(lists.shape, partial(_counted, lists), Field.read_overhead, lambda found: np.add.at(counts, *found))
    rows, hits = np.unique(sampled, return_counts=True)
    return np.union1d(_most(counts, count), rows[hits > 1][_most(hits[hits > 1], count)])


def _thresholds(values: Source, rows: np.ndarray) -> Arrays:
    return {"values": np.repeat(take(values, rows)[:, -1:], values.shape[1] + 1, axis=1)}


def _merged(lists: CheckpointTable, nearer: CheckpointTable, hubs: Source, ranking: Ranking, rows: range) -> Arrays:
    found, new = nearer.read_rows(rows, "0/"), Lists(ranking, numbers(rows))
    is_found = found["indices"] != NOBODY
    values, primaries = (found.get(field, found["values"])[is_found] for field in ("values", "primaries"))
    indices, each = hubs.read(0, hubs.shape[0])[found["indices"][is_found], 0], np.arange(len(values))
    new.offer(np.nonzero(is_found)[0], values, primaries, indices, (each, np.ones_like(each)))
    merged = Lists(ranking, numbers(rows), lists.read_rows(rows, "0/"))
    merged.merge(new.entries())
    return prefixed("0/", merged.arrays)


def met(
    session: Session,
    name: str,
    fold: Nearest,
    space: Space,
    sides: tuple[RowSet, RowSet],
    lists: CheckpointTable,
    hubs: np.ndarray,
) -> CheckpointTable:
    """The `lists`, which are in the rows' own order, with the hubs that belong in them."""
    (rows, columns), ranking, title = sides, fold.ranking, "Meeting the hubs"
    # A copy, which spares each task a read of the whole corpus. It has other numbers, so a row may find itself there.
    statistics = rows_of(session, columns.statistics, hubs) if columns.statistics else None
    copy = RowSet(session.store(f"{name}-copy", rows_of(session, columns.source, hubs)), statistics)
    longer = Ranking(ranking.k + 1, skip_self=False, secondary=ranking.secondary)
    thresholds = partial(_thresholds, Field(lists, "0/values", ranking.k))
    search = Nearer(fold.metrics, longer, fold.rescaling, thresholds=thresholds)
    nearer = session.run(f"{name}-nearer", title, search, space, rows, copy)
    merge = partial(_merged, lists, nearer, session.store(f"{name}-hubs", hubs.astype(np.int64)), ranking)
    shape = rows.count, 3 * ranking.k
    return session.table(name, "Adding the hubs", shape, merge, Field.read_overhead + ranking.key_bytes)


def _holding(indices: Source, wanted: np.ndarray, rows: range) -> np.ndarray:
    return rows.start + np.flatnonzero(np.isin(take(indices, rows), wanted).any(axis=1))


def doubtful_rows(session: Session, lists: CheckpointTable, sample: Sample, k: int) -> np.ndarray:
    """The listers of the hubs that often fill the place of a missed neighbour, whose counts are thus too high."""
    found, is_right = sample.found(session, lists, "indices", k), sample.are_right(session, lists, k)
    listed, places = np.unique(found.astype(np.int32).ravel(), return_inverse=True)
    wrong = np.bincount(places, ~is_right.ravel())
    if not len(hubs := listed[wrong >= np.maximum(_FEWEST_WRONG, _WRONG_SHARE * np.bincount(places))]):
        return np.empty(0, np.int64)
    indices = Field(lists, "0/indices", k, np.int32)
    return np.concatenate(session.scan(indices.shape, partial(_holding, indices, hubs), Field.read_overhead))
