"""Fast distances of a stated accuracy, for folds that sum over all pairs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dhub.folds.panel import TILE_VALUES, Meeting
from dhub.folds.slices import check_stop
from dhub.kernels import estimates as kernel
from dhub.kernels.memory import aligned
from dhub.kernels.pair import TILE_COLS
from dhub.metrics.screens import Pairing, choices

#: Rows whose length is a power of two would all compete for the same places in the cache.
_PADDING = 8
#: What a left row needs for its row of distances.
BYTES_PER_ROW = 8 * (TILE_COLS + _PADDING) + 32


def estimates(meeting: Meeting, tolerance: float, own: float | None = None) -> Iterator[tuple[range, np.ndarray]]:
    """A few right rows at a time, and each left row's distances to them, which are proved to lie within `tolerance`.

    The array has further columns that mean nothing, and is used again. `own` stands for a row's distance to itself.
    """
    left, right, metric = meeting.left, meeting.right, meeting.metrics[0]
    # No trial chooses the screen, since its outcome would depend on the panels.
    screen = choices(metric, left.points, tight=True)[0]
    pairing = Pairing([metric], left.points, right.points, meeting.frames[0], screen)
    step = TILE_COLS * max(1, min(TILE_VALUES // len(left.numbers), len(right.numbers) + TILE_COLS) // TILE_COLS)
    distances = aligned((len(left.numbers), step + _PADDING), np.float64)
    buffer = aligned((kernel.BUFFER,), np.float32)
    if own is not None:
        _, rows, places = np.intersect1d(left.numbers, right.numbers, assume_unique=True, return_indices=True)
    for start in range(0, len(right.numbers), step):
        check_stop()
        columns = range(start, min(start + step, len(right.numbers)))
        kernel.estimate(pairing.records, columns.start, columns.stop, tolerance, buffer, distances)
        if own is not None:
            inside = slice(*np.searchsorted(places, [columns.start, columns.stop]))
            distances[rows[inside], places[inside] - start] = own
        yield columns, distances
