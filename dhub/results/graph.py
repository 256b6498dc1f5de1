"""Neighbour lists."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from dhub.results import text
from dhub.results.base import Result
from dhub.results.sparse import as_csr, shift_for, with_self

if TYPE_CHECKING:
    import dask.array as da
    import numpy as np
    from scipy.sparse import csr_matrix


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
        return cast("da.Array", self._array("indices"))

    @property
    def distances(self) -> da.Array:
        """With a reduction, the secondary distances."""
        return cast("da.Array", self._array("distances"))

    def to_sparse(self, include_self: bool = True) -> csr_matrix:
        """The graph in memory, as scikit-learn's `metric="precomputed"` takes it: each row nearest first.

        With `include_self`, a self-join's rows start with an explicit 0 for the point itself. If the least
        distance is negative (dot, csls, dsl), twice its magnitude is added to every neighbour's distance.
        """
        indices, distances = self._lists()
        distances += shift_for(distances)
        if include_self and self.self_join:
            indices, distances = with_self(indices, distances)
        return as_csr(indices, distances, self.n_corpus)

    def _ids(self) -> np.ndarray | None:
        """The corpus's. An audit keeps them once, for all its parts."""
        return replace(self._stored, prefix="").whole("ids")

    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        indices, distances = self._stored.whole("indices"), self._stored.whole("distances")
        assert indices is not None
        assert distances is not None
        return indices, distances

    def _lines(self) -> list[str]:
        among = "" if self.self_join else f" among {self.n_corpus:,} points"
        how = text.metric_name(self.metric, self.p) + (f", {self.reduction}" if self.reduction else "")
        return [
            f"The exact {self.k} nearest neighbours of {self.n_queries:,} rows{among} ({how}).",
            f"{text.share(self.tie_share)} of the rows have a tie at place {self.k}, broken by the rule '{self.ties}'.",
        ]
