"""How unevenly points turn up in neighbour lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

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
    percent_ticks,
    plain_ticks,
)
from dhub.rendering.formats import point
from dhub.stats import occurrence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More marks than this cannot be told apart, and would make the report grow with n.
_MARKS = 250
_LONGEST_LINEAR_AXIS, _FLOOR = 120, 0.5


@dataclass(frozen=True)
class Occurrences:
    """What these charts show of some lists."""

    histogram: Mapping[str, list[int]]
    n_corpus: int
    n_queries: int
    k: int
    hub_threshold: float


def _histogram(counted: Occurrences) -> tuple[np.ndarray, np.ndarray]:
    return np.array(counted.histogram["k_occurrence"]), np.array(counted.histogram["points"])


def _chance(counted: Occurrences) -> tuple[np.ndarray, np.ndarray]:
    return occurrence.chance_histogram(counted.n_corpus, counted.n_queries, counted.k)


def _thinned(values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of values that fall on the same spot of the axis, the one with the most points."""
    if len(values) <= _MARKS:
        return values, points
    places = np.log1p(values) - np.log1p(values[0])
    spots = np.round(places / places[-1] * _MARKS)
    order = np.lexsort((-points, spots))
    kept = order[np.unique(spots[order], return_index=True)[1]]
    return values[kept], points[kept]


def k_occurrence(counted: Occurrences, beside: Sequence[Occurrences] = ()) -> Chart:
    """The axes also cover the lists `beside` it, so that their charts compare."""
    histograms = [_histogram(each) for each in (counted, *beside)]
    chance_values, chance_points = _thinned(*_chance(counted))
    right = max(chance_values[chance_points >= min(_FLOOR, chance_points.max())][-1], *(h[0][-1] for h in histograms))
    wide = bool(right > _LONGEST_LINEAR_AXIS)
    top = max(chance_points.max(), *(h[1].max() for h in histograms))

    def draw(axes: Axes) -> None:
        values, points = _thinned(*histograms[0])
        is_hub = values >= counted.hub_threshold
        groups = (("anti-hubs", GREEN, values == 0), ("others", BLUE, (values > 0) & ~is_hub), ("hubs", ORANGE, is_hub))
        for name, color, chosen in groups:
            if chosen.any():
                edges = (values[chosen, None] + [-0.3, 0.3]).ravel()
                heights = np.insert(points[chosen].astype(float), range(1, chosen.sum()), np.nan)
                # The outline keeps a bar visible far out on the log axis, where it has next to no width.
                look: dict[str, Any] = {"facecolor": color, "edgecolor": color, "linewidth": 0.9, "label": name}
                axes.stairs(heights, edges, baseline=_FLOOR, fill=True, **look)
        axes.plot(chance_values, chance_points, "--", color=INK, linewidth=1.3, label="chance")
        axes.set_yscale("log")
        if wide:
            axes.set_xscale("symlog", linthresh=10, linscale=0.8)
            axes.set_xticks([0, *10 ** np.arange(1, np.log10(right), 2 if right > 1e5 else 1)])
        else:
            axes.locator_params(axis="x", integer=True)
        axes.set(
            xlim=(-1, right * (1.5 if wide else 1.03) + 1),
            ylim=(_FLOOR, max(top * 1.5, 11)),
            ylabel="points (log scale)",
        )
        axes.set_xlabel("lists that hold a point" + (" (log scale above 10)" if wide else ""))
        axes.xaxis.set_major_formatter(plain_ticks)
        axes.yaxis.set_major_formatter(plain_ticks)
        axes.yaxis.minorticks_off()
        legend(axes)

    reading = (
        "Each bar counts the points that are in so many neighbour lists. Without hubness the bars follow the dashed "
        "line. Hubs make the tail on the right; those at 0 are in none of these lists."
    )
    return Chart("k-occurrence against chance", reading, draw)


def _curve(histogram: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    points, places = occurrence.lorenz(*histogram)
    # Thinning along both axes keeps the steep end, where the hubs are.
    kept = np.unique(np.searchsorted(points + places, np.linspace(0, 2, _MARKS)).clip(max=len(points) - 1))
    return points[kept], places[kept]


def lorenz(curves: Mapping[str, Occurrences]) -> Chart:
    """One or two curves by their names in the legend. Chance is drawn where it is the same for all."""

    def draw(axes: Axes) -> None:
        for (name, counted), color in zip(curves.items(), (BLUE, ORANGE), strict=False):
            axes.plot(*_curve(_histogram(counted)), color=color, linewidth=2, label=name, clip_on=False)
        if len({(each.n_corpus, each.n_queries, each.k) for each in curves.values()}) == 1:
            axes.plot(*_curve(_chance(counted)), "--", color=INK, linewidth=1.3, label="chance")
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, label="all equal")
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="points, least found first", ylabel="their share of list places")
        axes.xaxis.set_major_formatter(percent_ticks)
        axes.yaxis.set_major_formatter(percent_ticks)
        legend(axes)

    reading = "The deeper the curve sags, the more of the list places go to a few points."
    if len(curves) == 1:
        (only,) = curves.values()
        held, by_chance = (1 - np.interp(0.9, *occurrence.lorenz(*h)) for h in (_histogram(only), _chance(only)))
        reading += f" Here the most found tenth of the points takes {held:.0%}; chance would give it {by_chance:.0%}."
    return Chart("Lorenz curve", reading, draw)


def estimated_skewness(
    skewness: float | None, interval: Sequence[float] | None, chance: float, confidence: float
) -> Chart:
    draw = message("Undetermined.")
    if skewness is not None and interval:
        draw = bars(["estimate", "chance"], [skewness, chance], "skewness", [BLUE, GREY], [interval, [chance, chance]])
    reading = f"The further the bar passes chance, the more hubness. The line is the {confidence:.0%} interval."
    return Chart("Skewness, estimated", reading, draw)


def estimated_hubs(hubs: Sequence[Mapping[str, Any]], k: int, confidence: float) -> Chart:
    names, counts = [point(hub["row"], hub["id"]) for hub in hubs], [round(hub["k_occurrence"]) for hub in hubs]
    draw = bars(names, counts, "lists that hold it", ORANGE, [hub["interval"] for hub in hubs])
    reading = f"The average point is in {k} lists. The line is the {confidence:.0%} interval."
    return Chart("Top hubs, estimated", reading, draw)
