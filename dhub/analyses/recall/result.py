"""Another tool's lists against the exact ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from dhub.analyses.hubness import charts as hubness_charts
from dhub.analyses.hubness.measures import MEASURES
from dhub.analyses.hubness.result import Hubness
from dhub.analyses.recall import charts
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Document,
    Extra,
    Heading,
    Headline,
    Nodes,
    Paragraph,
    Section,
    SideBySide,
    Table,
    Text,
    named,
    separated,
    strong,
)
from dhub.rendering.formats import distance_name, share, signed
from dhub.results.base import Reading, Result
from dhub.results.points import ColumnReader, PerPoint, stored_columns
from dhub.storage.results import StoredResult

if TYPE_CHECKING:
    import dask.array as da

_SHOWN = 5
_COMPARED = ("skewness", "antihub_occurrence", "hub_occurrence", "robin_hood")
#: What `--fail-above` takes.
LIMITS = {"miss_rate": FRACTION, "n_lost": UNBOUNDED} | {f"added_{name}": UNBOUNDED for name in _COMPARED}


@dataclass(frozen=True, kw_only=True, repr=False)
class Recall(Result, PerPoint):
    """How much of the exact neighbour lists another tool finds, as `recall` returns it.

    Attributes
    ----------
    recall : float
        The share of list places that hold a row no further than the true k-th neighbour. Ties cost nothing.
    recall_interval : list of float or None
        With a sample, its 95% interval.
    recall_by_row : float
        The share of places that hold a row of the exact list. It is lower only where lists end in a tie.
    n_lost : int
        How many rows exact search returns and the tool never does. With a sample, this is a lower bound.
    hubness, exact_hubness : Hubness
        Of the tool's lists and of the exact ones. With a sample, both are of the sampled lists alone.
    added_hubness : dict
        Each measure of the tool's lists, less that of the exact ones.
    top_lost, top_gained : list of dict
        The lost rows that exact search returns most, and the rows that the tool returns most in excess. Each has
        its `row`, `id`, and the `exact` and the `found` lists that hold it.
    worst_queries : list of dict
        The queries of least `recall`, with their `row` and `id`.
    histogram : dict
        Each number of `right` entries that occurs, and the `lists` that have it.
    lost_by_occurrence : dict
        For the rows in at `least` 1, 2, 4, ... exact lists and fewer than twice that, how many such `rows` there
        are, and how many of them are `lost`.
    empty_share, tie_share : float
        The share of the tool's places that are empty or repeat a row, and of exact lists that end in a tie.
    n_corpus, n_queries, k, self_join, metric, p
        As in `NeighborGraph`.
    sample : int or None
        How many of the queries were checked, if a sample was asked for.

    Examples
    --------
    >>> import dhub
    >>> result = dhub.recall([0, 1, 3, 7], [[1], [0], [1], [1]])
    >>> result.recall, result.lost.compute().tolist()
    (0.75, [2])
    """

    recall: float
    recall_interval: list[float] | None
    recall_by_row: float
    n_lost: int
    hubness: Hubness
    exact_hubness: Hubness
    added_hubness: dict[str, float]
    top_lost: list[dict[str, Any]]
    top_gained: list[dict[str, Any]]
    worst_queries: list[dict[str, Any]]
    histogram: dict[str, list[int]]
    lost_by_occurrence: dict[str, list[int]]
    empty_share: float
    tie_share: float
    n_corpus: int
    n_queries: int
    k: int
    self_join: bool
    metric: str
    p: float | None
    sample: int | None

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        parts = {name: Hubness._build(summary[name], stored.within(name)) for name in ("hubness", "exact_hubness")}
        return super()._build({**summary, **parts}, stored)

    @property
    def point_recall(self) -> da.Array:
        """For each query, the recall of its list, or NaN if a sample left it out. A lazy array."""
        return cast("da.Array", self._array("point_recall"))

    @property
    def lost(self) -> da.Array:
        """The rows that exact search returns and the tool never does, in ascending order. A lazy array."""
        return cast("da.Array", self._array("lost"))

    def _readings(self, name: str) -> list[Reading]:
        if name == "miss_rate":
            interval = [1 - end for end in reversed(self.recall_interval)] if self.recall_interval else None
            return [Reading(name, round(1 - self.recall, 12), interval)]
        return [Reading(name, self.n_lost if name == "n_lost" else self.added_hubness[name.removeprefix("added_")])]

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        counts = {"k_occurrence": "hubness.k_occurrence", "exact_k_occurrence": "exact_hubness.k_occurrence"}
        lost, columns = np.asarray(self._stored.whole("lost")), stored_columns(self._stored, **counts)
        columns["lost"] = lambda start, stop: np.isin(np.arange(start, stop), lost)
        return self.n_corpus, columns | (stored_columns(self._stored, recall="point_recall") if self.self_join else {})

    def _headline(self) -> str:
        if not self.recall_interval:
            return f"Recall@{self.k} is {self.recall:.2%}"
        return (
            "Recall@{} is about {:.2%} ({:.2%} to {:.2%})".format(self.k, self.recall, *self.recall_interval)
            + " (estimate)"
        )

    def _findings(self) -> list[str]:
        lists, returned = self.histogram["lists"], self.n_corpus - self.exact_hubness.n_antihubs
        by_right = dict(zip(self.histogram["right"], lists, strict=True))
        sampled, whose = ("sampled ", " for them") if self.sample else ("", "")
        found = [
            f"{by_right.get(self.k, 0):,} of the {sum(lists):,} {sampled}lists are wholly right, "
            f"and {by_right.get(0, 0):,} wholly wrong.",
            f"Lost: {self.n_lost:,} of the {returned:,} rows that exact search returns{whose} "
            "are in none of the tool's lists.",
        ]
        if self.recall > self.recall_by_row:
            found.append(
                f"Ties: comparing row numbers alone would give {self.recall_by_row:.2%}, since "
                f"{share(self.tie_share)} of the exact lists end in a tie. A row can be lost to its equal."
            )
        if self.empty_share:
            found.append(f"Empty: {share(self.empty_share)} of the places hold no row, or repeat one.")
        return found

    def _charts(self) -> list[Chart]:
        curves = {"exact": self.exact_hubness._occurrences, "found": self.hubness._occurrences}
        return [
            charts.by_list(self.histogram, self.k),
            charts.lost(self.lost_by_occurrence),
            hubness_charts.lorenz(curves),
        ]

    def _losses(self) -> Section:
        worst: list[Text] = [
            [named(query["row"], query["id"]), f" {share(query['recall'])}"] for query in self.worst_queries
        ]
        lost = _counted("lost", self.top_lost, "Exact search returns these, and the tool never does.")
        gained = _counted("returned too often", self.top_gained, "These take the places of the rows that are missed.")
        queries = Extra([Paragraph([strong("The worst queries: "), separated(worst, " · ")])]) if worst else None
        return Section("Where it loses", [Charts(self._charts), SideBySide([lost, gained]), queries])

    def _added_hubness(self) -> Section:
        rows = []
        for key in _COMPARED:
            name, show, meaning = MEASURES[key]
            both = (show(getattr(each, key)) for each in (self.exact_hubness, self.hubness))
            rows.append((name, *both, signed(self.added_hubness[key], show), meaning))
        verdicts: list[Text] = [
            "Hubness is ",
            strong(self.exact_hubness.verdict),
            " in the exact lists, and ",
            strong(self.hubness.verdict),
            " in the tool's.",
        ]
        sampled = " Both are of the sampled lists alone." if self.sample else ""
        headings = "hubness", "exact", "found", "added", Heading("meaning", words=True, in_terminal=False)
        return Section("The hubness that it adds", [Paragraph([*verdicts, sampled]), Table(headings, rows)])

    def _document(self) -> Document:
        meaning = (
            f"That share of the places holds a row that is no further away than the true neighbour at place {self.k}."
        )
        return Document(
            "Neighbour lists against exact search",
            f"{self.n_queries:,} lists among {self.n_corpus:,} rows, {distance_name(self.metric, self.p)}",
            Headline(self._headline(), [Extra([Paragraph(meaning)]), *map(Paragraph, self._findings())]),
            [self._losses(), self._added_hubness()],
        )


def _counted(title: str, rows: list[dict[str, Any]], reading: str) -> Nodes:
    cells = [(named(row["row"], row["id"]), f"{row['exact']:,}", f"{row['found']:,}") for row in rows]
    return (
        [Table((title, "exact lists", "found lists"), cells, _SHOWN), Extra([Paragraph(reading, "muted")])]
        if rows
        else []
    )
