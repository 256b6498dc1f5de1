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
        The criterion of hubness that `best_p` follows without labels.
    best_p : float
        With labels, the most accurate exponent if it beats 2 significantly, and else 2. Without them, the exponent
        of least hubness, which need not give better neighbours.
    chosen_by : {"accuracy", "hubness"}
        Which of the two it is.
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
    chosen_by: str
    p_by_antihubs: float
    p_by_hubs: float
    p_by_accuracy: float | None

    @property
    def on_edge(self) -> bool:
        """Whether `best_p` is the least or the largest p that was tried, so that it is not shown to be a minimum."""
        return len(self.rows) > 1 and self.best_p in (self.rows[0]["p"], self.rows[-1]["p"])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"on_edge": self.on_edge}

    def _headline(self) -> Headline:
        accuracy = {row["p"]: share(row["accuracy"]) for row in self.rows}
        said = [f"Anti-hubs are fewest at p = {self.p_by_antihubs:g}, and hubs take least at p = {self.p_by_hubs:g}."]
        if self.p_by_accuracy is None:
            said.append("Less hubness does not show better neighbours. Give --labels to choose by accuracy.")
        else:
            euclidean = f", against {accuracy[2]} at p = 2" if 2 in accuracy and self.p_by_accuracy != 2 else ""
            said.insert(
                0, f"The most accurate is p = {self.p_by_accuracy:g}: {accuracy[self.p_by_accuracy]}{euclidean}."
            )
        if self.chosen_by == "hubness":
            text = f"The p of least hubness is {self.best_p:g}"
        elif self.best_p == 2:
            return Headline("Keep p = 2: no other norm is significantly more accurate", [Paragraph(" ".join(said))])
        else:
            text = f"The best p is {self.best_p:g}: it is significantly more accurate than p = 2"
        if self.on_edge:
            said.append(f"p = {self.best_p:g} is the edge of the grid, so one beyond it may do better still.")
        return Headline(text, [Paragraph(" ".join(said))])

    def _charts(self) -> list[Chart]:
        return charts.norms(self.rows, self.k, self.p_by_antihubs, self.p_by_hubs, self.p_by_accuracy)

    def _document(self) -> Document:
        return Document(
            "Choosing the ℓp norm",
            f"{len(self.rows)} norms at k = {self.k}",
            self._headline(),
            [Charts(self._charts), rivals.table("p", {f"{row['p']:g}": row for row in self.rows}, f"{self.best_p:g}")],
        )
