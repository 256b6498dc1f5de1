"""How far away the neighbours are."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from dhub.rendering.charts import BLUE, Chart, legend
from dhub.storage.source import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A few stretches of rows are read, so that a notebook shows a large graph at once.
_STRETCHES, _STRETCH_ROWS, _RANKS = 20, 100, 100


def by_place(distances: Source, name: str) -> Chart:
    n, k = distances.shape
    starts, rank_step = range(0, n, max(math.ceil(n / _STRETCHES), _STRETCH_ROWS)), math.ceil(k / _RANKS)

    def draw(axes: Axes) -> None:
        rows = np.vstack([distances.read(at, min(at + _STRETCH_ROWS, n))[:, ::rank_step].copy() for at in starts])
        ranks, (low, median, high) = np.arange(1, k + 1, rank_step), np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
        axes.plot(ranks, median, ".-", color=BLUE, label="median")
        axes.fill_between(ranks, low, high, color=BLUE, alpha=0.2, label="middle 80% of rows")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.set(xlabel="place in the list", ylabel=f"{name} distance")
        legend(axes)

    reading = "A flat curve means that the last neighbour is hardly further than the first, so their order says little."
    if starts.step > _STRETCH_ROWS:
        reading += f" Drawn from {len(starts)} stretches of {_STRETCH_ROWS} rows."
    return Chart("Distance by place", reading, draw)
