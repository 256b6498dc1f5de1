"""What has changed between two audits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhub.analyses.audit.result import Audit
from dhub.analyses.diff import charts
from dhub.analyses.diff.alarms import LISTS
from dhub.analyses.hubness import charts as hubness_charts
from dhub.analyses.hubness import hubs, measures
from dhub.analyses.hubness.result import Hubness
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Command,
    Document,
    Extra,
    Heading,
    Headline,
    Node,
    Nodes,
    Paragraph,
    Section,
    SideBySide,
    Span,
    Table,
    Text,
    excerpt,
    named,
    separated,
    strong,
)
from dhub.rendering.formats import counted, number, share, signed
from dhub.results.base import Reading, Result
from dhub.results.points import ColumnReader, PerPoint, stored_columns, text_column

#: The changes that show at first, and those that a page holds. The table has all.
_SHOWN, _ON_PAGE = 10, 50
_EXAMPLES = 3
_CHANGES = np.array(["", "new hub", "riser", "gone hub"], object)
#: Key: its name for people, its format and its meaning.
MEASURES: dict[str, tuple[str, Callable[[float | None], str], str]] = {
    "n": ("points", number, "rows in the corpus"),
    **measures.MEASURES,
    "n_hubs": ("hubs", number, "points in at least twice the average number of lists"),
    "n_antihubs": ("points in no list", number, "the anti-hubs, as a count"),
    "accuracy": ("accuracy", share, "labels that a vote of the neighbours gets right"),
    "tie_share": ("ties", share, "lists that end in a tie"),
    "copies": ("copies", number, "rows that repeat an earlier one"),
    "intrinsic_dimension": ("intrinsic dimension", number, "hubness tends to grow with it"),
    "concentration": ("concentration", number, "near 0, all points look equally far away"),
    "sigma": ("σ", number, "distortion of the audit's embedding"),
}
#: Those that a terminal shows.
_LEADING = ("n", "skewness", "crowding", "n_hubs", "accuracy", "copies", "sigma")
_OF_ROWS = dict.fromkeys(("n_added", "n_removed", "n_changed", "n_moved"), UNBOUNDED)
_OF_ROWS |= dict.fromkeys(("list_overlap", "displaced_share"), FRACTION)
LIMITS = dict.fromkeys(["alarms", *LISTS, *MEASURES], UNBOUNDED) | _OF_ROWS | measures.LIMITS | {"tie_share": FRACTION}


def _name(hub: dict[str, Any]) -> Span:
    return named(hub["row_before"] if hub["row"] is None else hub["row"], hub["id"])


def _probability(chance: float) -> str:
    return "< 1e-9" if chance < 1e-9 else f"{chance:.1g}"


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditDiff(Result, PerPoint):
    """What has changed between two audits, as `diff` returns it.

    Attributes
    ----------
    alarms : list of dict or None
        What broke, each with a `text` and its `cause`: "moved", "changed", "missing", "copies", "new_hubs" or
        "risers". None if the audits' rows cannot be compared.
    n_changed, n_moved : int or None
        The ids whose vector changed, and those of them that now have the vector which another id had.
    changed : list of dict or None
        A few of those, each with its `row` and `id`, and its `text` and `text_before` if the audits had `show`.
    list_overlap, displaced_share : float or None
        The mean share of a kept list that is the same as before, and the share that differs although no added or
        removed row accounts for it. With queries, the kept lists are those of the queries that both audits have.
    new_hubs, gone_hubs, risers : list of dict or None
        The rows that became hubs, those that are hubs no more, and the others that are listed more often, where
        chance does not explain it. Each list has up to 200, the least likely first, with `id`, `row`, the counts
        `before` and `after`, `chance` and `why`. None if the audits' rows cannot be compared.
    n_new_hubs, n_gone_hubs, n_risers : int or None
        How many there are of each in all.
    turnover : dict or None
        How many rows crossed the hub threshold, as `new` and `gone`, with those that chance explains.
    significance : float
        The chance up to which a change is listed.
    usual_unrelated : float or None
        What the listed rows' `unrelated` is for the other top hubs: the median share of pairs of a hub's lists that
        have nothing else in common.
    before, after, changes : dict
        The measures of each audit, and after less before.
    joined_by : {"id", "row"} or None
        How the rows were matched.
    n_added, n_removed : int or None
        The rows that only the later, or only the earlier audit has.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 30))
    >>> dhub.diff(dhub.audit(X[:297]), dhub.audit(X)).new_hubs
    []
    """

    alarms: list[dict[str, str]] | None = None
    n_changed: int | None = None
    n_moved: int | None = None
    changed: list[dict[str, Any]] | None = None
    list_overlap: float | None = None
    displaced_share: float | None = None
    new_hubs: list[dict[str, Any]] | None = None
    gone_hubs: list[dict[str, Any]] | None = None
    risers: list[dict[str, Any]] | None = None
    n_new_hubs: int | None = None
    n_gone_hubs: int | None = None
    n_risers: int | None = None
    turnover: dict[str, int] | None = None
    significance: float
    usual_unrelated: float | None = None
    before: dict[str, float | None]
    after: dict[str, float | None]
    changes: dict[str, float]
    joined_by: str | None = None
    n_added: int | None = None
    n_removed: int | None = None

    def _audits(self) -> dict[str, Audit]:
        """Both, without their arrays."""
        manifests = zip(("Before", "After"), self._stored.manifest["summary"]["audits"], strict=True)
        return {name: Audit._build(each["summary"], replace(self._stored, manifest=each)) for name, each in manifests}

    def _readings(self, name: str) -> list[Reading]:
        if name == "alarms":
            causes = "; ".join(alarm["text"] for alarm in self.alarms or ())
            return [
                Reading(f"alarms ({causes})" if causes else name, None if self.alarms is None else len(self.alarms))
            ]
        if name in _OF_ROWS:
            return super()._readings(name)
        if name in LISTS:
            return [Reading(name, getattr(self, f"n_{name}"))]
        return [Reading(f"the change of {name}", self.changes.get(name))]

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        if not (stored := stored_columns(self._stored, before="before", after="after", change="change")):
            return 0, {}
        return int(self.after["n"] or 0), {
            "before": lambda *rows: np.where((counts := stored["before"](*rows)) < 0, np.nan, counts),
            "after": stored["after"],
            "change": lambda *rows: _CHANGES[stored["change"](*rows)],
        } | (stored_columns(self._stored, vector_changed="changed") | text_column(self._stored))

    def _headline(self) -> Headline:
        if self.turnover is None:
            return Headline("The hubs cannot be compared", tone="undetermined")
        hubs = ", ".join(counted(count, name) for key, name in LISTS.items() if (count := getattr(self, f"n_{key}")))
        text = f"Beyond chance: {hubs}" if hubs else "No hub has changed beyond chance"
        if self.alarms:
            text = "Alarm: " + "; ".join(alarm["text"] for alarm in self.alarms)
        elif self.alarms is not None:
            text = f"No alarm. {text}"
        new, gone = self.turnover["new"], self.turnover["gone"]
        turnover = (
            f"In all, {counted(new, 'rows')} became {'a hub' if new == 1 else 'hubs'} and {gone:,} ceased to be. "
            "A change is listed if chance would make one as large, anywhere, "
            f"with a probability of at most {self.significance:g}."
        )
        tone = "strong" if self.alarms or self.n_new_hubs or self.n_risers else "low"
        return Headline(text, [self._rows(), Paragraph(turnover)], tone)

    def _rows(self) -> Paragraph:
        said: list[Text] = [f"Rows are joined by {self.joined_by}: {self.n_added:,} added, {self.n_removed:,} removed"]
        if self.n_changed is None:
            said.append(". These audits do not tell whose vector changed.")
        else:
            examples = separated(named(each["row"], each["id"]) for each in (self.changed or [])[:_EXAMPLES])
            said += [f", {self.n_changed:,} with another vector", [", such as ", examples] if examples else "", "."]
        if self.list_overlap is not None:
            said.append(f" {share(self.list_overlap)} of a kept list is the same as before.")
        return Paragraph(said)

    def _changed_section(self) -> Section | None:
        """The texts tell an edited document from a vector that has slipped under another id."""
        changed, notes = self.changed or [], list[list[Text]]()
        for each in changed:
            texts = {"before: ": each.get("text_before"), "after: ": each.get("text")}
            if len(set(texts.values())) == 1:
                texts = {"before and after: ": each.get("text")}
            notes.append([[when, excerpt(text)] for when, text in texts.items() if text is not None])
        rows = [[named(each["row"], each["id"])] for each in changed]
        table = Table(["with another vector, such as"], rows, notes=notes)
        return Section("Changed vectors", [table]) if any(notes) else None

    def _listed(self) -> list[dict[str, Any]]:
        return [hub for key in LISTS for hub in getattr(self, key) or ()]

    def _change_section(self) -> Section | None:
        nodes, apart = list[Node](), Heading("apart", in_terminal=False)
        self_join = "queries" not in self._stored.summary["audits"][0]["inputs"]
        for key, title in LISTS.items():
            listed = (getattr(self, key) or [])[:_ON_PAGE]
            rows = [
                (
                    _name(hub),
                    number(hub["before"]),
                    number(hub["after"]),
                    _probability(hub["chance"]),
                    share(hub["unrelated"]),
                    hubs.in_words(hub["why"]),
                    *([] if hubs.quotes_listers(listed) else [hubs.listers(hub, self_join)]),
                )
                for hub in listed
            ]
            if rows:
                headings = title, "lists before", "after", "chance", apart, Heading("why", words=True), hubs.LISTED_BY
                nodes.append(Table(headings[: len(rows[0])], rows, _SHOWN, notes=hubs.quotes(listed, self_join)))
            if len(rows) > _SHOWN:
                nodes.append(Paragraph(f"There are {getattr(self, f'n_{key}'):,} {title} in all."))
        reading = "“Apart” is the share of pairs of its lists that have nothing else in common."
        if self.usual_unrelated is not None:
            reading += f" For the other top hubs it is typically {share(self.usual_unrelated)}."
        explained = Extra([Paragraph(reading, "muted"), hubs.glossary(self._listed())])
        return Section("Changes beyond chance", [*nodes, explained]) if nodes else None

    def _charts(self) -> list[Chart]:
        first, second = (audit.hubness for audit in self._audits().values())
        sides, both = [first._charts()[0], second._charts()[0]], []
        if isinstance(first, Hubness) and isinstance(second, Hubness):
            before, after = first._occurrences, second._occurrences
            sides = [hubness_charts.k_occurrence(before, [after]), hubness_charts.k_occurrence(after, [before])]
            if moved := sorted(self._listed(), key=lambda hub: hub["chance"])[:_SHOWN]:
                both.append(charts.moves([_name(hub).text for hub in moved], moved, after.hub_threshold))
            both.append(hubness_charts.lorenz({"before": before, "after": after}))
        titled = zip(("Before", "After"), sides, strict=True)
        return [*(replace(chart, title=f"{name}: {chart.title}") for name, chart in titled), *both]

    def _measure_section(self, audits: dict[str, Audit]) -> Section:
        rows = {
            key: (name, show(self.before[key]), show(self.after[key]), signed(self.changes.get(key), show), meaning)
            for key, (name, show, meaning) in MEASURES.items()
            if self.before[key] is not None or self.after[key] is not None
        }
        titles = [name.lower() + ("" if audit.graph else " (est.)") for name, audit in audits.items()]
        headings: list[str | Heading] = [
            "measure",
            *titles,
            "change",
            Heading("meaning", words=True, in_terminal=False),
        ]
        leading = [rows.pop(key) for key in _LEADING if key in rows]
        tables = Table(headings, leading), Extra([Table(headings, list(rows.values())), _unlike(*audits.values())])
        verdicts = [
            [
                audit.hubness._verdict(
                    Paragraph(audit._named_subject(audit._subject), "muted"),
                    *(audit.remedies._advice()[:1] if audit.remedies else []),
                    prefix=f"{name}: ",
                )
            ]
            for name, audit in audits.items()
        ]
        warnings = [each for name, audit in audits.items() for each in audit._warnings(f"{name}: ")]
        return Section(
            "The measures",
            [Extra([SideBySide(verdicts), *warnings]), *tables, Charts(self._charts)],
        )

    def _method(self) -> Nodes:
        both = [[Paragraph(strong(name)), *audit._method()] for name, audit in self._audits().items()]
        return [Command(str(self._call)), SideBySide(both)]

    def _document(self) -> Document:
        audits = self._audits()
        tops = [
            [audit.hubness._top_table(name.lower()) if audit.hubness.top_hubs else Paragraph(f"{name}: none.")]
            for name, audit in audits.items()
        ]
        return Document(
            "What changed between two audits",
            f"{self.before['n']:,} points before, {self.after['n']:,} after",
            self._headline(),
            [
                self._change_section(),
                self._changed_section(),
                self._measure_section(audits),
                Extra([Section("Top hubs", [SideBySide(tops)])]),
            ],
        )


def _unlike(first: Audit, second: Audit) -> Paragraph | None:
    lists = [audit.graph.n_queries if audit.graph else audit.n for audit in (first, second)]
    if all(0.9 < ratio < 1.1 for ratio in (first.n / second.n, lists[0] / lists[1])):
        return None
    return Paragraph(
        "The audits differ by a tenth or more in the number of points or queries. Most measures depend on these, so "
        "compare each with its own chance value.",
        "notice",
    )
