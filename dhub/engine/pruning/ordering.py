"""A copy of a row set in the order of its regions, and panels of that copy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.pruning import shuffle
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.panel import Panel
from dhub.metrics.points import Groups, fingerprint
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.subset import numbers, take

#: What a record holds beside a row's values and statistics.
RECORD_BYTES = 24


@dataclass(frozen=True)
class Ordered:
    #: Its field "records" has records of a row's "values", "statistics", the "hash" of both, its "number", and its
    #: former "place" in the row set.
    table: CheckpointTable
    record: np.dtype
    #: What its checkpoints' names start with.
    name: str


def by_region(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row at each place, and each row's place."""
    # Copies of a row share a region, and lists need them in the order of their numbers.
    order = np.argsort(labels, kind="stable").astype(np.int32)
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=np.int32)
    return order, places


def _records(space: Space, row_set: RowSet, record: np.dtype, part: range) -> Arrays:
    rows, records = row_set.rows(part), np.empty(len(part), record)
    records["values"] = values = space.read(row_set.source, rows)
    records["number"], records["place"], records["hash"] = numbers(rows), numbers(part), fingerprint(values)[0]
    if row_set.statistics:
        records["statistics"] = statistics = take(row_set.statistics, rows)
        # The odd factor keeps statistics from cancelling equal values.
        records["hash"] += fingerprint(statistics)[0] * np.uint64(0x9E3779B97F4A7C15)
    return {"records": records}


def ordered(session: Session, name: str, space: Space, row_set: RowSet, places: np.ndarray) -> Ordered:
    record = np.dtype(
        [
            ("hash", np.uint64, (2,)),
            ("statistics", np.float64, (row_set.statistics.shape[1] if row_set.statistics else 0,)),
            ("values", space.dtype, row_set.source.shape[1:]),
            ("number", np.int32),
            ("place", np.int32),
        ]
    )
    read = partial(_records, space, row_set, record)
    table = shuffle.moved(session, f"{name}.copy", "the rows", read, places, record.itemsize, space.overhead)
    session.bytes_read += int(row_set.cost([space]).read_bytes(range(row_set.count))) + row_set.count * record.itemsize
    return Ordered(table, record, name)


def panel_of(space: Space, records: np.ndarray, hashes: np.ndarray, *, lean: bool = False) -> Panel:
    """With one point for all the records whose `hashes` are equal."""
    groups = Groups.of(hashes)
    statistics = records["statistics"][groups.firsts] if records["statistics"].size else None
    points = space.metric.points(records["values"][groups.firsts], lean=lean)
    return Panel(points, groups, records["number"].astype(np.int64), 0, statistics)
