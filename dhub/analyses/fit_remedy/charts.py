"""What a remedy does to each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dhub.rendering.charts import BLUE, Chart, plain_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def per_row(name: str, histogram: Mapping[str, list[float]]) -> Chart:
    def draw(axes: Axes) -> None:
        axes.stairs(histogram["rows"], histogram["edges"], fill=True, color=BLUE)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(plain_ticks)
        axes.set(xlabel=name, ylabel="rows")

    side = "right" if name == "bias" else "left"
    reading = f"Rows on the {side} are close to much of the bank, so the remedy moves them down in every list."
    return Chart(f"The {name} of each row", reading, draw)
