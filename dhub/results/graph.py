"""Neighbour lists."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dhub.results import text
from dhub.results.base import Result

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True, kw_only=True, repr=False)
class NeighborGraph(Result):
    """One list per query, nearest first."""

    n_queries: int
    n_corpus: int
    k: int
    self_join: bool
    metric: str
    p: float | None
    reduction: str | None
    ties: str
    #: The share of rows whose k-th value equals the next one's.
    tie_share: float

    @property
    def indices(self) -> da.Array:
        return self._array("indices")

    @property
    def distances(self) -> da.Array:
        """With a reduction, the secondary distances."""
        return self._array("distances")

    def _lines(self) -> list[str]:
        among = "" if self.self_join else f" among {self.n_corpus:,} points"
        how = text.metric_name(self.metric, self.p) + (f", {self.reduction}" if self.reduction else "")
        return [
            f"The exact {self.k} nearest neighbours of {self.n_queries:,} rows{among} ({how}).",
            f"{text.share(self.tie_share)} of the rows have a tie at place {self.k}, broken by the rule '{self.ties}'.",
        ]
