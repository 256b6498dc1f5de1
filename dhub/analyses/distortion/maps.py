"""A 2-D or 3-D embedding, coloured by where it misleads."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dhub.analyses.distortion.measures_in_words import MEASURES, Measured
from dhub.rendering.charts import INK, Chart, plain_ticks
from dhub.stats.maps import views
from dhub.storage.results import StoredResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: From faithful to misleading. It only ever darkens, so it also reads in grey.
_FAULT = ["#c6d8e6", "#f0c05a", "#d55e00", "#4d0a1e"]
#: In the order of preference: the title, and what a dark square means.
_LAYERS = {
    "trustworthiness": (
        "false neighbours",
        "Points in dark squares sit beside strangers, so closeness misleads.",
    ),
    "continuity": ("lost neighbours", "Points in dark squares have their true neighbours elsewhere on the map."),
    "overlap": ("changed neighbours", "Points in dark squares keep few of their nearest neighbours."),
    "sigma": (
        "distorted distances",
        "Points in dark squares have their distances changed most unevenly.",
    ),
}


def _draw(stored: StoredResult, chance: Mapping[str, float], key: str, view: int, axes: Axes) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    frame, cells, marks = (stored.whole(f"map_{name}") for name in ("frame", key, "marks"))
    assert frame is not None
    assert cells is not None
    pair, side, colors = (
        list(views(len(frame))[view]),
        cells.shape[1],
        LinearSegmentedColormap.from_list("fault", _FAULT),
    )
    # From perfect to chance, so that the maps of several embeddings compare.
    worst = chance[key] if key in chance else np.nanmax(cells)
    low, high = (0, worst or 1) if key == "sigma" else (worst if worst < 1 else 0, 1)
    image = axes.imshow(
        cells[view * side :][:side],
        colors if key == "sigma" else colors.reversed(),
        vmin=low,
        vmax=high,
        extent=tuple(frame[pair, :2].ravel()),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    if key == "trustworthiness" and marks is not None:
        across, up = np.clip(marks, frame[:, 0], frame[:, 1])[:, pair].T
        axes.scatter(across, up, 90, facecolors="none", edgecolors=INK, linewidths=0.8, clip_on=False)
    axes.set(xlabel=f"dimension {pair[0] + 1}", ylabel=f"dimension {pair[1] + 1}", xticks=[], yticks=[])
    axes.use_sticky_edges = False
    axes.margins(0.03)
    axes.autoscale()
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.035, 1)), label=MEASURES[key][0])
    bar.outline.set_visible(False)  # type: ignore[operator]
    bar.ax.yaxis.set_major_formatter(plain_ticks)
    bar.ax.locator_params(nbins=5)


def maps(stored: StoredResult, values: Measured) -> list[Chart]:
    """By the most telling measures that each point has. A 3-D embedding is shown from three sides."""
    keys = [key for key in _LAYERS if stored.array(f"map_{key}")]
    found = []
    for key in keys[: 2 if values["d"] == 2 else 1]:
        title, meaning = _LAYERS[key]
        reading = f"{meaning} A square shows its points' mean, from perfect (pale) to chance (darkest)."
        reading += " This is an estimate, which draws only the sampled points." if values["sample"] else ""
        reading += (
            " Rings mark the least trustworthy points."
            if key == "trustworthiness" and bool(values["least_trusted"])
            else ""
        )
        for view, (across, up) in enumerate(views(values["d"])):
            side = f" ({across + 1} and {up + 1})" if values["d"] > 2 else ""
            found.append(
                Chart(f"Map of {title}{side}", reading, partial(_draw, stored, values["chance"] or {}, key, view))
            )
    return found
