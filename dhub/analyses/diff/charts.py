"""The rows that changed between two audits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dhub.rendering.charts import BLUE, GREY, ORANGE, Chart, legend, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def moves(names: Sequence[str], hubs: Sequence[Mapping[str, Any]], threshold: float) -> Chart:
    def draw(axes: Axes) -> None:
        before, after, rows = (
            [hub["before"] or 0 for hub in hubs],
            [hub["after"] or 0 for hub in hubs],
            range(len(hubs)),
        )
        axes.hlines(rows, before, after, GREY)
        axes.plot(before, rows, "o", color=BLUE, fillstyle="none", label="before")
        axes.plot(after, rows, "o", color=ORANGE, label="after")
        axes.axvline(threshold, color=GREY, linestyle=":", label="hub threshold")
        axes.set_xlabel("lists that hold it")
        name_rows(axes, names)
        legend(axes)

    reading = "The rows whose change chance explains least. A row that an audit does not have stands at 0."
    return Chart("Changes beyond chance", reading, draw)
