"""One chart with its caption, the look that all share, and their layout in a figure."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from dhub.extras import require
from dhub.rendering.formats import number, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, GREY, INK = "#0072b2", "#d55e00", "#009e73", "#9aa3ad", "#1f2933"
#: In inches. At this width the text is still legible when a phone shows the chart.
_WIDTH, _HEIGHT = 4.6, 3.2
_LONGEST_NAME = 22


def plain_ticks(value: float, place: float) -> str:
    return number(value)


def percent_ticks(value: float, place: float) -> str:
    return f"{100 * value:.4g}%"


@dataclass(frozen=True)
class Chart:
    title: str
    #: How to read it, in a sentence or two.
    reading: str
    draw: Callable[[Axes], object]


def require_matplotlib(purpose: str) -> ModuleType:
    return require("matplotlib.figure", "report", purpose)


def _as_png(whole: Figure) -> bytes:
    whole.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()


def as_svg(chart: Chart) -> bytes:
    import matplotlib.style

    # The reader's own matplotlibrc must not restyle the page, and a fixed salt makes it reproducible.
    style = {"svg.fonttype": "none", "svg.hashsalt": "dhub"}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # browsers have it
        figure([chart], titled=False).savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def figure(charts: Sequence[Chart], titled: bool = True) -> Figure:
    columns = min(len(charts), 2)
    rows = math.ceil(len(charts) / columns)
    whole = require_matplotlib("A plot").Figure(figsize=(_WIDTH * columns, _HEIGHT * rows), layout="constrained")
    # It shows itself in a notebook without pyplot, whose global state a library should leave alone.
    whole._repr_png_ = partial(_as_png, whole)
    for place, chart in enumerate(charts, 1):
        axes = whole.add_subplot(rows, columns, place)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY)
        chart.draw(axes)
        if titled:
            title = axes.set_title(chart.title, loc="left", pad=24 if axes.get_legend() else 8, size=11, weight="bold")
            title.set(parse_math=False, usetex=False)  # it may hold users' text
    return whole


def legend(axes: Axes, columns: int = 4) -> None:
    """Above the data, so that it covers none."""
    spacing = {"borderaxespad": 0.2, "columnspacing": 1, "handlelength": 1.3, "handletextpad": 0.4}
    box = axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=9, **spacing)
    for label in box.get_texts():
        label.set(parse_math=False, usetex=False)


def shortened(name: str) -> str:
    shown = printable(name)
    return shown if len(shown) <= _LONGEST_NAME else f"{shown[:10]}…{shown[-11:]}"


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label rows 0, 1, ... from the top. The names may be users' text, so a $ must not start a formula."""
    axes.set_yticks(range(len(names)), list(map(shortened, names)), parse_math=False, usetex=False)
    axes.set_ylim(len(names) - 0.4 + max(0, 4 - len(names)) / 2, -0.6 - max(0, 4 - len(names)) / 2)
    axes.tick_params(axis="y", length=0)


def bars(
    names: Sequence[str],
    values: Sequence[float],
    label: str,
    colors: Sequence[str] | str = BLUE,
    intervals: Sequence[Sequence[float]] | None = None,
) -> Callable[[Axes], None]:
    """A bar for each name, with its value written out. An infinite value has only the text."""

    def draw(axes: Axes) -> None:
        lengths = [value if math.isfinite(value) else 0 for value in values]
        axes.barh(range(len(names)), lengths, 0.65, color=colors)
        if intervals:
            lows, lengths = ([ends[side] for ends in intervals] for side in (0, 1))
            axes.hlines(range(len(names)), lows, lengths, INK)
        for row, (end, value) in enumerate(zip(lengths, values, strict=True)):
            axes.annotate(number(value), (max(end, 0), row), (4, 0), textcoords="offset points", va="center", size=9)
        name_rows(axes, names)
        axes.margins(x=0.22)
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter(plain_ticks)
        axes.set_xlabel(label)

    return draw


def message(text: str) -> Callable[[Axes], None]:
    def draw(axes: Axes) -> None:
        axes.set_axis_off()
        axes.text(0.5, 0.5, text, ha="center", va="center")

    return draw
