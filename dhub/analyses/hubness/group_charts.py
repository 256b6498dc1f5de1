"""Hubness group by group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from dhub.rendering.charts import INK, Chart, bars, name_rows, percent_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array

SHOWN = 16


def listed(table: Mapping[str, np.ndarray], hidden: int, average: float) -> list[Chart]:
    if not (kept := table["size"] > 0).any():
        return []
    names = list(map(str, table["group"][kept]))

    def draw(axes: Axes) -> None:
        bars(names, table["mean_k_occurrence"][kept].round(2).tolist(), "lists that hold a member, on average")(axes)
        axes.axvline(average, color=INK, linestyle="--", linewidth=1)
        axes.tick_params(axis="y", labelsize=8)

    reading = "The dashed line is the average of all points. A group to its left is found less than its size deserves."
    return [
        Chart(
            "How often each group is listed",
            reading + (f" {hidden:,} between these are left out." if hidden else ""),
            draw,
        )
    ]


def _largest(names: np.ndarray, among: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Places in `names`, which are some of the sorted `among`."""
    return np.sort(np.argsort(-sizes[np.searchsorted(among, names)], kind="stable")[:SHOWN])


def mixing(shares: csr_array, listers: np.ndarray, listed: np.ndarray, table: Mapping[str, np.ndarray]) -> Chart:
    rows = _largest(listers, table["group"], table.get("queries", table["size"]))
    columns = _largest(listed, table["group"], table["size"])
    # Numbers stand for the columns' names where the rows have the same ones.
    alike = np.array_equal(listers[rows], listed[columns])

    def draw(axes: Axes) -> None:
        cells = axes.pcolormesh(range(len(columns)), range(len(rows)), shares[rows][:, columns].toarray(), cmap="Blues")
        cells.set_clim(0)
        scale = axes.figure.colorbar(cells, ax=axes)
        scale.ax.yaxis.set_major_formatter(percent_ticks)
        scale.solids.set_rasterized(False)  # type: ignore[union-attr]
        name_rows(axes, [f"{name} · {at}" if alike else str(name) for at, name in enumerate(listers[rows], 1)])
        tops = [str(at) if alike else str(name)[:12] for at, name in enumerate(listed[columns], 1)]
        axes.set_xticks(range(len(columns)), tops, rotation=0 if alike else 90, parse_math=False, usetex=False)
        axes.set(xlabel="listed", ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(labelsize=8)

    reading = (
        "Each row shows whose members take the places in one group's lists. A dark diagonal means that groups keep "
        "to themselves, and a dark column that one group crowds everyone's lists."
    )
    if max(shares.shape) > SHOWN:
        reading += f" These are the {SHOWN} largest."
    return Chart("Who lists whom", reading, draw)
