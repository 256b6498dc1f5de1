"""What an index loses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from dhub.rendering.charts import BLUE, ORANGE, Chart, name_rows, percent_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 20


def by_list(histogram: Mapping[str, list[int]], k: int) -> Chart:
    def draw(axes: Axes) -> None:
        steps, lists = min(k, _BARS), np.array(histogram["lists"])
        shares = np.bincount(np.array(histogram["right"]) * steps // k, lists, steps + 1) / lists.sum()
        axes.bar(np.arange(steps + 1) / steps, shares, 0.8 / max(steps, 4), color=BLUE)
        axes.set(xlabel="recall of a list", ylabel="share of the lists", xticks=np.linspace(0, 1, 6))
        axes.xaxis.set_major_formatter(percent_ticks)
        axes.yaxis.set_major_formatter(percent_ticks)

    reading = "One heap means that all queries lose a little. A second one on the left means that some fail outright."
    return Chart("Recall list by list", reading, draw)


def lost(lost_by_occurrence: Mapping[str, list[int]]) -> Chart:
    bands = [band for band in zip(*lost_by_occurrence.values(), strict=True) if band[1]]

    def draw(axes: Axes) -> None:
        shares = [lost / rows for _, rows, lost in bands]
        drawn = axes.barh(range(len(bands)), shares, 0.65, color=ORANGE)
        axes.bar_label(drawn, [f"{lost:,} of {rows:,}" for _, rows, lost in bands], padding=4, size=9)
        name_rows(axes, [f"{least:,}–{2 * least - 1:,}" if least > 1 else "1" for least, _, _ in bands])
        axes.set(xlabel="share that is lost", ylabel="exact lists that hold a row", xlim=(0, 1.45 * max(shares) or 1))
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter(percent_ticks)

    reading = (
        "A row in one exact list is lost by a single miss. A lost row that many queries should find is out of the "
        "index's reach."
    )
    return Chart("Which rows are lost", reading, draw)
