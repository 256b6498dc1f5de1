"""The first pass over an input: refuse what is not finite, and learn its range, content and copies."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.arrays import Arrays
from dhub.engine import plan
from dhub.engine.grid import Blocks, cut
from dhub.engine.runners.tasks import Task
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.folds.slices import check_stop
from dhub.metrics.caveats import CAVEATS, MatrixEntry
from dhub.metrics.points import Groups, fingerprint
from dhub.storage.checkpoints import Field
from dhub.storage.inputs import ArraySource, Dataset
from dhub.storage.inputs.joins import RowNames
from dhub.storage.source import SPAN_BYTES, RowSizes, Source
from dhub.storage.subset import take

_SAMPLE_ROWS, _SAMPLE_VALUES = 127, 2**19
_BYTES_PER_SECOND = 1e9
#: Sparse values are counted in this many stretches of rows, so that panels can be cut by weight.
_STRETCHES = 512
#: The hashes, and sorting them.
_COPIES_BYTES_PER_ROW = 80
#: Hashes stay in memory only while they take a small share of it.
_ROOM_PER_HASH = 32 * 16


@dataclass(frozen=True)
class Data:
    """A validated input."""

    role: str
    source: Source
    labels: np.ndarray | None
    ids: np.ndarray | None
    magnitude: float
    #: A few evenly spaced rows, dense, if they fit.
    sample: np.ndarray
    #: Of the values alone: the same for any format, chunking and number type.
    digest: str
    #: By each caveat's name, how many rows it applies to.
    caveats: Counter[str]
    #: The groups of two or more equal rows, if they were asked for.
    copies: Groups | None
    #: The user's group of each row, such as its cell type.
    groups: np.ndarray | None = None
    texts: np.ndarray | None = None
    #: Two words for each row, if they were asked for and take little room. `row_hashes` always has them.
    hashes: np.ndarray | None = None
    largest: MatrixEntry = MatrixEntry(0, 0, 0.0)  # noqa: RUF009
    #: As in its `Dataset`.
    names: Sequence[RowNames] = ()
    joins: list[str] = field(default_factory=list)

    @property
    def n(self) -> int:
        return self.source.shape[0]

    def with_ids(self, ids: np.ndarray | None) -> Data:
        return replace(self, ids=ids)


def _stretch(source: Source) -> int:
    return -(-source.shape[0] // _STRETCHES)


def _sample_step(source: Source) -> int:
    sampled = min(_SAMPLE_ROWS, _SAMPLE_VALUES // source.shape[1])
    return sampled and -(-source.shape[0] // sampled)


def sample_of(source: Source) -> np.ndarray:
    """The sample that validation would take, without one."""
    if not (step := _sample_step(source)):
        return np.empty((0, source.shape[1]))
    rows = take(source, np.arange(0, source.shape[0], step))
    return (rows if source.nnz is None else rows.toarray()).astype(np.float64)


def _validate_block(
    source: Source, block: range, sample_step: int, keep_hashes: bool, spare_bytes: int
) -> dict[str, Any]:
    found: dict[str, Any] = {
        "largest": [],
        "digest": np.zeros(2, np.uint64),
        "caveats": Counter(),
        "hashes": [],
        "sample": [],
    }
    if source.nnz is not None:
        found["totals"], found["longest"] = np.zeros((2, _STRETCHES), np.int64)
    for start, stop, rows in _reads(source, block, spare_bytes):
        check_stop()
        if source.nnz is not None:
            stretches, lengths = np.arange(start, stop) // _stretch(source), np.diff(rows.indptr)
            np.add.at(found["totals"], stretches, lengths)
            np.maximum.at(found["longest"], stretches, lengths)
        hashes, sizes = fingerprint(rows)
        if not np.isfinite(sizes).all():
            row = int(np.argmin(np.isfinite(sizes)))
            values = rows[row] if source.nnz is None else rows[[row]].toarray()[0]
            column = int(np.argmin(np.isfinite(values.astype(np.float64))))
            return {"fault": (start + row, column, float(values[column]))}
        places = np.arange(start, stop, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
        mixed = (hashes ^ places) * np.uint64(0xBF58476D1CE4E5B9)
        found["digest"] += (mixed ^ (mixed >> np.uint64(32))).sum(axis=0)
        found["largest"].append(MatrixEntry.largest(rows, sizes, start))
        found["caveats"].update({caveat.name: caveat.count(rows) for caveat in CAVEATS})
        if keep_hashes:
            found["hashes"].append(hashes)
        if sample_step:
            picked = rows[-start % sample_step :: sample_step]
            found["sample"].append((picked if source.nnz is None else picked.toarray()).astype(np.float64))
    return found


def _reads(source: Source, block: range, spare_bytes: int) -> Iterator[tuple[int, int, Any]]:
    """Spans and their rows. A chunk taller than a span is decoded once, or as seldom as memory allows."""
    height = source.chunk_rows
    most = min(height, spare_bytes // source.row_bytes)
    if most * source.row_bytes <= SPAN_BYTES:
        yield from ((*span, source.read(*span)) for span in source.spans(block.start, block.stop))
        return
    for top in range(block.start, block.stop, height):
        for part in cut(range(top, min(top + height, block.stop)), most):
            rows = source.read(part.start, part.stop)
            for start, stop in source.spans(part.start, part.stop):
                # A copy, since the caller's last view would keep these rows alive during the next read.
                yield start, stop, rows[start - part.start : stop - part.start].copy()
            del rows


def _with_row_sizes(source: Source, found: Sequence[dict[str, Any]]) -> Source:
    if source.nnz is None:
        return source
    source = copy.copy(source)
    totals, longest = (np.array([each[name] for each in found]) for name in ("totals", "longest"))
    source.row_sizes = RowSizes(_stretch(source), totals.sum(axis=0), longest.max(axis=0))
    return source


def validate(
    session: Session,
    role: str,
    dataset: Dataset,
    find_copies: bool = False,
    hashes_rows: bool = False,
) -> Data:
    source, (n, width) = dataset.source, dataset.source.shape
    if find_copies:
        session.reserve_rows(n, _COPIES_BYTES_PER_ROW, "finding copies among {:,} rows")
    resources = plan.with_room_for(session.resources, source.read_overhead, f"reading one chunk of {source.name}")
    # Reading is paid for at once, so even short tasks are worth splitting.
    parts = plan.task_count(10 * n * source.row_bytes / _BYTES_PER_SECOND, resources.slots)
    blocks = plan.split(n, parts, resources.slots)
    blocks = Blocks(n, blocks.step + -blocks.step % source.chunk_rows)
    spare = resources.task_bytes - source.read_overhead - 4 * SPAN_BYTES
    holds_hashes = hashes_rows and n * _ROOM_PER_HASH <= resources.driver_bytes
    step, hashing = _sample_step(source), find_copies or holds_hashes
    work = partial(_validate_block, source, sample_step=step, keep_hashes=hashing, spare_bytes=spare)
    results: dict[int, dict[str, Any]] = {}

    def receive(start: int, found: dict[str, Any]) -> None:
        results[start] = found
        # Waiting for the earlier blocks makes the error name the first bad row.
        for block in blocks if any("fault" in each for each in results.values()) else ():
            if block.start not in results:
                return
            if fault := results[block.start].get("fault"):
                row, column, value = fault
                value = "NaN" if value != value else value
                raise InputError(f"{source.name} has {value} in row {row}, column {column} (counting from 0).")

    with session.progress(title := f"Checking {role}", n) as bar:
        session.gather(
            title, (Task(partial(work, block), len(block), block.start) for block in blocks), receive, bar, resources
        )
    ordered = [results[block.start] for block in blocks]
    hashes = np.concatenate([part for found in ordered for part in found.pop("hashes")] or [np.empty((0, 2))])
    copies = Groups.of(hashes).repeated() if find_copies else None
    largest = max((cell for found in ordered for cell in found["largest"]), key=lambda cell: abs(cell.value))
    sample = np.concatenate([part for found in ordered for part in found["sample"]] or [np.empty((0, width))])
    return Data(
        role,
        _with_row_sizes(source, ordered),
        dataset.labels,
        dataset.ids,
        magnitude=abs(largest.value),
        sample=sample,
        digest=f"{n}x{width}:" + np.sum([found["digest"] for found in ordered], axis=0).tobytes().hex(),
        caveats=sum((found["caveats"] for found in ordered), Counter()),
        copies=copies,
        groups=dataset.groups,
        texts=dataset.texts,
        hashes=hashes if holds_hashes else None,
        largest=largest,
        names=dataset.names,
        joins=dataset.joins,
    )


def _hashes(source: Source, rows: range) -> Arrays:
    return {
        "hashes": np.concatenate([fingerprint(source.read(*span))[0] for span in source.spans(rows.start, rows.stop)])
    }


def row_hashes(session: Session, data: Data) -> Source:
    """Where validation could not hold them, the input is read again."""
    if data.hashes is not None:
        return ArraySource(data.hashes)
    work, reading = partial(_hashes, data.source), data.source.read_overhead + 4 * SPAN_BYTES
    table = session.table(f"hashes-{data.role}", f"Noting the rows of {data.role}", (data.n, 1), work, reading)
    return Field(table, "hashes", 2, np.uint64)
