"""Whitening: one linear map of all rows, from the corpus's mean and covariance. docs/definitions.md has the formula."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dhub.arrays import Arrays, Rows
from dhub.engine import plan
from dhub.engine.grid import Blocks
from dhub.engine.panels import RowSet
from dhub.engine.runners.tasks import Task
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.folds.slices import check_stop
from dhub.kernels.directions import centred_directions, to_unit_length
from dhub.metrics.metric import COSINE
from dhub.search.reductions.choice import ReductionChoice
from dhub.storage.inputs import ArraySource
from dhub.storage.source import SPAN_BYTES, Source

#: Sums are taken over fixed stretches of rows and added in order, so that no bit depends on memory or on workers.
_TASK_VALUES, _STEP_VALUES = 2**24, 2**18
#: Every product has this many rows, so that a row's image does not depend on the rows that are read with it.
_TILE_ROWS = 192
#: The square matrices in float64 that a task holds, and that the eigenvectors take.
_TASK_MATRICES, _FIT_MATRICES = 3, 6
#: Unit rows whose total variance is below this differ by rounding alone.
_NO_SPREAD = 1e-24


def _dense(rows: Rows) -> np.ndarray:
    """The same directions, as floats whose squares fit float64."""
    dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
    if dense.dtype == np.float64:
        dense = dense / np.maximum(abs(dense).max(axis=1, keepdims=True, initial=0), 5e-324)
    return np.ascontiguousarray(dense, np.float32 if np.can_cast(dense.dtype, np.float32) else np.float64)


def _sums(source: Source, pivot: np.ndarray, block: range) -> Arrays:
    width, count = source.shape[1], 0
    total, products, step = np.zeros(width), np.zeros((width, width)), max(_TILE_ROWS, _STEP_VALUES // width)
    room = np.empty((min(step, len(block)), width))
    for top in range(block.start, block.stop, 8 * step):
        check_stop()
        stored = source.read(top, min(top + 8 * step, block.stop))
        for start in range(0, stored.shape[0], step):
            part = _dense(stored[start : start + step])
            count += centred_directions(part, pivot, rows := room[: len(part)])
            total += rows.sum(axis=0)
            products += rows.T @ rows
    return {"count": np.array(count), "total": total, "products": products}


def _axes(session: Session, corpus: Data) -> Arrays:
    """The mean of the corpus's directions, their principal axes and the variances along them."""
    source, width = corpus.source, corpus.source.shape[1]
    session.reserve(_FIT_MATRICES * 8 * width**2, f"the covariance of {width:,} features")
    held = _TASK_MATRICES * 8 * width**2 + source.read_overhead + 12 * 8 * max(_STEP_VALUES, _TILE_ROWS * width)
    resources = plan.with_room_for(session.resources, held, f"the covariance of {width:,} features")
    # Sums about a point near the mean lose no digits when the mean is taken off.
    to_unit_length(_dense(corpus.sample), directions := np.empty(corpus.sample.shape))
    pivot = directions.sum(axis=0) / max(len(directions), 1)
    blocks = list(Blocks(corpus.n, max(4 * width, _TASK_VALUES // width)))
    sums: dict[str, Any] = {"count": 0, "total": 0, "products": 0}
    early, added = dict[int, Arrays](), 0

    def receive(at: int, found: Arrays) -> None:
        nonlocal added
        early[at] = found
        while added in early:
            for name, values in early.pop(added).items():
                sums[name] += values
            added += 1

    tasks = (Task(partial(_sums, source, pivot, block), len(block), at) for at, block in enumerate(blocks))
    with threadpool_limits(1, "blas"), session.progress("Covariance", corpus.n) as bar:
        session.gather("Covariance", tasks, receive, bar, resources)
        shift = sums["total"] / max(sums["count"], 1)
        variances, axes = np.linalg.eigh(sums["products"] / max(sums["count"], 1) - np.outer(shift, shift))
    if variances.sum() < _NO_SPREAD:
        raise InputError(f"whiten needs rows that point in different directions, and those of {source.name} do not.")
    return {"mean": pivot + shift, "axes": axes, "variances": np.maximum(variances, 0)}


def statistics(session: Session, corpus: Data, choice: ReductionChoice) -> Source:
    """The mean as the first row, and then the matrix. All strengths share one pass over the corpus."""
    if choice.fitted:
        return choice.fitted.for_tasks(session)
    found = session.remember("whiten", partial(_axes, session, corpus))
    axes, variances = found["axes"], found["variances"]
    # Turning back to the features' own axes changes no distance. It spreads the variance evenly over the features,
    # which quantised indexes need, and leaves no sign or order of the axes to chance.
    with threadpool_limits(1, "blas"):
        matrix = (axes / np.sqrt((choice.strength or 0) * variances + variances.mean())) @ axes.T
    return session.store(stage_name("whiten", choice.strength), np.vstack([found["mean"], matrix]))


class Whitened(Source):
    """Rows as they are read through the map. A zero row has no direction, and stays zero."""

    def __init__(self, rows: Source, fitted: Source, dtype: type = np.float64) -> None:
        self._rows, self._fitted = rows, fitted
        self.name, self.shape, self.dtype, self.shared = rows.name, rows.shape, np.dtype(dtype), rows.shared
        self.chunk_rows = rows.chunk_rows if rows.nnz is None else 1
        self.read_overhead = rows.read_overhead + 2 * SPAN_BYTES + 16 * rows.shape[1] * (rows.shape[1] + 2 * _TILE_ROWS)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_map"}

    @cached_property
    def _map(self) -> tuple[np.ndarray, np.ndarray]:
        values = self._fitted.read(0, self._fitted.shape[0])
        return values[0], values[1:].astype(self.dtype)

    def _tiles(self, start: int, stop: int) -> Iterator[tuple[int, Rows]]:
        for first, last in self._rows.spans(start, stop):
            stored = self._rows.read(first, last)
            yield from ((first + at, stored[at : at + _TILE_ROWS]) for at in range(0, last - first, _TILE_ROWS))

    def read(self, start: int, stop: int) -> np.ndarray:
        (mean, matrix), width = self._map, self.shape[1]
        images, tile = np.empty((stop - start, width), self.dtype), np.zeros((_TILE_ROWS, width), self.dtype)
        for first, stored in self._tiles(start, stop):
            centred_directions(rows := _dense(stored), mean, tile)
            to_unit_length(tile @ matrix, images[first - start : first - start + len(rows)])
        return images


def whitened(session: Session, choice: ReductionChoice, queries: Data, corpus: Data) -> tuple[Data, Data]:
    """One object twice, if they are the same."""
    choice.check_content(corpus)
    fitted = statistics(session, corpus, choice)

    def image(data: Data) -> Data:
        sample = (
            Whitened(ArraySource(data.sample), fitted).read(0, len(data.sample)) if data.sample.size else data.sample
        )
        return replace(data, source=Whitened(data.source, fitted), magnitude=1.0, sample=sample, caveats=Counter())

    images = image(corpus)
    return images if queries is corpus else image(queries), images


def to_search(
    session: Session, choice: ReductionChoice, queries: Data, corpus: Data
) -> tuple[Space, tuple[RowSet, RowSet]]:
    """The whitened queries and corpus. Reading them multiplies matrices, so BLAS should keep to one thread."""
    queries, corpus = whitened(session, choice, queries, corpus)
    columns = RowSet(corpus.source)
    return Space.of(COSINE, corpus, queries), (columns if queries is corpus else RowSet(queries.source), columns)
