"""Norms and secondary distances side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

from dhub.rendering.charts import BLUE, GREEN, GREY, INK, ORANGE, Chart, bars, legend, name_rows, percent_ticks
from dhub.rendering.formats import share

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIGNIFICANCE, _SHOWN_NORMS, _SHOWN_OTHERS = 0.05, 2, 8
Row = dict[str, Any]


def _against_p(axes: Axes, rows: Sequence[Row], curves: Sequence[tuple[str, str, str, float | None]]) -> None:
    """Each curve is a column, its name, its colour and the p to ring."""
    finite = [row["p"] for row in rows if math.isfinite(row["p"])]
    beyond = max(finite, default=1) * 1.2  # where p = ∞ stands
    for key, name, color, best in curves:
        places, values = [min(row["p"], beyond) for row in rows], [row[key] for row in rows]
        axes.plot(places, values, ".-", color=color, label=name)
        at = [row["p"] for row in rows].index(best)
        axes.plot(places[at], values[at], "o", color=color, markersize=11, markerfacecolor="none")
    if 2 in finite:
        axes.axvline(2, color=GREY, linestyle=":", label="Euclidean")
    if len(finite) < len(rows):
        ticks = finite[:: math.ceil(len(finite) / 6) or 1]
        axes.set_xticks([*ticks, beyond], [*(f"{p:g}" for p in ticks), "∞"])
    axes.margins(y=0.1)
    axes.set_xlabel("p")
    axes.yaxis.set_major_formatter(percent_ticks)
    legend(axes)


def norms(
    rows: Sequence[Row], k: int, p_by_antihubs: float, p_by_hubs: float, p_by_accuracy: float | None
) -> list[Chart]:
    hubness = [
        ("antihub_occurrence", "anti-hubs", GREEN, p_by_antihubs),
        ("hub_occurrence", "hub occurrence", ORANGE, p_by_hubs),
    ]
    reading = (
        f"The share of points in no list, and of list places that hubs take, under each ℓp norm at k = {k}. "
        "Lower is better. The rings mark the minima, which need no labels."
    )
    found = [Chart("Hubness against p", reading, lambda axes: _against_p(axes, rows, hubness))]
    if p_by_accuracy is not None:
        accuracy = [("accuracy", "accuracy", BLUE, p_by_accuracy)]
        reading = (
            "How often a point's neighbours vote for its own label. If the ring is near the minima of hubness, "
            "hubness is a good guide to p on this data. Mind the scale: the axis does not start at 0."
        )
        found.append(Chart("Accuracy against p", reading, lambda axes: _against_p(axes, rows, accuracy)))
    return found


def _accuracies(axes: Axes, rows: Sequence[Row], test: str) -> None:
    base = rows[0]["accuracy"]
    axes.axvline(base, color=GREY, linestyle=":")
    for at, row in enumerate(rows):
        color = INK if row["accuracy"] == base else BLUE if row["accuracy"] > base else ORANGE
        filled = at and row[test] < _SIGNIFICANCE
        axes.plot([base, row["accuracy"]], [at, at], color=color, linewidth=1)
        axes.plot(row["accuracy"], at, "o", color=color, markerfacecolor=color if filled else "white")
        side = -1 if row["accuracy"] < base else 1
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center"}
        axes.annotate(share(row["accuracy"]), (row["accuracy"], at), (7 * side, 0), size=9, **place)
    name_rows(axes, [row["name"] for row in rows])
    axes.margins(x=0.3)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(percent_ticks)
    axes.set_xlabel("accuracy")


def rivals(rows: Sequence[Row], test: str, correction: str) -> list[Chart]:
    """The first row is the base, and `test` names the column of p-values."""
    names, colors = [row["name"] for row in rows], [GREY, *[BLUE] * (len(rows) - 1)]
    reading = f"Shorter bars mean more even lists. The grey bar is {names[0]}, which the others are judged against."
    draw = bars(names, [round(row["robin_hood"], 3) for row in rows], "Robin Hood index", colors)
    found = [Chart("Hubness by distance", reading, draw)]
    if rows[0]["accuracy"] is not None:
        reading = (
            f"Right of the dotted line is more accurate than {names[0]}. A filled dot differs significantly "
            f"(McNemar's test at {_SIGNIFICANCE:.0%}, {correction}); a hollow one may be luck."
        )
        found.append(Chart("Accuracy by distance", reading, lambda axes: _accuracies(axes, rows, test)))
    return found


def remedies(tried: Sequence[Row], recommendation: str | None) -> list[Chart]:
    own, *others = tried

    def merit(row: Row) -> tuple[bool, float, float]:
        return row["name"] != recommendation, -(row["accuracy"] or 0), row["robin_hood"]

    # The curves against p show every norm, so only the best stand beside the secondary distances.
    is_norm = [row["p"] is not None and not row["reduction"] for row in others]
    best_norms = sorted(compress(others, is_norm), key=merit)[:_SHOWN_NORMS]
    rest = [row for row, norm in zip(others, is_norm, strict=True) if not norm]
    shown = sorted(rest, key=merit)[:_SHOWN_OTHERS]
    rows = [own, *best_norms, *(row for row in rest if row in shown)]
    return rivals(rows, "adjusted_p_value", "after Holm's correction")
