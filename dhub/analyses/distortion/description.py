"""The sentences and tables that describe distortion."""

from __future__ import annotations

from collections.abc import Collection, Mapping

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


def _chance(values: Measured, key: str) -> str:
    return _shown((values["chance"] or {}).get(key))


def _with_interval(values: Measured, key: str) -> str:
    interval = values.get(f"{key}_interval")
    return _shown(values[key]) + (" ({} to {})".format(*map(number, interval)) if interval else "")


def headline(values: Measured) -> str:
    local = [key for key in ("trustworthiness", "continuity", "overlap") if values[key] is not None]
    keys = [key for key in ("sigma", *local[:1]) if values[key] is not None] or measured_in(values)[:1]
    figures = ", ".join(f"{MEASURES[key][0]} {'≈' if values['sample'] else '='} {_shown(values[key])}" for key in keys)
    text = f"Distortion of {values['n']:,} points in {values['d']:,} dimensions"
    if values["beats_chance"] is False:
        text = f"The embedding of {values['n']:,} points in {values['d']:,} dimensions does no better than chance"
    return text + (f": {figures}" if figures else "") + (" (estimate)" if values["sample"] else "")


def sampling(values: Measured) -> Paragraph | None:
    if not (sample := values["sample"]):
        return None
    said = f"This is an estimate from {sample:,} of {values['n']:,} rows"
    if values["sigma_interval"]:
        return Paragraph(f"{said}, with 95% intervals.")
    return Paragraph(
        f"{said}. It has no interval, since a few very close pairs may hold most of σ, and there was no room to look "
        "for them. Raise --memory (memory=)."
    )


def kept_neighbors(values: Measured) -> str:
    return (
        f"A point keeps {share(values['overlap'])} of its {values['k']:,} nearest neighbours, "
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
    elif values["trustworthiness"] is None and values["continuity"] is None and not values["sample"]:
        said.append(ASK)
    return said


def findings(values: Measured) -> Nodes:
    return [
        sampling(values),
        *(Paragraph(" ".join(said)) for said in (_geometry(values), _neighborhoods(values)) if said),
    ]


def _table(values: Measured, title: str, keys: Collection[str]) -> Table | None:
    rows = [
        (name, _with_interval(values, key), _chance(values, key), meaning)
        for key, (name, meaning) in MEASURES.items()
        if key in keys and values[key] is not None
    ]
    return Table((title, "measured", "chance", Heading("meaning", words=True)), rows) if rows else None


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
            rows.append([strong(MEASURES[key][0]), *(_with_interval(values, key) for values in each)])
            if each[0]["chance"]:
                rows.append(["  chance", *(_chance(values, key) for values in each)])
    return Table(["measure", *(Heading(quoted(name)) for name in embeddings)], rows)
