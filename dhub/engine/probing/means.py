"""Centres by k-means on a sample in storage. They depend on the rows and the seed alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.grid import Blocks
from dhub.engine.panels import RowSet
from dhub.engine.pruning import shuffle
from dhub.engine.pruning.centres import nearest_centre
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.metrics.frame import Frame
from dhub.metrics.metric import COSINE
from dhub.storage.checkpoints import Field
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import take

ROWS_PER_CENTRE, ITERATIONS = 12, 4
#: The values of a centre: itself, their float64 sums, and a step's additions to those.
BYTES_PER_VALUE = 24
_SPLITTING_STEPS = 4


def space_of_regions(space: Space) -> Space:
    """Under dot, a row's largest products are with rows of much the same direction."""
    if space.metric.is_distance:
        return space
    return replace(space, metric=COSINE, frame=Frame.of(COSINE, space.frame.magnitude, space.sample))


def _sampled(space: Space, source: Source, picked: Source, rows: range) -> Arrays:
    points = space.metric.points(space.read(source, take(picked, rows)[:, 0]))
    if not points.cosine:
        return {"values": points.rows}
    return {"values": ((points.rows - points.means[:, None]) * points.inverse_norms()[:, None]).astype(space.dtype)}


def sample_of(session: Session, name: str, space: Space, source: Source, picked: np.ndarray) -> Field:
    """For an angular metric, the rows have length 1."""
    width = source.shape[1]
    compute = partial(_sampled, space, source, session.store(f"{name}-rows", picked))
    table = session.table(name, "Taking a sample", shuffle.shape_for(len(picked), 8 * width), compute, space.overhead)
    session.bytes_read += source.shape[0] * source.row_bytes
    return Field(table, "values", width, space.dtype)


def _means(sample: Source, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    means = np.zeros((len(sizes), sample.shape[1]))
    # The steps do not depend on the budget, so neither does the rounding.
    for rows in Blocks(len(labels), max(SPAN_BYTES // sample.row_bytes, 1)):
        some, own = np.unique(labels[rows.start : rows.stop], return_inverse=True)
        means[some] += csr_array((1 / sizes[some][own], (own, np.arange(len(rows))))) @ take(sample, rows)
    return means


def fitted(
    session: Session, name: str, space: Space, sample: Source, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centres, which start as the sample's rows `first`, and how many of its rows each has. None is left empty."""
    centres = take(sample, first)
    for step in range(ITERATIONS):
        sides = RowSet(sample), RowSet(session.store(f"{name}.{step}.centres", centres))
        nearest = session.run(f"{name}.{step}", "Placing the centres", nearest_centre(space), space, *sides)
        _, labels, sizes = np.unique(nearest.read("0/indices")[:, 0], return_inverse=True, return_counts=True)
        centres = _means(sample, labels, sizes).astype(space.dtype)
    return centres, sizes


def along_a_path(centres: np.ndarray) -> np.ndarray:
    """An order in which near centres mostly follow each other, from halving them by 2-means again and again."""
    points = centres / max(abs(centres).max(), np.finfo(centres.dtype).tiny)
    order, waiting = [], [np.arange(len(points))]
    while waiting:
        if len(some := waiting.pop()) <= 2:
            order.append(some)
            continue
        # Not BLAS, whose sums depend on its threads.
        own = points[some] - points[some].mean(axis=0)
        along = np.einsum("id,d->i", own, own[0])
        for _ in range(_SPLITTING_STEPS):
            along = np.einsum("id,d->i", own, np.einsum("i,id->d", np.sign(along), own))
        waiting += np.array_split(some[np.argsort(along, kind="stable")], 2)
    return np.concatenate(order)
