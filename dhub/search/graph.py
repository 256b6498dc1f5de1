"""Finished neighbour lists, as the analyses pass them around."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dhub.errors import InputError
from dhub.storage.checkpoints import CheckpointTable, Field

if TYPE_CHECKING:
    from dhub.engine.probing.samples import Approximation
    from dhub.search.reductions.table import Reduction


@dataclass(frozen=True)
class Graph:
    table: CheckpointTable
    metric_index: int
    #: Neighbours in view, and stored. One more than k is stored where it exists, to tell a tie at place k.
    k: int
    width: int
    n_corpus: int
    self_join: bool
    reduction: Reduction | None = None
    #: None if the lists are exact.
    approximation: Approximation | None = None

    @property
    def n_queries(self) -> int:
        return self.table.rows

    def first(self, k: int) -> Graph:
        return replace(self, k=k)

    @property
    def indices(self) -> Field:
        return Field(self.table, f"{self.metric_index}/indices", self.k, np.int64)

    @property
    def distances(self) -> Field:
        return _Distances(self)

    @property
    def ranked(self) -> Field:
        """The values that the lists are ordered by, with the runner-up's."""
        return _Finite(self.table, f"{self.metric_index}/values", min(self.k + 1, self.width))


class _Finite(Field):
    def read(self, start: int, stop: int) -> np.ndarray:
        values = super().read(start, stop)
        if not np.isfinite(values).all():
            row = start + int(np.argwhere(~np.isfinite(values))[0, 0])
            raise InputError(f"The distances of row {row} overflow float64. Rescale the data, or use a larger p.")
        return values


class _Distances(_Finite):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.table, f"{graph.metric_index}/values", graph.k)
        self._reported, self._n = graph.reduction and graph.reduction.reported, graph.n_corpus

    def read(self, start: int, stop: int) -> np.ndarray:
        values = super().read(start, stop)
        return self._reported(values, self._n) if self._reported else values
