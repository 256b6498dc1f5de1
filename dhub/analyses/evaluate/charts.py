"""Scores against relevance judgements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dhub.rendering.charts import BLUE, GREEN, GREY, ORANGE, Chart, bars
from dhub.rendering.formats import point

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scores(means: Mapping[str, float]) -> Chart:
    reading = (
        "Recall is the share of the relevant documents that are found. MRR is 1 over the place of the first one, and "
        "nDCG gives credit for each by its grade and place. All are means over the queries, and 100% is best."
    )
    return Chart("Scores", reading, bars(list(means), [round(100 * each, 1) for each in means.values()], "%"))


def blockers(rows: Sequence[Mapping[str, Any]], hub_threshold: float) -> Chart:
    colors = [ORANGE if row["k_occurrence"] >= hub_threshold else BLUE for row in rows]
    reading = "For how many queries each stands above a relevant document without being relevant. Hubs are orange."
    names = [point(row["row"], row["id"]) for row in rows]
    return Chart(
        "Documents most in the way", reading, bars(names, [row["outranks"] for row in rows], "queries", colors)
    )


def gains(rows: Sequence[Mapping[str, Any]], gain: float, interval: Sequence[float], k: int) -> Chart:
    best: dict[str, float] = {}
    for row in rows[1:]:
        best[row["reduction"]] = max(row["gain"], best.get(row["reduction"], -1))

    def draw(axes: Axes) -> None:
        names = ["the choice, held out", *best]
        values = [100 * value for value in (gain, *best.values())]
        intervals = [[100 * end for end in interval], *([value] * 2 for value in values[1:])]
        colors = [GREEN if interval[0] > 0 else GREY, *[BLUE] * len(best)]
        bars(names, [round(value, 1) for value in values], f"points of ndcg@{k}", colors, intervals)(axes)
        axes.axvline(0, color=GREY, linewidth=1)

    reading = (
        "The top bar is what choosing a remedy gains on queries that had no part in the choice, with its 95% interval. "
        "The blue bars show each remedy at its best setting on all queries, which flatters it."
    )
    return Chart("Gain over plain search", reading, draw)


def changes(differences: Mapping[str, float], intervals: Mapping[str, Sequence[float]]) -> Chart:
    def draw(axes: Axes) -> None:
        ends = [[100 * end for end in intervals[name]] for name in differences]
        colors = [GREEN if low > 0 else ORANGE if high < 0 else GREY for low, high in ends]
        bars(list(differences), [round(100 * each, 1) for each in differences.values()], "points", colors, ends)(axes)
        axes.axvline(0, color=GREY, linewidth=1)

    reading = "The mean change over the same queries, with its 95% interval. A grey change may be chance."
    return Chart("Change in each score", reading, draw)
