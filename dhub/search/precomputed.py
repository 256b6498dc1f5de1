"""Check that a precomputed matrix holds distances, for the analyses that rely on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.folds.base import Fold, FoldCost
from dhub.folds.panel import Meeting, Panel
from dhub.storage.source import Source

#: Matrices from a dot-product formula are symmetric only to rounding. The screens allow for this much.
_ASYMMETRY = 1e-7
_NOT_MIRRORED = "differs from its mirror image. If by rounding only, pass (D + D.T) / 2"


class _Mirror(Source):
    """A square matrix, transposed."""

    def __init__(self, source: Source) -> None:
        self._source, self.name, self.shape, self.dtype = source, source.name, source.shape, source.dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.read_tile(start, stop, 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        return self._source.read_tile(first_column, last_column, start, stop).T


@dataclass(frozen=True)
class _Check(Fold):
    """Raises at a fault, and keeps nothing. A square matrix comes with its mirror image."""

    name: str
    purpose: str

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost()

    def start(self, left: Panel) -> Arrays:
        return {}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        left, columns = meeting.left, meeting.right.numbers
        for part, tile in meeting.tiles():
            faults = {"is negative": tile < 0}
            for mirror in left.images:
                own = np.equal.outer(left.numbers[part], columns)
                faults["is on the diagonal, which must be 0"] = own & (tile != 0)
                faults[_NOT_MIRRORED] = abs(tile - mirror.rows[part]) > _ASYMMETRY * tile
            for fault, where in faults.items():
                if where.any():
                    i, j = np.argwhere(where)[0]
                    raise InputError(
                        f"{self.purpose} needs a distance matrix, and in {self.name} the value {tile[i, j]:g} "
                        f"in row {left.numbers[part][i]}, column {columns[j]} {fault}."
                    )


def check_distance_matrix(session: Session, space: Space, corpus: Data, queries: Data, purpose: str) -> None:
    for data in {each.role: each for each in (corpus, queries)}.values():
        images = [_Mirror(corpus.source)] if data is corpus else []
        row_sets = (RowSet(each.source, images=images) for each in (data, corpus))
        check, spaces = _Check(data.source.name, purpose), [space] * (1 + len(images))
        session.run(f"given-{data.role}", "Checking the distances", check, spaces, *row_sets)
