"""Move the records of a table to new places, out of core: sorted runs, and then a slice of each run for every block."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.budget import Resources
from dhub.engine.session import Session
from dhub.storage.array_file import PIECE_BYTES
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import take

#: `Session.spans` counts entries of this many bytes. A record is held four times on its way to storage.
_ENTRY_BYTES, _COPIES = 100, 4


def shape_for(count: int, record_bytes: float) -> tuple[int, int]:
    return count, int(_COPIES * record_bytes / _ENTRY_BYTES)


def bytes_read(total: float, resources: Resources) -> float:
    """At most, to merge the runs of a table of `total` bytes. Each block reads whole pieces of each run."""
    runs = max(_COPIES * total / resources.task_bytes * 2, 2 * resources.slots, total * 1e-8)
    return total + runs * min(runs * PIECE_BYTES, total)


def as_run(records: Arrays, places: np.ndarray) -> Arrays:
    order = np.argsort(places)
    return {name: values.take(order, axis=0) for name, values in (records | {"places": places}).items()}


def _collect(runs: CheckpointTable, splits: Field, step: int, rows: range) -> Arrays:
    records: Arrays = {}
    for name, start, stop in zip(runs.names, *splits.read(rows.start // step, rows.start // step + 2), strict=True):
        if start < stop:
            part = runs.checkpoints.load(name, rows=range(start, stop))
            places = part.pop("places") - rows.start
            for key, values in part.items():
                if key not in records:
                    records[key] = np.empty((len(rows), *values.shape[1:]), values.dtype)
                records[key][places] = values
    return records


def merged(
    session: Session, name: str, title: str, runs: CheckpointTable, places: np.ndarray, record_bytes: float
) -> CheckpointTable:
    """Each checkpoint of `runs` comes from `as_run`, and `places` are those of all their records before that."""
    shape = shape_for(runs.rows, record_bytes)
    blocks = session.blocks(name, shape, Field.read_overhead)
    counts = [
        np.bincount(places[start : start + runs.step] // blocks.step + 1, minlength=len(blocks) + 1)
        for start in range(0, runs.rows, runs.step)
    ]
    splits = session.store(f"{name}.cuts", np.column_stack(counts).cumsum(axis=0))
    return session.table(name, title, shape, partial(_collect, runs, splits, blocks.step), Field.read_overhead)


def _run_of(read: Callable[[range], Arrays], places: Source, rows: range) -> Arrays:
    return as_run(read(rows), take(places, rows)[:, 0])


def moved(
    session: Session,
    name: str,
    what: str,
    read: Callable[[range], Arrays],
    places: np.ndarray,
    record_bytes: float,
    reading_bytes: int = Field.read_overhead,
) -> CheckpointTable:
    """A table that has the record which `read` gives for row i at `places[i]`."""
    shape = shape_for(len(places), record_bytes)
    if table := session.finished(name, len(places)):
        return table
    compute = partial(_run_of, read, session.store(f"{name}-places", places))
    runs = session.table(f"{name}-runs", f"Sorting {what}", shape, compute, reading_bytes)
    table = merged(session, name, f"Joining {what}", runs, places, record_bytes)
    session.discard([*runs.names, f"{name}-places"])
    return table
