"""Search judged against relevance judgements."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from dhub.analyses.evaluate import charts
from dhub.analyses.evaluate.paired import array_of, change_in_words, changes_table
from dhub.analyses.fit_remedy.result import Remedy
from dhub.analyses.hubness.result import Hubness
from dhub.analyses.select_p import rivals
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Command,
    Document,
    Extra,
    Headline,
    Node,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    Tiles,
    code,
    named,
    strong,
)
from dhub.rendering.formats import distance_name, number, points, share
from dhub.results.base import Reading, Result
from dhub.results.call import Call
from dhub.results.points import ColumnReader, PerPoint, stored_columns
from dhub.search.reductions.table import REDUCTIONS
from dhub.storage.locations import redact
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd

_SHOWN_BLOCKERS = 10
_MEANINGS = {"recall": "relevant documents found", "mrr": "1 / place of the first", "ndcg": "by grade and place"}
_BLOCKER_COLUMNS = {
    "outranks": "above a relevant one",
    "wrongly_first": "wrongly first",
    "relevant": "rightly listed",
    "k_occurrence": "lists",
}


def _next_command(remedy: Remedy, stored: StoredResult) -> str:
    """What writes the remedy's vectors, or else keeps it. It is fitted again unless the evaluation was kept."""
    call, kept = Call(**stored.manifest["call"]), ["labels", "ids"]
    if stored.owner is None:
        fit = call.applied("fit_remedy", kept, reduction=redact(stored.url).removeprefix(os.getcwd() + os.sep))
    else:
        settings = {name: getattr(remedy, name) for name in ("reduction", "strength", "temperature")}
        settings |= {"p": remedy.p} if remedy.metric == "minkowski" else {"metric": remedy.metric}
        bank = ["reference", "reference_key", "reduction_k"] if REDUCTIONS[remedy.reduction].takes_reference else []
        fit = call.applied("fit_remedy", [*kept, *bank], **settings)
    if (
        isinstance(column := call.arguments.get("documents"), str)
        and column in stored.manifest["inputs"]["X"]["left_out"]
    ):
        fit = replace(fit, arguments=fit.arguments | {"drop": [*fit.arguments.get("drop", ()), column]})
    index = "index.parquet" if StoredIds.of(stored) else "index.npy"
    if remedy.query_columns is not None:
        return f"{fit} --vectors {index}" if fit.is_command else f'result.remedy.write_vectors("{index}")'
    return f"{fit} --out remedy.zarr" if fit.is_command else "dhub.knn(X, queries=queries, reduction=result.remedy)"


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Result, PerPoint):
    """How well a search finds the documents that were judged relevant, as `evaluate` returns it.

    `to_frame` and `write_table` give a row for each query, with its scores.

    Attributes
    ----------
    n_corpus, n_queries : int
        The rows that were searched, and the queries that were scored.
    n_documents : int or None
        With `documents`, how many there are. `hubness` and `blockers` are then about documents.
    n_left_out : int
        The queries that were left out, because they have no relevant document.
    k : int
        The length of the lists, or the first of several.
    metric, p, reduction
        The distance that was scored.
    scores : dict
        `recall@1`, `recall@K`, `mrr@K` and `ndcg@K`, for each cut-off K: means over the scored queries, from 0 to 1.
        With `found`, they are those of its lists.
    exact_scores, differences, intervals : dict or None
        With `found`: the scores of exact search, `scores` less those, and the paired 95% interval of each difference.
    found : dict or None
        Its `name`, what its lists were `paired_by` with the queries, and what their entries were `read_as`.
    hubness : Hubness
        Of the scored queries' lists.
    blockers : list of dict
        The 20 documents that most often stand above a relevant one without being relevant: `row`, `id`, and the
        counts of queries `outranks`, `wrongly_first`, `relevant` and `k_occurrence`.
    rows : list of dict or None
        With `remedies=True`, the rows of `table`.
    gain : float or None
        With `remedies=True`, what choosing a remedy adds to nDCG on queries that had no part in the choice.
    gain_interval : list of float or None
        Its 95% interval.
    recommendation : str or None
        The `name` in `table` of the remedy that is best on all queries, if that interval lies above 0.
    remedy : Remedy or None
        The recommendation, fitted and ready to use.
    evidence, command : str or None
        Why it is recommended or none is, and how to go on with it.

    Examples
    --------
    >>> import dhub
    >>> result = dhub.evaluate([0, 10, 20], [1, 12], [0, 2], k=2)
    >>> result.scores["recall@1"], result.scores["mrr@2"], result.blockers[0]["row"]
    (0.5, 0.75, 1)
    """

    n_corpus: int
    n_queries: int
    n_left_out: int
    k: int
    metric: str
    p: float | None
    reduction: str | None
    scores: dict[str, float]
    hubness: Hubness
    blockers: list[dict[str, Any]]
    n_documents: int | None = None
    exact_scores: dict[str, float] | None = None
    differences: dict[str, float] | None = None
    intervals: dict[str, list[float]] | None = None
    found: dict[str, str] | None = None
    rows: list[dict[str, Any]] | None = None
    gain: float | None = None
    gain_interval: list[float] | None = None
    recommendation: str | None = None
    remedy: Remedy | None = None
    evidence: str | None = None
    command: str | None = None

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        parts: dict[str, Any] = {"hubness": Hubness._build(summary["hubness"], stored.within("hubness"))}
        if "remedy" in summary:
            parts["remedy"] = Remedy._build(summary["remedy"], stored.within("remedy"))
            parts["command"] = _next_command(parts["remedy"], stored)
        return super()._build({**summary, **parts}, stored)

    @property
    def table(self) -> pd.DataFrame | None:
        """With `remedies=True`, plain search and each remedy that was tried, with its scores on all the queries."""
        import pandas as pd

        return None if self.rows is None else pd.DataFrame(self.rows)

    @property
    def query_scores(self) -> dict[str, da.Array]:
        """Each of `scores` for every query, in their order. It is NaN for those left out."""
        return {name: array for name in self.scores if (array := self._array(array_of(name))) is not None}

    def _readings(self, name: str) -> list[Reading]:
        return [Reading(name, self.scores[name])]

    def to_dict(self) -> dict[str, Any]:
        return {"table" if name == "rows" else name: value for name, value in super().to_dict().items()}

    def _point_ids(self) -> StoredIds | None:
        return StoredIds.of(self._stored, "query_ids")

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        arrays = {name: array_of(name) for name in self.scores}
        return self.n_queries + self.n_left_out, stored_columns(self._stored, **arrays)

    def _beside_exact(self, how: Mapping[str, str]) -> Headline:
        ndcg, exact, intervals = f"ndcg@{self.k}", self.exact_scores or {}, self.intervals or {}
        words, tone = change_in_words("It", "exact search", ndcg, self.scores[ndcg] - exact[ndcg], intervals[ndcg])
        joined = (
            f"The lists in {how['name']} were paired with the queries by {how['paired_by']}, and hold {how['read_as']}."
        )
        table = changes_table(("exact", "found"), exact, self.scores, intervals)
        return Headline(
            f"Your search has an {ndcg} of {share(self.scores[ndcg])}. {words}",
            [table, Paragraph(joined), self._left_out()],
            tone,
        )

    def _tiles(self) -> Tiles:
        """The scores of the search that the headline is about."""
        if best := next((row for row in self.rows or () if row["name"] == self.recommendation), None):
            return Tiles([(share(best[name]), name, f"plain: {share(value)}") for name, value in self.scores.items()])
        return Tiles([(share(value), name, _MEANINGS[name.partition("@")[0]]) for name, value in self.scores.items()])

    def _left_out(self) -> Paragraph | None:
        words = f"{self.n_left_out:,} more queries have no relevant document and are left out."
        return Paragraph(words) if self.n_left_out else None

    def _headline(self) -> Headline:
        if self.found:
            return self._beside_exact(self.found)
        ndcg, scores = f"ndcg@{self.k}", ", ".join(f"{name} {share(value)}" for name, value in self.scores.items())
        nodes: list[Node | None] = [
            Paragraph(f"{'Plain search scores' if self.rows else 'The scores are'} {scores}."),
            self._tiles(),
            self._left_out(),
        ]
        if not self.rows:
            if self.blockers and not self.reduction:
                flags: Text = ["add ", code("--remedies"), ", with a query log as ", code("--reference")]
                nodes.append(
                    Paragraph(
                        [strong("Next:"), " to try remedies, ", flags, " if you have one (remedies=True, reference=)."]
                    )
                )
            return Headline(f"{ndcg} is {share(self.scores[ndcg])}", nodes)
        nodes.append(Paragraph([strong(f"Recommended: {self.recommendation or 'no change'}."), f" {self.evidence}"]))
        if self.remedy is None:
            return Headline("No remedy is shown to help", nodes, "undetermined")
        gain = f"{self.remedy.reduction} gains {100 * (self.gain or 0):.1f} points of {ndcg}"
        return Headline(gain, [*nodes, Command(str(self.command))], "low")

    def _charts(self) -> list[Chart]:
        found, shown = [charts.scores(self.scores)], self.blockers[:_SHOWN_BLOCKERS]
        return [*found, charts.blockers(shown, self.hubness.hub_threshold)] if shown else found

    def _blocker_section(self) -> Section:
        title, threshold = "Which documents cost the most relevant results", self.hubness.hub_threshold
        if not self.blockers:
            return Section(title, [Paragraph("No document stands above a relevant one."), Charts(self._charts)])
        reading = (
            "Each of these stands above a relevant document in many lists, without being relevant there. A hub is in "
            f"{number(threshold)} or more of the lists. Read the first few: boilerplate and near-empty texts are "
            "better removed than remedied."
        )
        rows: list[list[Text]] = []
        for row in self.blockers:
            name = named(row["row"], row["id"]), Span(" hub" if row["k_occurrence"] >= threshold else "", "aside")
            rows.append([name, *(f"{row[key]:,}" for key in _BLOCKER_COLUMNS)])
        bars = [row["outranks"] for row in self.blockers]
        table = Table(("most in the way", *_BLOCKER_COLUMNS.values()), rows, _SHOWN_BLOCKERS, bars=bars)
        return Section(title, [Extra([Paragraph(reading)]), table, Charts(self._charts)])

    def _remedy_section(self, tried: list[dict[str, Any]]) -> Section:
        def drawn() -> list[Chart]:
            gains = charts.gains(tried, self.gain or 0, self.gain_interval or (), self.k)
            return [gains, *(self.remedy._charts() if self.remedy else [])]

        names = [row["name"] for row in tried]
        rows = [
            (
                row["name"],
                *(share(row[name]) for name in self.scores),
                points(row["gain"]),
                number(round(row["skewness"], 2)),
            )
            for row in tried
        ]
        chosen = names.index(self.recommendation) if self.recommendation else None
        table = Table(("remedy", *self.scores, "gain", "skewness"), rows, chosen=chosen)
        return Section("Remedies", [Charts(drawn), table, rivals.glossary(row["reduction"] for row in tried)])

    def _document(self) -> Document:
        hubness, distance = self.hubness, distance_name(self.metric, self.p, self.reduction)
        skewness = f"Skewness is {number(hubness.skewness)}, and chance gives {number(hubness.chance['skewness'])}."
        chunks = f" in {self.n_corpus:,} chunks" if self.n_documents else ""
        return Document(
            "Search quality",
            f"{self.n_queries:,} queries against {self.n_documents or self.n_corpus:,} documents{chunks}, {distance}",
            self._headline(),
            [
                self._blocker_section(),
                self._remedy_section(self.rows) if self.rows else None,
                hubness._verdict(Paragraph(skewness)),
                Extra(hubness._sections()),
            ],
        )
