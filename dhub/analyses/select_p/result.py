"""Hubness under each ℓp norm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dhub.analyses.select_p import charts, rivals
from dhub.analyses.select_p.rivals import Tabulated
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Document,
    Headline,
    Paragraph,
)
from dhub.rendering.formats import share


@dataclass(frozen=True, kw_only=True, repr=False)
class NormSelection(Tabulated):
    """Hubness under each ℓp norm, as `select_p` returns it.

    Attributes
    ----------
    rows : list of dict
        The rows of `table`, one for each p.
    k : int
        The length of the lists.
    by : {"antihubs", "hubs"}
        The criterion that `best_p` follows.
    best_p : float
        The chosen exponent, which never depends on labels.
    p_by_antihubs, p_by_hubs : float
        The exponent with the fewest anti-hubs, and the one whose hubs take the fewest list places.
    p_by_accuracy : float or None
        With labels, the most accurate exponent.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> result = dhub.select_p(np.random.default_rng(0).normal(size=(100, 20)), ps=[1, 2])
    >>> result.best_p == result.p_by_antihubs
    True
    """

    k: int
    by: str
    best_p: float
    p_by_antihubs: float
    p_by_hubs: float
    p_by_accuracy: float | None

    @property
    def on_edge(self) -> bool:
        """Whether `best_p` is the least or the largest p that was tried, so that it is not shown to be a minimum."""
        return len(self.rows) > 1 and self.best_p in (self.rows[0]["p"], self.rows[-1]["p"])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"on_edge": self.on_edge}

    def _caution(self) -> str:
        said = []
        if self.on_edge:
            said.append(f"p = {self.best_p:g} is the edge of the grid, so it is not shown to be a minimum.")
        if self.p_by_accuracy is None:
            said.append("Less hubness does not prove better neighbours: check with labels or on your own task.")
        elif self.p_by_accuracy != self.best_p:
            accuracy = {row["p"]: share(row["accuracy"]) for row in self.rows}
            said.append(
                f"The choice does not use the labels. Its accuracy is {accuracy[self.best_p]}, against "
                f"{accuracy[self.p_by_accuracy]} at p = {self.p_by_accuracy:g}."
            )
        return " ".join(said)

    def _charts(self) -> list[Chart]:
        return charts.norms(self.rows, self.k, self.p_by_antihubs, self.p_by_hubs, self.p_by_accuracy)

    def _document(self) -> Document:
        accuracy = "" if self.p_by_accuracy is None else f"; the most accurate is {self.p_by_accuracy:g}"
        found = f"Anti-hubs are fewest at {self.p_by_antihubs:g} and hubs take least at {self.p_by_hubs:g}{accuracy}."
        return Document(
            "Choosing the ℓp norm",
            f"{len(self.rows)} norms at k = {self.k}",
            Headline(f"The best p by {self.by} is {self.best_p:g}", [Paragraph(found), Paragraph(self._caution())]),
            [Charts(self._charts), rivals.table("p", {f"{row['p']:g}": row for row in self.rows}, f"{self.best_p:g}")],
        )
