"""What an embedding does to distances and to neighbours."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.analyses.distortion.measures_in_words import MEASURES, Measured, as_one_number, measured_in
from dhub.rendering.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    Chart,
    bars,
    legend,
    message,
    name_rows,
    percent_ticks,
    plain_ticks,
    shortened,
)
from dhub.rendering.formats import point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The least factor that the axis of ratios spans, so that an isometry is a spike and not magnified rounding.
_LEAST_SPAN = 1.05
SHOWN_GROUPS = 16
_RATIO = "distance in the embedding / original distance"
_LINES = [(BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (INK, ":")]


def _titled(title: str, *results: Measured) -> str:
    return title + (", estimated" if results[0]["sample"] else "")


def _ratios(result: Measured, axes: Axes) -> None:
    edges, counts = np.array(result["histogram"]["edges"]), np.array(result["histogram"]["counts"])
    axes.stairs(counts / counts.sum(), edges, fill=True, facecolor=BLUE, edgecolor=BLUE, linewidth=1, label="pairs")
    if result["average"] is not None:
        axes.axvline(result["average"], color=INK, linestyle="--", linewidth=1.3, label="mean")
    span = edges[-1] / edges[0]
    if span > 10:
        from matplotlib.ticker import LogLocator

        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if span < 1000 else (1,), numticks=6))
        axes.xaxis.minorticks_off()
    else:
        axes.locator_params(axis="x", nbins=5)
        if span < _LEAST_SPAN:
            axes.set_xlim(edges[0] / _LEAST_SPAN, edges[-1] * _LEAST_SPAN)
    axes.set(xlabel=_RATIO, ylabel="share of pairs")
    axes.xaxis.set_major_formatter(plain_ticks)
    axes.yaxis.set_major_formatter(percent_ticks)
    legend(axes)


def _measure(key: str, results: dict[str, Measured]) -> Chart:
    name, meaning = MEASURES[key]
    found = [as_one_number(each, key) for each in results.values()]
    values = [math.nan if value is None else value for value, _ in found]
    chances = [np.max((each["chance"] or {}).get(key) or math.nan) for each in results.values()]
    intervals = [interval for _, interval in found if interval]
    reading = f"{name}: {meaning}." + (" The line is the 95% interval." if intervals else "")

    def draw(axes: Axes) -> None:
        bars(list(results), values, name, intervals=intervals)(axes)
        if np.isfinite(chances).any():
            axes.scatter(chances, np.arange(len(chances)) + 0.42, 30, ORANGE, marker="^", label="chance", zorder=3)
            axes.set_xlim(0, axes.get_xlim()[1])
            legend(axes)

    return Chart(_titled(f"Distortion: {name}", *results.values()), reading, draw)


def _overlaps(result: Measured, axes: Axes) -> None:
    sizes = np.arange(1, len(result["q_nx"]) + 1)
    axes.plot(sizes, result["q_nx"], color=BLUE, marker="o" if len(sizes) <= 20 else "", markersize=4, label="Q_NX")
    axes.plot(sizes, sizes / (result["n"] - 1), color=GREY, linestyle="--", label="chance")
    axes.set(xlabel="neighbourhood size", ylabel="neighbours kept", ylim=(0, 1.03))
    axes.locator_params(axis="x", nbins=5, integer=True, min_n_ticks=1)
    axes.yaxis.set_major_formatter(percent_ticks)
    legend(axes)


def _points(title: str, reading: str, points: list[dict[str, Any]] | None, key: str) -> list[Chart]:
    if not (known := [each for each in points or () if each[key] is not None]):
        return []
    names, values = [point(each["row"], each["id"]) for each in known], [each[key] for each in known]
    return [Chart(title, reading, bars(names, values, f"{MEASURES[key][0]} of the point", ORANGE))]


def _geometry(result: Measured) -> list[Chart]:
    reading = (
        "One narrow peak means that all distances change by the same factor, which harms nothing. "
        "Pairs to its left are squeezed together and pairs to its right pulled apart; σ measures the width."
    )
    found = [Chart("Distance ratios", reading, partial(_ratios, result))] if result["histogram"] else []
    reading = "The points whose distances to the others change most unevenly. The overall σ is the average of all."
    return found + _points("Worst points by σ", reading, result["worst_points"], "sigma")


def _neighborhoods(result: Measured) -> list[Chart]:
    reading = "The share of a point's nearest neighbours that are also its nearest in the embedding, for each size."
    found = [Chart(_titled("Neighbours kept", result), reading, partial(_overlaps, result))] if result["q_nx"] else []
    reading = "The points whose neighbours in the embedding were farthest from them before."
    return found + _points("Least trustworthy points", reading, result["least_trusted"], "trustworthiness")


def of_one(result: Measured) -> list[Chart]:
    """In two columns, global geometry stands on the left and neighbourhoods on the right."""
    found = [chart for both in zip_longest(_geometry(result), _neighborhoods(result)) for chart in both if chart]
    if result["sample"] or not found:
        return [*(_measure(key, {"embedding": result}) for key in measured_in(result)), *found]
    return found


def _spreads(results: dict[str, Measured], axes: Axes) -> None:
    for row, result in enumerate(results.values()):
        below = np.cumsum([0, *result["histogram"]["counts"]])
        ends = np.interp(np.array([0.01, 0.25, 0.5, 0.75, 0.99]) * below[-1], below, result["histogram"]["edges"])
        ends /= ends[2]
        axes.hlines([row, row], ends[[0, 1]], ends[[4, 3]], BLUE, linewidths=[1.2, 8])
    axes.axvline(1, color=INK, linestyle="--", linewidth=1)
    name_rows(axes, list(results))
    axes.set_xlim(min(axes.get_xlim()[0], 1 / _LEAST_SPAN), max(axes.get_xlim()[1], _LEAST_SPAN))
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("distance ratio / its median")


def _rescaled_overlaps(results: dict[str, Measured], axes: Axes) -> None:
    for (name, result), (color, style) in zip(results.items(), _LINES, strict=False):
        sizes = np.arange(1, len(result["r_nx"]) + 1)
        marker = "o" if len(sizes) <= 20 else ""
        # The space keeps a name that starts with an underscore in the legend.
        axes.plot(
            sizes,
            result["r_nx"],
            label=f" {shortened(name)}",
            color=color,
            linestyle=style,
            marker=marker,
            markersize=3,
        )
    axes.set(xlabel="neighbourhood size", ylabel="R_NX", ylim=(min(0, axes.get_ylim()[0]), 1.03))
    axes.locator_params(axis="x", nbins=5, integer=True, min_n_ticks=1)
    legend(axes, 4 if max(map(len, results)) <= 8 else 2)


def of_several(results: dict[str, Measured], ranked_by: str | None, local: tuple[str, list[str]] | None) -> list[Chart]:
    """`local` is a measure of neighbourhoods, with the names in its order."""
    found = [_measure(key, results) for key in dict.fromkeys([ranked_by, local and local[0]]) if key]
    if all(each["histogram"] for each in results.values()):
        reading = "The box holds half of the pairs and the line 98%. The narrower, the more faithful the embedding."
        found.append(Chart("Spread of the distance ratios", reading, partial(_spreads, results)))
    if local and all(each["r_nx"] for each in results.values()):
        reading = "The share of neighbours kept, rescaled so that chance is 0 and perfect is 1."
        if len(results) > len(_LINES):
            reading += f" Only the best {len(_LINES)} are drawn."
        best = {name: results[name] for name in local[1]}
        found.append(Chart(_titled("Neighbours kept", *best.values()), reading, partial(_rescaled_overlaps, best)))
    return found or [Chart("Distortion", "Ask for a measure to rank by.", message("No measure to draw."))]


def by_group(table: Mapping[str, np.ndarray], hidden: int, key: str) -> Chart:
    name, meaning = MEASURES[key]

    def draw(axes: Axes) -> None:
        bars(list(map(str, table["group"])), table[key].round(3).tolist(), f"mean {name} of the members")(axes)
        axes.tick_params(axis="y", labelsize=8)

    left_out = f" {hidden:,} groups between these are left out." if hidden else ""
    return Chart("Which groups the embedding serves worst", f"{name}: {meaning}.{left_out}", draw)
