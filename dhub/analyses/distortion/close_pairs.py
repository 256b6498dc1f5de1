"""The closest pairs of X, which a sample of rows would miss although they may hold most of σ."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.centre import NEARNESS, Nearness
from dhub.search.graphs import Graphs
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import take

#: Pairs that matter are so much closer than all others that a few random directions show them.
_DIRECTIONS, _PAIRS = 6, 128
#: A row's projection in a tree, with its nearest and the sorting of those.
_ROW_BYTES = 240


def _projected(source: Source, nearness: Nearness, magnitude: float, rows: range) -> np.ndarray:
    directions, parts = np.random.default_rng(0).normal(size=(source.shape[1], _DIRECTIONS)), []
    if nearness.centred:
        directions -= directions.mean(axis=0)
    for span in source.spans(rows.start, rows.stop):
        values = source.read(*span)
        parts.append((values != 0 if nearness.binary else values.astype(np.float64) / magnitude) @ directions)
    projected = np.concatenate(parts)
    lengths = np.linalg.norm(projected, axis=1, keepdims=True)
    return projected / np.where(lengths > 0, lengths, 1) if nearness.unit else projected


def _nearest(graphs: Graphs, space: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Different rows, each one's nearest among them, and how far that is."""
    from scipy.spatial import KDTree

    session, data = graphs.session, graphs.corpus
    if space.metric.precomputed:
        graph = graphs.get(space.metric, 1)
        return np.arange(data.n), take(graph.indices, range(data.n))[:, 0], take(graph.distances, range(data.n))[:, 0]
    project = partial(_projected, data.source, NEARNESS[space.metric.form], data.magnitude or 1)
    fixed = data.source.read_overhead + 16 * SPAN_BYTES + 8 * _DIRECTIONS * data.source.shape[1]
    points = np.concatenate(session.scan((data.n, 1), project, min(fixed, session.resources.pool_bytes // 2)))
    # Rounded, so that the order of a product's sums does not part copies.
    points, rows = np.unique(points.round(12), axis=0, return_index=True)
    distances, nearest = KDTree(points).query(points, [2])
    return rows, rows[nearest[:, 0].clip(max=len(rows) - 1)], distances[:, 0]


def close_rows(graphs: Graphs, space: Space) -> np.ndarray | None:
    """The ascending rows of the closest pairs that are no copies. None if there is no room to look for them."""
    if graphs.corpus.n * _ROW_BYTES > graphs.session.resources.driver_bytes:
        return None
    rows, nearest, distances = _nearest(graphs, space)
    closest = np.argsort(np.where(distances > 0, distances, np.inf), kind="stable")[: 2 * _PAIRS]
    return np.union1d(rows[closest], nearest[closest])


def ratio_sums(session: Session, spaces: list[Space], rows: RowSet, pivot: float, weights: np.ndarray) -> np.ndarray:
    """For each pair of the picked rows, what it adds to the five sums of `estimate_sigma`."""
    meeting = session.meeting(spaces, rows)
    original, embedded = (meeting.exact(at).matrix() for at in range(2))
    counts = (original > 0) & ~np.eye(len(original), dtype=bool)
    shifted = np.divide(embedded / pivot, original, out=np.ones_like(original), where=counts) - 1
    weighted = counts * np.outer(weights, weights)
    return np.array([counts, shifted, weighted, weighted * shifted, weighted * shifted**2])
