"""Exact distances and ranks of the entries of given lists, which may come from another space or another tool."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.balls import BallCounts
from dhub.folds.listed import ListedDistances
from dhub.storage.checkpoints import Field
from dhub.storage.source import Source
from dhub.storage.subset import take


def listed_distances(
    session: Session,
    name: str,
    space: Space,
    rows: Source,
    corpus: Source,
    lists: Source,
    picked: np.ndarray | None = None,
) -> Field:
    """From each row, or each `picked` one, to the corpus rows in its list. An entry of −1 gets −inf."""
    width, row_set = lists.shape[1], RowSet(rows, picked=picked, attached={"partners": lists})
    table = session.run(name, "Distances to neighbours", ListedDistances(width), space, row_set, RowSet(corpus))
    return Field(table, "distances", width)


class _WithSelf(Source):
    """Lists with their own row's number as a last column. `picked` has those numbers, unless all rows have a list."""

    def __init__(self, session: Session, name: str, lists: Source, picked: np.ndarray | None) -> None:
        self._lists, self.name, self.dtype = lists, lists.name, np.dtype(np.int64)
        self._picked = None if picked is None else session.store(f"{name}.picked", picked)
        self.shape = lists.shape[0], lists.shape[1] + 1

    def read(self, start: int, stop: int) -> np.ndarray:
        own = self._picked.read(start, stop) if self._picked else np.arange(start, stop)
        return np.column_stack([self._lists.read(start, stop), own])


def distances_within(
    session: Session, name: str, space: Space, source: Source, lists: Source, picked: np.ndarray | None = None
) -> Field:
    """For a self-join's lists. A last column holds each row's distance to itself, which a convention may raise."""
    with_self = _WithSelf(session, name, lists, picked)
    return listed_distances(session, f"{name}.distances", space, source, source, with_self, picked)


def _without_self(with_self: _WithSelf, distances: Field, counts: Field, rows: range) -> Arrays:
    radii, own = np.hsplit(take(distances, rows), [-1])
    partners, numbers = np.hsplit(take(with_self, rows), [-1])
    counted = (own < radii) | ((own == radii) & (numbers <= partners))
    return {"ranks": take(counts, rows) - counted}


def ranks_within(
    session: Session,
    name: str,
    space: Space,
    source: Source,
    lists: Source,
    distances: Field,
    picked: np.ndarray | None = None,
) -> Field:
    """Each entry's rank among its row's neighbours in `space`, from 1, with ties to the lower row."""
    width, title = lists.shape[1], "Ranks of neighbours"
    row_set = RowSet(source, picked=picked, attached={"partners": lists, "radii": distances.first(width)})
    counts = Field(
        session.run(f"{name}.counts", title, BallCounts(width), space, row_set, RowSet(source)),
        "counts",
        width,
        np.int32,
    )
    ranks = partial(_without_self, _WithSelf(session, name, lists, picked), distances, counts)
    table = session.table(f"{name}.ranks", title, lists.shape, ranks)
    return Field(table, "ranks", width, np.int64)
