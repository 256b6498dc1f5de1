"""The nearest rows within a radius, from the ordinary search with lists that start at that threshold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.pruning.search import search
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.folds.search import Nearer
from dhub.kernels.lists import NOBODY
from dhub.storage.checkpoints import CheckpointTable


def _thresholds(radius: float, width: int, rows: np.ndarray) -> Arrays:
    return {"values": np.full((len(rows), width), radius)}


@dataclass(frozen=True)
class CloseLists:
    """For each row, the nearest columns within a radius, with ties to the lower one. A full list may lack others."""

    session: Session
    table: CheckpointTable
    width: int

    @classmethod
    def of(
        cls, session: Session, name: str, space: Space, rows: RowSet, columns: RowSet, radius: float, width: int
    ) -> CloseLists:
        ranking = Ranking(width, "index", skip_self=rows is columns)
        fold = Nearer([space.metric], ranking, thresholds=partial(_thresholds, radius, width))
        return cls(session, search(session, name, "Pairs within the radius", fold, space, rows, columns), width)

    @property
    def spans(self) -> list[range]:
        return list(self.session.spans((self.table.rows, self.width)))

    def read(self, rows: range, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The columns within this radius, which may be a smaller one, and their distances. −1 is an empty place."""
        lists = self.table.read_rows(rows, "0/")
        inside = (lists["indices"] != NOBODY) & (lists["values"] <= radius)
        return np.where(inside, lists["indices"], np.int32(-1)), lists["values"]
