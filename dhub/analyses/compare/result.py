"""Norms and secondary distances side by side."""

from __future__ import annotations

from dataclasses import dataclass

from dhub.analyses.select_p import charts, rivals
from dhub.rendering.document import (
    Charts,
    Document,
    Headline,
    Paragraph,
)
from dhub.rendering.formats import share
from dhub.results.base import Result

_NORMS = {
    "best_lp": "the most accurate norm, chosen with the labels and so flattered",
    "lp_by_antihubs": "the norm with the fewest anti-hubs",
    "lp_by_hubs": "the norm whose hubs take least",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result):
    """Distances side by side, as `compare` returns them.

    Each dict is keyed by the base metric's name, the chosen norms and the reductions.

    Attributes
    ----------
    base : str
        The metric that the others are tested against.
    vote_k : int
        How many neighbours vote.
    accuracy : dict
        The share of points whose neighbours vote for their label.
    p_value : dict
        McNemar's test against the base metric, uncorrected.
    hubness : dict
        The hubness measures at k = `vote_k`.
    p : dict
        The exponents of the norms.

    Examples
    --------
    >>> import dhub
    >>> X, labels = [0, 1, 3, 20, 21, 23], ["a", "a", "a", "b", "b", "b"]
    >>> result = dhub.compare(X, labels, vote_k=1, ps=[1, 2], reductions=["ls"], reduction_k=2)
    >>> result.accuracy[result.base]
    1.0
    """

    base: str
    vote_k: int
    accuracy: dict[str, float]
    p_value: dict[str, float]
    hubness: dict[str, dict[str, float]]
    p: dict[str, float | None]

    def _document(self) -> Document:
        rows = [
            {**self.hubness[name], "name": name, "accuracy": accuracy, "p_value": self.p_value[name]}
            for name, accuracy in self.accuracy.items()
        ]
        titles = [f"{name} (p = {self.p[name]:g})" if self.p.get(name) else name for name in self.accuracy]
        best = max(self.accuracy, key=self.accuracy.__getitem__)
        found = f"It gets {share(self.accuracy[best])} of the labels right"
        if best != self.base:
            found += f", against {share(self.accuracy[self.base])} for {self.base}"
        found += f". The p-values are against {self.base}, and not corrected for trying several."
        return Document(
            "Distances compared",
            f"Leave-one-out accuracy with {self.vote_k} neighbours",
            Headline(f"The most accurate is {best}", [Paragraph(found)]),
            [
                Charts(lambda: charts.rivals(rows, "p_value", "uncorrected")),
                rivals.table("distance", dict(zip(titles, rows, strict=True))),
                rivals.glossary(self.accuracy, _NORMS),
            ],
        )
