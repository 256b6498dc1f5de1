"""Tables of hubs, and why each is one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dhub.analyses import quoting
from dhub.analyses.quoting import name_of
from dhub.rendering.document import (
    Extra,
    Glossary,
    Heading,
    Paragraph,
    Span,
    Table,
    Text,
    named,
    separated,
)

Hub = Mapping[str, Any]
SHOWN = 10
_NOTES = {"copies": "copies", "tied_occurrence": "won by a tie", "bad_occurrence": "of another class"}
_FIGURES = {"centrality": "centrality", "norm": "norm", "near_copies": "near-copies", "spread": "spread of listers"}
LISTED_BY = Heading("listed by, among others", words=True, in_terminal=False)

#: A reason's key: its name for people, and what it means.
REASONS = {
    "added": ("added", "The earlier audit did not have this row."),
    "removed": ("removed", "The later audit does not have this row."),
    "attractor": (
        "attractor",
        "It is nearer to the average query than the other rows are, by a gap that their own spread does not explain, "
        "and unrelated points list it. An averaged vector looks like this, and so can an empty document.",
    ),
    "central": ("central", "It is nearer than most rows to the average query, which is the usual cause of hubs."),
    "short": ("short", "Its norm is among the smallest."),
    "long": ("long", "Its norm is among the largest."),
    "copies": ("copies", "Other rows are equal to it."),
    "near_copies": ("near-copies", "More rows than usual are almost equal to it."),
    "ties": ("ties", "It wins a quarter or more of its lists only by the rule for ties."),
    "scattered": ("scattered listers", "The points that list it are further apart than most rows' are."),
    "local": ("local", "The points that list it are close to each other: it is popular within a cluster."),
    "new_listers": ("listed by new rows", "Most of its gain comes from the lists of added rows."),
}


def in_words(reasons: Iterable[str]) -> Text:
    return separated(Span(REASONS[key][0], "alarm") if key == "attractor" else REASONS[key][0] for key in reasons)


def glossary(hubs: Sequence[Hub]) -> Glossary:
    used = {reason for hub in hubs for reason in hub["why"]}
    return Glossary(dict(words for reason, words in REASONS.items() if reason in used))


def listers(hub: Hub, self_join: bool) -> Text:
    return ["← ", separated((name_of(each, self_join) for each in hub["listed_by"]), " ")] if hub["listed_by"] else ""


def quotes(hubs: Sequence[Hub], self_join: bool) -> list[list[Text]]:
    """Each hub's text above those of a few of its listers."""
    return [quoting.notes(hub, hub.get("listed_by", ()), "← ", self_join) for hub in hubs]


def quotes_listers(hubs: Sequence[Hub]) -> bool:
    return any("text" in each for hub in hubs for each in hub["listed_by"])


def classes(hubs: Sequence[Hub]) -> dict[str | Heading, list[Text]]:
    """The columns of labels and groups, where there are any."""
    return {
        Heading(key, words=True): [quoting.class_name(hub.get(key)) for hub in hubs]
        for key in ("label", "group")
        if any(key in hub for hub in hubs)
    }


def name_and_row(hub: Hub) -> Text:
    return [named(hub["row"], hub["id"]), Span("" if hub["id"] is None else f" row {hub['row']}", "aside")]


def table(title: str, hubs: Sequence[Hub], explained: bool, self_join: bool, with_listers: bool = True) -> Table:
    columns: dict[str | Heading, list[Text]] = {title: list(map(name_and_row, hubs))}
    for key, name in {"k_occurrence": "lists", **_NOTES}.items():
        if any(hub.get(key) for hub in hubs):
            columns[name] = [f"{hub[key]:,}" for hub in hubs]
    columns |= classes(hubs)
    if explained:
        columns[Heading("why", words=True)] = [in_words(hub["why"]) for hub in hubs]
    if with_listers and not quotes_listers(hubs):
        columns[LISTED_BY] = [listers(hub, self_join) for hub in hubs]
    notes = quotes(hubs, self_join) if with_listers else [quoting.notes(hub) for hub in hubs]
    rows = list(zip(*columns.values(), strict=True))
    return Table(list(columns), rows, SHOWN, bars=[hub["k_occurrence"] for hub in hubs], notes=notes)


def figures(hubs: Sequence[Hub], typical: Mapping[str, list[float] | None]) -> Extra:
    ranges = {key: deciles for key in _FIGURES if (deciles := typical.get(key))}
    rows: list[list[Text]] = [
        ["typical rows, the middle 80%", *(f"{low:.3g} to {high:.3g}" for low, _, high in ranges.values())]
    ]
    for hub in hubs:
        rows.append([named(hub["row"], hub["id"]), *("–" if hub[key] is None else f"{hub[key]:.3g}" for key in ranges)])
    reading = (
        "Centrality is how many standard deviations nearer than usual a row is to the average query. At a spread of "
        "1, the points that list it are as far apart as any two queries."
    )
    nodes = Table(["point", *(_FIGURES[key] for key in ranges)], rows, chosen=0), Paragraph(reading, "muted")
    return Extra(nodes, "The figures behind “why”")
