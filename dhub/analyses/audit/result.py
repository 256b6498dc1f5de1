"""An audit and its remedies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from dhub.analyses import quoting
from dhub.analyses.audit.predictions import Predictions
from dhub.analyses.distortion import description
from dhub.analyses.distortion.result import Distortion
from dhub.analyses.hubness.measures import MEASURES
from dhub.analyses.hubness.result import Hubness, HubnessEstimate
from dhub.analyses.knn.result import NeighborGraph
from dhub.analyses.select_p import charts, rivals
from dhub.analyses.select_p.result import NormSelection
from dhub.analyses.select_p.rivals import Tabulated
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Command,
    Document,
    Extra,
    Headline,
    Nodes,
    Paragraph,
    Section,
    Text,
    code,
    strong,
)
from dhub.rendering.formats import distance_name, number, share
from dhub.results.base import Reading, Result
from dhub.results.call import Call, is_variable
from dhub.results.groups import GroupedLists
from dhub.results.points import ColumnReader, PerPoint, text_column, with_ids
from dhub.results.streams import whole
from dhub.storage.results import StoredResult

_OPTIONAL_PARTS = ("graph", "remedies", "distortion", "embedding_hubness")
#: What `--fail-above` takes beside the parts' measures.
OWN_MEASURES = {"tie_share": FRACTION, "concentration": UNBOUNDED, "intrinsic_dimension": UNBOUNDED}
_PER_ROW = ("labels", "ids", "groups", "query_labels", "query_ids", "query_groups")
_OF_SEARCH = ("queries", "queries_key", "ties", "seed")


def _knn_command(manifest: Mapping[str, Any], arguments: Mapping[str, object]) -> str:
    """It names the same columns as the audit did, which would otherwise become features."""
    audited = Call(**manifest["call"])
    columns = [name for name in _PER_ROW if not is_variable(audited.arguments.get(name))]
    left_out = [name for read in manifest["inputs"].values() for name in read["left_out"]]
    shown = [column for name in ("show", "query_show") if (column := audited.arguments.get(name)) in left_out]
    dropped = [*audited.arguments.get("drop", ()), *shown] or None
    call = audited.applied("knn", [*_OF_SEARCH, *columns], **arguments, drop=dropped)
    return f"{call} --out neighbors.zarr" if call.is_command else str(call)


@dataclass(frozen=True, kw_only=True, repr=False)
class Remedies(Tabulated):
    """The norms and secondary distances that an audit tried, and which of them to use.

    They are the rows of `table`. The first is the audit's own metric, which the others are judged against.

    Attributes
    ----------
    rows : list of dict
        The rows of `table`.
    recommendation : str or None
        A `name` from the table, or None for no change.
    evidence : str
        Why, in words.
    arguments : dict or None
        The keywords of `knn` that apply the recommendation.
    command : str or None
        The same as a command.
    norms : NormSelection or None
        Hubness under each ℓp norm.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(60, 20))
    >>> dhub.audit(X, remedies=True).remedies.table["name"][0]
    'euclidean'
    """

    recommendation: str | None
    evidence: str
    arguments: dict[str, Any] | None
    command: str | None
    norms: NormSelection | None

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        applied = summary["arguments"] and _knn_command(stored.manifest, summary["arguments"])
        norms = summary["norms"] and NormSelection._build(summary["norms"], stored)
        return super()._build({**summary, "command": applied, "norms": norms}, stored)

    @property
    def _headline(self) -> str:
        if self.recommendation and self.rows[0]["accuracy"] is None:
            return f"To try for kNN classification, untested here: {self.recommendation}"
        return f"Recommended: {self.recommendation or 'no change'}"

    def _advice(self) -> Nodes:
        recommended = Paragraph([strong(f"{self._headline}."), f" {self.evidence}"])
        return [recommended, Command(self.command) if self.command else None, *self._how_to_predict()]

    def _how_to_predict(self) -> Nodes:
        if not self.arguments or "queries" not in self._stored.manifest["inputs"]:
            return []
        call = self._call.applied("audit", [*_OF_SEARCH, *_PER_ROW, "show", "query_show"], **self.arguments)
        command = f"{call} --predictions predictions.csv" if call.is_command else f"{call}.predictions"
        return [Paragraph("That gives the lists, and this the queries' labels:"), Command(command)]

    def _charts(self) -> list[Chart]:
        return [*charts.remedies(self.rows, self.recommendation), *(self.norms._charts() if self.norms else [])]

    def _section(self) -> Section:
        rows = {row["name"]: row for row in self.rows}
        reading = (
            f"The first charts show the best ℓp norms (p=…) and the best other distances beside {next(iter(rows))}."
        )
        glossary = rivals.glossary(row["reduction"] for row in self.rows)
        return Section(
            "Remedies",
            [
                Extra([Paragraph(reading)]),
                Charts(self._charts),
                rivals.table("remedy", rows, self.recommendation),
                glossary,
            ],
        )

    def _document(self) -> Document:
        headline = Headline(self._headline, [Paragraph(self.evidence), *self._advice()[1:]])
        return Document(
            "Remedies", f"{len(self.rows) - 1} distances against {self.rows[0]['name']}", headline, [self._section()]
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Result, PerPoint, GroupedLists, Predictions):
    """What `audit` found. Print it for a summary in words.

    Attributes
    ----------
    n, d, k : int
        The number of points, of features, and of places in a list.
    metric, p, reduction
        The distance.
    hubness : Hubness or HubnessEstimate
        The measures and the hubs; an estimate if the audit took a sample.
    tie_share : float
        The share of lists whose k-th distance equals the next one.
    copies : dict or None
        The `rows` that repeat an earlier one, their `groups`, the `largest_group` and its first row. None for a sample.
    accuracy : float or None
        With labels, the accuracy of a vote among 5 neighbours.
    accuracy_interval : list of float or None
        For a sample, the 95% interval of that estimate.
    balanced_accuracy : float or None
        The mean of the classes' accuracies, in which a small class counts as much as a large one.
    n_disagreeing : int or None
        How many labelled rows, or queries, have neighbours that vote for another label.
    most_disputed : list of dict or None
        The 20 of those with the most votes against them: `row`, `id`, `label`, `predicted`, `vote_share` and `text`.
    concentration : float or None
        The distances' standard deviation over their mean. Near 0, all points look equally far.
    intrinsic_dimension : float or None
        How many dimensions the data has locally. Hubness tends to grow with it.
    graph : NeighborGraph or None
        The lists. None for a sample.
    remedies : Remedies or None
        With `remedies=True`, what was tried and what is recommended.
    distortion, embedding_hubness
        With an embedding, its `Distortion` and its own `Hubness`.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> result = dhub.audit(np.random.default_rng(0).normal(size=(200, 50)))
    >>> result.n, result.graph.indices.shape
    (200, (200, 10))
    """

    n: int
    d: int
    k: int
    metric: str
    p: float | None
    reduction: str | None
    hubness: Hubness | HubnessEstimate
    tie_share: float
    copies: dict[str, Any] | None
    accuracy: float | None
    balanced_accuracy: float | None = None
    n_disagreeing: int | None = None
    most_disputed: list[dict[str, Any]] | None = None
    concentration: float | None
    intrinsic_dimension: float | None
    accuracy_interval: list[float] | None = None
    graph: NeighborGraph | None = None
    remedies: Remedies | None = None
    distortion: Distortion | None = None
    embedding_hubness: Hubness | HubnessEstimate | None = None

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        hubness = HubnessEstimate if summary["hubness"].get("estimate") else Hubness
        kinds = zip(
            ("hubness", *_OPTIONAL_PARTS),
            (hubness, NeighborGraph, Remedies, Distortion, hubness),
            strict=True,
        )
        parts = {name: kind._build(summary[name], stored.within(name)) for name, kind in kinds if name in summary}
        return super()._build({**summary, **parts}, stored)

    def to_dict(self) -> dict[str, Any]:
        return whole(self._streamed())

    def _streamed(self) -> dict[str, Any]:
        # The groups stand once, at the top, where the table has the distortion's columns too.
        found = Result.to_dict(replace(self, hubness=cast(Hubness, Result.to_dict(self.hubness))))
        found = {key: value for key, value in found.items() if value is not None or key not in _OPTIONAL_PARTS}
        return found | self._group_streams() | self._class_streams()

    def _group_stores(self) -> list[StoredResult]:
        return [self._stored.within(f"{part}.groups") for part in ("hubness", "distortion")]

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        parts = [part for part in (self.hubness, self.distortion) if isinstance(part, PerPoint)]
        columns = {name: column for part in parts for name, column in part._point_columns()[1].items()}
        if self._is_self_join:
            columns |= self._nearest_columns()
        if firsts := self._stored.array("copy_of"):
            columns |= with_ids(self._stored, "copy_of", lambda *rows: firsts.read(*rows).astype(np.int64))
        if self._is_self_join:
            columns |= self._vote_columns()
        return self.n, columns and columns | text_column(self._stored)

    def _readings(self, name: str) -> list[Reading]:
        if name in OWN_MEASURES:
            return super()._readings(name)
        measure = name.removeprefix("embedding_")
        part = self.embedding_hubness if measure != name else self.hubness if name in MEASURES else self.distortion
        assert part
        return [reading._replace(title=name) for reading in part._readings(measure)]

    def _next_step(self) -> Nodes:
        step: Text
        if self.remedies:
            return self.remedies._advice()
        if self.hubness.verdict == "undetermined" and not self.graph:
            step = ["run again with a larger ", code("--sample"), ", or without one."]
        elif self.hubness.verdict == "low" or self.reduction:
            return []
        elif self.graph and not self.graph.self_join:
            step = ["to learn whether this harms your search, and to try remedies, run ", code("dhub evaluate"), "."]
        else:
            exact = "" if self.graph else " and take no sample"
            exact += " to an exact audit of a random part of the rows" if self._stored.approximation else ""
            flags = "--remedies" if self.accuracy is not None else "--labels and --remedies"
            step = [
                ["to learn whether another distance gives better votes, add ", code(flags), f"{exact}. "],
                ["To see what a search will find, give its ", code("--queries"), "."],
            ]
        return [Paragraph([strong("Next: "), step])]

    def _explanations(self) -> Section:
        said, further = dict[str, Text](), dict[str, Text]()
        rule = self._stored.manifest["parameters"]["ties"]
        if (copies := self.copies) and copies["rows"]:
            first_copy = {key.removeprefix("largest_group_"): value for key, value in copies.items()}
            said[f"Copies: {copies['rows']:,} rows"] = [
                f" repeat an earlier one. The largest of {copies['groups']:,} groups has {copies['largest_group']:,} ",
                ["rows, all equal to ", quoting.with_text(first_copy), "."],
            ]
        elif copies:
            further["Copies: none."] = ""
        if self.tie_share:
            check = " It favours early rows, which can make hubs." if rule in ("nearest", "index") else ""
            said[f"Ties: {share(self.tie_share)}"] = (
                f" of the lists end in a tie, which the rule '{rule}' decides.{check}"
            )
        else:
            further["Ties: none."] = ""
        if self.intrinsic_dimension is not None:
            further[f"Intrinsic dimension: about {self.intrinsic_dimension:.1f}."] = " Hubness tends to grow with it."
        if self.concentration is not None:
            further[f"Concentration: {self.concentration:.3g}"] = (
                " (sd / mean of distances). Near 0, all points look equally far away."
            )
        first, rest = ([Paragraph([strong(lead), text]) for lead, text in each.items()] for each in (said, further))
        return Section("What may explain hubs", [*first, Extra(rest)])

    def _embedding_section(self) -> Section | None:
        if not (self.distortion and (own := self.embedding_hubness)):
            return None
        skewness = f" (skewness {number(own.skewness)}, against {number(self.hubness.skewness)} in the original)."
        values = self.distortion._values
        findings = [Paragraph(f"{description.headline(values)}."), *description.findings(values)]
        hubness = Paragraph(["In the embedding, hubness is ", strong(own.verdict), skewness])
        return Section("The embedding", [*findings, hubness, *self.distortion._details()])

    @property
    def _subject(self) -> str:
        queries = f", {self.graph.n_queries:,} queries" if self.graph and not self.graph.self_join else ""
        return f"{self.n:,} points, {self.d:,} features, {distance_name(self.metric, self.p, self.reduction)}{queries}"

    def _document(self) -> Document:
        groups = self.hubness._group_section(self) if isinstance(self.hubness, Hubness) else None
        embedding = self._embedding_section()
        return Document(
            "Hubness audit",
            self._subject,
            self.hubness._verdict(*self._next_step()),
            [
                *self.hubness._sections(),
                groups,
                quoting.appendix(self._stored, groups),
                self._explanations(),
                self._label_section(),
                self.remedies._section() if self.remedies else None,
                embedding,
                quoting.appendix(self._stored, embedding),
            ],
        )
