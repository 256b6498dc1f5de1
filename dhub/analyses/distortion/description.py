"""The sentences and tables that describe distortion."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from dhub.analyses.distortion.measures_in_words import GLOBAL, LOCAL, MEASURES, Measured, measured_in
from dhub.rendering.document import (
    Extra,
    Heading,
    Nodes,
    Paragraph,
    Table,
    Text,
    named,
    quoted,
    separated,
    strong,
)
from dhub.rendering.formats import number, share

_SHOWN_POINTS = 3
ASK = "To judge neighbourhoods, add --measures all (measures='all')."


def _shown(found: float | list[float] | None) -> str:
    return ", ".join(map(number, found)) if isinstance(found, list) else number(found)


def _estimate(value: float, interval: Sequence[float]) -> str:
    return "{} ({} to {})".format(*map(number, (value, *interval)))


class _Line(NamedTuple):
    name: str
    value: str
    chance: str


def _lines(values: Measured, key: str) -> list[_Line]:
    """A measure's line in a table. With their intervals, the two imbalances take one each."""
    name, value, interval = MEASURES[key][0], values[key], values.get(f"{key}_interval")
    chance = (values["chance"] or {}).get(key)
    if interval and isinstance(value, list):
        names = f"{name} X → Y", f"{name} Y → X"
        return list(map(_Line, names, map(_estimate, value, interval), map(number, values["chance"][key])))
    return [_Line(name, _estimate(value, interval) if interval else _shown(value), _shown(chance))]


def headline(values: Measured) -> str:
    local = [key for key in ("trustworthiness", "continuity", "overlap") if values[key] is not None]
    keys = [key for key in ("sigma", *local[:1]) if values[key] is not None] or measured_in(values)[:1]
    figures = ", ".join(f"{MEASURES[key][0]} {'≈' if values['sample'] else '='} {_shown(values[key])}" for key in keys)
    text = f"Distortion of {values['n']:,} points in {values['d']:,} dimensions"
    if values["beats_chance"] is False:
        verdict = "is not shown to do better" if values["sample"] else "does no better"
        text = f"The embedding of {values['n']:,} points in {values['d']:,} dimensions {verdict} than chance"
    return text + (f": {figures}" if figures else "") + (" (estimate)" if values["sample"] else "")


def sampling(values: Measured) -> Paragraph | None:
    if not (sample := values["sample"]):
        return None
    said = f"This is an estimate from {sample:,} of {values['n']:,} rows"
    if values["sigma_interval"] or values["sigma"] is None:
        return Paragraph(f"{said}, with 95% intervals.")
    return Paragraph(
        f"{said}. σ and the average have no interval, since a few very close pairs may hold most of σ, and there was "
        "no room to look for them. Raise --memory (memory=)."
    )


def kept_neighbors(values: Measured) -> str:
    kept = share(values["overlap"])
    if interval := values["overlap_interval"]:
        kept = "about {} ({} to {})".format(kept, *map(share, interval))
    return (
        f"A point keeps {kept} of its {values['k']:,} nearest neighbours, "
        f"against {share(values['chance']['overlap'])} for shuffled rows."
    )


def _geometry(values: Measured) -> list[str]:
    said, chance = [], values["chance"]
    if values["sigma"] is not None:
        shuffled = f", against {share(chance['sigma'] ** 0.5)} for shuffled rows" if chance else ""
        said.append(
            f"Apart from a common factor, a distance changes by about {share(values['sigma'] ** 0.5)}{shuffled}."
        )
    if values["n_skipped_pairs"]:
        said.append(f"{values['n_skipped_pairs']:,} pairs are equal in the original and left out.")
    if values["n_collapsed_pairs"]:
        said.append(f"{values['n_collapsed_pairs']:,} pairs collapse to one point.")
    return said


def _neighborhoods(values: Measured) -> list[str]:
    said = []
    if values["sigma"] is not None:
        said.append("σ judges global geometry: most pairs lie far apart, so it says little about who is next to whom.")
    if values["overlap"] is not None and values["chance"]:
        said.append(kept_neighbors(values))
    elif values["trustworthiness"] is None and values["continuity"] is None:
        said.append(ASK)
    return said


def findings(values: Measured) -> Nodes:
    return [
        sampling(values),
        *(Paragraph(" ".join(said)) for said in (_geometry(values), _neighborhoods(values)) if said),
    ]


def _table(values: Measured, title: str, keys: Collection[str]) -> Table | None:
    rows = [
        (*line, meaning)
        for key, (_, meaning) in MEASURES.items()
        if key in keys and values[key] is not None
        for line in _lines(values, key)
    ]
    how = "estimated" if values["sample"] else "measured"
    return Table((title, how, "chance", Heading("meaning", words=True)), rows) if rows else None


def tables(values: Measured, leading: Collection[str]) -> Nodes:
    reading = (
        "Chance is what the embedding would get with its rows shuffled. "
        "A ratio is a pair's distance in the embedding over its original distance."
    )
    return [
        _table(values, "global geometry", GLOBAL.keys() & leading),
        _table(values, "neighbourhoods" + (f", k = {values['k']}" if values["k"] else ""), LOCAL.keys() & leading),
        Extra([_table(values, "further measures", MEASURES.keys() - leading)]),
        Extra([Paragraph(reading, "muted")]) if values["chance"] else None,
    ]


def named_points(values: Measured) -> Nodes:
    found: dict[str, list[Text]] = {}
    for title, key in (("Most stretched", "most_stretched"), ("Most shrunk", "most_shrunk")):
        found[title] = [
            [separated(map(named, pair["rows"], pair["ids"]), " and "), f" (×{number(pair['ratio'])})"]
            for pair in values[key] or ()
        ]
    for title, key, measure in (
        ("Worst points by σ", "worst_points", "sigma"),
        ("Least trustworthy points", "least_trusted", "trustworthiness"),
    ):
        found[title] = [[named(each["row"], each["id"]), f" ({number(each[measure])})"] for each in values[key] or ()]
    return [
        Paragraph([strong(f"{title}: "), separated(shown[:_SHOWN_POINTS], "; "), "."])
        for title, shown in found.items()
        if shown
    ]


def tables_of_several(embeddings: Mapping[str, Measured], leading: Collection[str]) -> Nodes:
    further = [key for key in measured_in(next(iter(embeddings.values()))) if key not in leading]
    return _side_by_side(embeddings, leading), Extra([_side_by_side(embeddings, further)]) if further else None


def _side_by_side(embeddings: Mapping[str, Measured], keys: Collection[str]) -> Table:
    each = list(embeddings.values())
    rows: list[list[Text]] = [["dimensions", *(f"{values['d']:,}" for values in each)]]
    for key in MEASURES:
        if key in keys and any(values[key] is not None for values in each):
            for lines in zip(*(_lines(values, key) for values in each), strict=True):
                rows.append([strong(lines[0].name), *(line.value for line in lines)])
                if each[0]["chance"]:
                    rows.append(["  chance", *(line.chance for line in lines)])
    return Table(
        ["estimate" if each[0]["sample"] else "measure", *(Heading(quoted(name)) for name in embeddings)], rows
    )


def leads(first: str, by_name: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Table | None:
    """How far the first embedding is ahead of each other one, on the same sampled rows."""
    rows: list[list[Text]] = [
        [strong(MEASURES[key][0]), *(_estimate(each[key]["mean"], each[key]["interval"]) for each in by_name.values())]
        for key in next(iter(by_name.values()), ())
    ]
    headings = [Heading(["estimated lead of ", quoted(first)]), *(Heading(["over ", quoted(name)]) for name in by_name)]
    return Table(headings, rows) if rows else None
