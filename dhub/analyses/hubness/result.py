"""Hubness, measured or estimated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dhub.analyses import quoting
from dhub.analyses.hubness import charts, group_charts, hubs
from dhub.analyses.hubness.measures import ALIKE, APPARENT, MEASURES, OF_APPROXIMATE_LISTS, VERDICTS
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Document,
    Extra,
    Heading,
    Headline,
    Node,
    Nodes,
    Paragraph,
    Section,
    Span,
    Table,
    Tiles,
    separated,
)
from dhub.rendering.formats import number
from dhub.results.base import Result
from dhub.results.groups import GroupedLists
from dhub.results.points import ColumnReader, PerPoint, stored_columns
from dhub.results.streams import whole
from dhub.stats import crowding, occurrence

if TYPE_CHECKING:
    import dask.array as da

_GIVEN = "Counted over all of the given neighbour lists."


@dataclass(frozen=True, kw_only=True, repr=False)
class Hubness(Result, PerPoint, GroupedLists):
    """How unevenly the corpus's points turn up in the lists.

    A point's k-occurrence is the number of lists that hold it. docs/definitions.md gives each formula.

    Attributes
    ----------
    n_corpus, n_queries, k : int
        The number of points, of lists, and of places in a list.
    verdict : {"low", "moderate", "strong", "extreme", "undetermined"}
        In a self-join, how far the skewness lies above chance. With queries, the band of `crowding` for the stream
        that they come from, or "undetermined" if they are too few or too alike to tell.
    crowding, crowding_interval
        How many times as often as by chance two lists share a point, and with queries its 95% interval.
    n_repeats : int or None
        With queries, how many repeat an earlier one. They count once in `crowding` and in the verdict.
    query_spread : float or None
        In an audit with queries, the usual distance between two of them over that between two rows of the corpus.
    skewness : float
        How lopsided the k-occurrences are.
    antihub_occurrence : float
        The share of points that are in no list.
    hub_occurrence : float
        The share of list places that hubs take.
    robin_hood : float
        The share of list places to move for an even spread.
    gini, atkinson : float
        Indices of inequality, from 0 (even) to 1.
    groupie_ratio : float
        The share of lists that hold the biggest hub.
    reciprocity : float or None
        In a self-join, the share of neighbours that return the favour.
    bad_hubness : float or None
        With labels, the share of list places held by another class.
    n_hubs, n_antihubs : int
        How many points are hubs, and how many are in no list.
    hub_threshold : float
        The k-occurrence from which a point is a hub.
    chance : dict
        The measures that random lists would give.
    histogram : dict
        Each `k_occurrence` that occurs, and the number of `points` that have it.
    top_hubs : list of dict
        The biggest hubs, each with its `row`, `id` and `k_occurrence`. An audit adds `why` it is one, and the
        figures behind that: `centrality`, `norm`, `copies`, `near_copies` and `spread`. Where there are such, each
        also has its `label`, `group` and `text`.
    most_found : list of dict
        The same for the 20 most listed rows, whether or not they are hubs, and then for any further attractors.
    typical : dict or None
        In an audit, the 10th, 50th and 90th percentile of those figures among typical rows.

    Examples
    --------
    >>> import dhub
    >>> result = dhub.hubness([[1], [0], [1], [1]])
    >>> result.k_occurrence.compute().tolist(), result.top_hubs[0]["row"]
    ([1, 3, 0, 0], 1)
    """

    n_corpus: int
    n_queries: int
    k: int
    verdict: str
    crowding: float | None
    crowding_interval: list[float] | None = None
    n_repeats: int | None = None
    query_spread: float | None = None
    skewness: float
    antihub_occurrence: float
    hub_occurrence: float
    robin_hood: float
    gini: float
    atkinson: float
    groupie_ratio: float
    reciprocity: float | None
    bad_hubness: float | None
    n_hubs: int
    n_antihubs: int
    hub_threshold: float
    chance: dict[str, float]
    histogram: dict[str, list[int]]
    top_hubs: list[dict[str, Any]]
    most_found: list[dict[str, Any]]
    typical: dict[str, list[float] | None] | None = None

    def to_dict(self) -> dict[str, Any]:
        return whole(self._streamed())

    def _streamed(self) -> dict[str, Any]:
        return super().to_dict() | self._group_streams()

    @property
    def k_occurrence(self) -> da.Array:
        """For each point, the number of lists that hold it. A lazy array."""
        return cast("da.Array", self._array("k_occurrence"))

    @property
    def bad_occurrence(self) -> da.Array | None:
        """For each point, the number of lists of another class that hold it. A lazy array, or None without labels."""
        return self._array("bad_occurrence")

    @property
    def centrality(self) -> da.Array | None:
        """In an audit, how many standard deviations nearer than usual each point is to the average query. Lazy."""
        return self._array("centrality")

    @property
    def norm(self) -> da.Array | None:
        """In an audit, each point's Euclidean length. A lazy array."""
        return self._array("norm")

    @property
    def hubs(self) -> da.Array:
        """The hubs' rows, largest k-occurrence first. A lazy array."""
        return cast("da.Array", self._array("hubs"))

    @property
    def antihubs(self) -> da.Array:
        """The rows that are in no list. A lazy array."""
        return cast("da.Array", self._array("antihubs"))

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        columns = stored_columns(self._stored, k_occurrence="k_occurrence")
        counts = columns["k_occurrence"]
        columns["hub"] = lambda start, stop: counts(start, stop) >= self.hub_threshold
        columns |= stored_columns(self._stored, **{name: name for name in ("bad_occurrence", "centrality", "norm")})
        if self.typical:
            attractors = [hub["row"] for hub in self._attractors()]
            columns["attractor"] = lambda start, stop: np.isin(np.arange(start, stop), attractors)
        return self.n_corpus, columns | self._group_column()

    def _attractors(self) -> list[dict[str, Any]]:
        return [hub for hub in self.most_found if "attractor" in hub.get("why", ())]

    def _coverage(self) -> str:
        return super()._coverage() if self._stored.prefix or self._stored.approximation else _GIVEN

    def _document(self) -> Document:
        subject = f"{self.n_queries:,} lists of {self.k} among {self.n_corpus:,} points"
        return Document(
            "Hubness of neighbour lists", subject, self._verdict(), [*self._sections(), self._group_section(self)]
        )

    @property
    def _is_of_stream(self) -> bool:
        return self.n_repeats is not None

    @property
    def _leading(self) -> list[str]:
        """The measures that a user acts on. With few queries, most points are in no list whatever the data."""
        keys = ["crowding"] if self._is_of_stream else ["skewness", "antihub_occurrence"]
        return [key for key in (*keys, "hub_occurrence", "bad_hubness") if getattr(self, key) is not None]

    @property
    def _measures(self) -> Mapping[str, tuple[str, Callable[[float | None], str], str]]:
        return MEASURES | APPARENT if self._stored.approximation else MEASURES

    def _finding(self) -> tuple[str, str]:
        """What follows the verdict in the headline, and the sentences that support it."""
        if not self._is_of_stream:
            return "", VERDICTS[self.verdict]
        repeats = f" {self.n_repeats:,} queries repeat an earlier one, and count once here." if self.n_repeats else ""
        if not self.crowding_interval:
            return ": there are too few queries", f"They do not show how much their lists vary.{repeats}"
        low, high = self.crowding_interval
        said = (
            f"The lists of two queries share a point {self.crowding:.3g} times as often as by chance "
            f"(95% interval: {low:.3g} to {high:.3g}).{repeats}"
        )
        if self.verdict != "undetermined":
            return "", said
        if self.query_spread is not None and self.query_spread < ALIKE:
            return ": the queries are alike", (
                f"{said} But two queries lie only {self.query_spread:.2g} times as far apart as two rows of the "
                "corpus, so they would share their neighbours without any hubs."
            )
        return f": {crowding.band(low)} to {crowding.band(high)}", f"{said} More queries would narrow it."

    def _verdict(self, *more: Node | None, prefix: str = "") -> Headline:
        figures, (reason, finding) = [], self._finding()
        for key in self._leading[:3]:
            name, show, _ = self._measures[key]
            figures.append((show(getattr(self, key)), name, f"chance: {show(self.chance.get(key))}"))
        most, by_chance = self.histogram["k_occurrence"][-1], self.chance["groupie_ratio"] * self.n_queries
        figures.append((f"{most:,}", "lists hold the top point", f"chance: {by_chance:,.0f}"))
        names = separated(map(quoting.with_text, self._attractors()))
        alarm = Paragraph([Span("Attractor: ", "alarm"), names, ". ", hubs.REASONS["attractor"][1]]) if names else None
        effect = Paragraph(OF_APPROXIMATE_LISTS) if self._stored.approximation else None
        nodes = Paragraph(finding), Tiles(figures), effect, alarm, *more
        return Headline(f"{prefix}Hubness is {self.verdict} at k = {self.k}{reason}", nodes, self.verdict)

    @property
    def _occurrences(self) -> charts.Occurrences:
        return charts.Occurrences(self.histogram, self.n_corpus, self.n_queries, self.k, self.hub_threshold)

    def _charts(self) -> list[Chart]:
        return [charts.k_occurrence(self._occurrences), charts.lorenz({"measured": self._occurrences})]

    def _table(self, keys: list[str]) -> Table:
        rows = [
            (name, show(value), show(self.chance.get(key)), meaning)
            for key, (name, show, meaning) in self._measures.items()
            if key in keys and (value := getattr(self, key)) is not None
        ]
        return Table(("measure", "measured", "chance", Heading("meaning", words=True)), rows)

    def _sections(self) -> Nodes:
        rule = "how far the skewness lies above it: under 1 is low, up to 3 moderate, up to 10 strong"
        if self._is_of_stream:
            rule = "crowding: under {:g} is low, under {:g} moderate, under {:g} strong".format(*crowding.BANDS)
        bands = (
            f"Chance is what random lists of {self.k} would give. The verdict goes by {rule}, and more is extreme. "
            "These bands are a convention."
        )
        others = self._table([key for key in MEASURES if key not in self._leading])
        spread = Charts(self._charts), self._table(self._leading), Extra([others, Paragraph(bands, "muted")])
        return Section("How the neighbour lists are spread", spread), self._top_section()

    def _top_section(self) -> Section:
        counted = (
            f"{self.n_hubs:,} of {self.n_corpus:,} points are hubs, each in {self.hub_threshold:g} or more of the "
            f"{self.n_queries:,} lists; {self.n_antihubs:,} are in none of them."
        )
        if not self.n_hubs and self.n_queries < self.n_corpus:
            counted = (
                f"No point is in {self.hub_threshold:g} of these {self.n_queries:,} lists, so none is named a hub."
            )
        if self.n_repeats:
            counted += " These counts include the repeated queries."
        reading = "“Lists” is the number of lists that hold the point."
        if self.bad_hubness is not None:
            reading += " “Of another class” counts the lists whose owner has another label."
        top, title = self.top_hubs or self.most_found, "top hubs" if self.top_hubs else "most found"
        if hubs.quotes_listers(top):
            reading += " Under its text, ← marks a few of the listers that rank it highest."
        return Section(
            "Top hubs" if self.top_hubs else "The most found points",
            [
                Paragraph(counted),
                Extra([Paragraph(reading)]) if self.top_hubs else None,
                hubs.table(title, top, bool(self.typical), not self._is_of_stream) if top else None,
                Extra([hubs.glossary(top), hubs.figures(top, self.typical)]) if self.typical else None,
            ],
        )

    def _top_table(self, title: str) -> Table:
        return hubs.table(title, self.top_hubs[: hubs.SHOWN], bool(self.typical), True, with_listers=False)

    def _group_charts(self) -> list[Chart]:
        shown, hidden = self._shown_groups("mean_k_occurrence", False, group_charts.SHOWN)
        found = group_charts.listed(shown, hidden, self.k * self.n_queries / self.n_corpus)
        return [*found, group_charts.mixing(*shares, self._group_table())] if (shares := self._shares()) else found

    def _group_section(self, owner: GroupedLists) -> Section | None:
        """`owner` is the result that this is, or is a part of. Its table may have further columns."""
        if not self._stored.array("groups.codes"):
            return None
        reading = (
            "“Mean lists” is the average k-occurrence of a group's members, "
            "and “hubs” and “anti-hubs” are shares of them. "
        )
        if self._stored.array("groups.mixing"):
            reading += (
                "“Lists its own” is the share of the places in its lists that its own members take. Its top hubs are "
                "the rows that its own lists hold most often, whichever group they are in."
            )
        else:
            reading += "Its top hubs are its most listed members."
        table = owner._table_of_groups("mean_k_occurrence")
        return Section("Group by group", [Charts(self._group_charts), table, Extra([Paragraph(reading, "muted")])])


@dataclass(frozen=True, kw_only=True, repr=False)
class HubnessEstimate(Result):
    """What a sample of lists tells about the whole self-join. What it cannot tell has no attribute.

    Attributes
    ----------
    estimate : bool
        Always True, which marks an estimate in JSON.
    n_corpus, sample, k : int
        The number of points, of sampled lists, and of places in a list.
    verdict : str
        As in `Hubness`, or "undetermined" if the sample is too small.
    skewness, skewness_interval
        The estimate and its interval, or None when undetermined.
    sample_needed : int or None
        When undetermined, a sample that would do.
    triple_hits : int
        How often three sampled lists met in one point, on which the estimate rests.
    confidence : float
        The level of the intervals.
    chance : dict
        The measures that random lists would give.
    top_hubs : list of dict
        The likely biggest hubs, each with its `row`, `id`, estimated `k_occurrence` and its `interval`.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 50))
    >>> dhub.audit(X, sample=100).hubness.sample
    100
    """

    estimate: bool
    n_corpus: int
    sample: int
    k: int
    verdict: str
    skewness: float | None
    skewness_interval: list[float] | None
    sample_needed: int | None
    triple_hits: int
    confidence: float
    chance: dict[str, float]
    top_hubs: list[dict[str, Any]]

    def _document(self) -> Document:
        return Document("Hubness, estimated", f"{self.n_corpus:,} points", self._verdict(), self._sections())

    def _verdict(self, *more: Node | None, prefix: str = "") -> Headline:
        said = f"An estimate from {self.sample:,} of {self.n_corpus:,} rows, with {self.confidence:.0%} intervals. "
        if self.skewness_interval:
            low, high = map(number, self.skewness_interval)
            chance = number(self.chance["skewness"])
            said += f"Skewness is about {number(self.skewness)} ({low} to {high}); chance gives {chance}."
            figures = [
                (f"≈ {number(self.skewness)}", "skewness", f"chance: {chance}"),
                (f"{low} to {high}", f"{self.confidence:.0%} interval", "of the skewness"),
            ]
        else:
            said += f"A sample of {self.sample_needed:,} rows would do."
            figures = [(f"{self.sample_needed:,}", "rows would do", "as --sample")]
        figures.append((f"{self.sample:,}", "rows sampled", f"of {self.n_corpus:,}"))
        nodes = Paragraph(VERDICTS[self.verdict]), Tiles(figures), Paragraph(said), *more
        ends = [occurrence.verdict(end, self.chance["skewness"]) for end in self.skewness_interval or ()]
        verdict = " to ".join(dict.fromkeys(ends)) or self.verdict
        return Headline(f"{prefix}Hubness is {verdict} at k = {self.k} (estimate)", nodes, self.verdict)

    def _charts(self) -> list[Chart]:
        skewness = charts.estimated_skewness(
            self.skewness, self.skewness_interval, self.chance["skewness"], self.confidence
        )
        return (
            [skewness, charts.estimated_hubs(self.top_hubs[: hubs.SHOWN], self.k, self.confidence)]
            if self.top_hubs
            else [skewness]
        )

    def _top_table(self, title: str) -> Table:
        rows = [
            (hubs.name_and_row(hub), f"{hub['k_occurrence']:,.0f}", "{:,.0f} to {:,.0f}".format(*hub["interval"]))
            for hub in self.top_hubs
        ]
        labels = hubs.classes(self.top_hubs)
        return Table(
            (title, "lists, estimated", "interval", *labels),
            [(*row, *(column[at] for column in labels.values())) for at, row in enumerate(rows)],
            hubs.SHOWN,
            bars=[hub["k_occurrence"] for hub in self.top_hubs],
            notes=hubs.quotes(self.top_hubs, True),
        )

    def _sections(self) -> Nodes:
        lacking = (
            "A sample does not determine anti-hubs, hub occurrence or the indices of inequality, so they are left out."
        )
        listed = "These points are" if self.top_hubs else "No point is"
        return (
            Section("How the neighbour lists are spread", [Charts(self._charts), Extra([Paragraph(lacking, "muted")])]),
            Section(
                "Top hubs",
                [
                    Paragraph(f"{listed} in more of the sampled lists than chance explains."),
                    self._top_table("top hubs") if self.top_hubs else None,
                ],
            ),
        )
