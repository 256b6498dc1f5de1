"""The top-k fold for visitors that each meet only the regions that they probe, and the choice of further probes.

Left rows are the visitors, and right rows the hosts, which lie region by region.
"""

from __future__ import annotations

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import Pointer, Record, call, doubles, floats, ints, prefetch, shift
from dhub.kernels.nearest import ONE_WAY, PLACES, passing, wait_or_decide
from dhub.kernels.pair import TILE_COLS, TILE_ROWS
from dhub.kernels.tiles import BIAS

#: A row's terms are gathered too.
TERMS = BIAS + 1
_LOOK_AHEAD = 4


@kernel
def by_region(probes: np.ndarray, first: int, ends: np.ndarray, latest: np.ndarray, visitors: np.ndarray) -> None:
    """Sort the rows that probe the regions from `first` on by region. A region that a row names twice counts once.

    Without room for `visitors`, `ends` only counts them. It goes in as each region's start.
    """
    latest[:] = -1
    for row in range(len(probes)):
        for region in probes[row]:
            at = region - first
            if 0 <= at < len(ends) and latest[at] != row:
                if len(visitors):
                    visitors[ends[at]] = row
                ends[at], latest[at] = ends[at] + 1, row


@helper
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for at in range(count):
        target[at] = source[at]


@helper
def _gather(pair: Record, left: Record, window: Record, gathered: Record, rows: np.ndarray, count: int) -> None:
    """Copy all that a tile reads of the first `count` of some left rows to a side of their own."""
    source, target, size = pair.left, window.left, 4 * pair.depth
    for at in range(count):
        row, upcoming = np.int64(rows[at]), np.int64(rows[min(at + _LOOK_AHEAD, len(rows) - 1)])
        for line in range(0, size, 64):
            prefetch(source.operand + upcoming * size + line)
        _copy(ints(source.operand + row * size), ints(target.operand + at * size), pair.depth)
        for term in range(TERMS):
            ints(target.terms)[term * target.pitch + at] = ints(source.terms)[term * source.pitch + row]
        if left.statistics.value:
            own, copy, width = left.statistics, gathered.statistics, left.statistics.width
            _copy(shift(doubles(own.exact), row * width), shift(doubles(copy.exact), at * width), width)
            floats(copy.fast)[at] = floats(own.fast)[row]
    target.count = count


@kernel
def visit(
    pairs: np.ndarray,
    states: np.ndarray,
    hosts: np.ndarray,
    edges: np.ndarray,
    visitors: np.ndarray,
    group: int,
    buffer: np.ndarray,
) -> None:
    """For each r, fold the pairs of `visitors[edges[r] : edges[r + 1]]` and the right rows in `hosts[r : r + 2]`.

    `pairs` are the pairing and a copy whose left side has room for a tile's rows. `states` are the top-k states of
    the left rows, of the right ones, and of those in that room. The right operand is packed in groups of `group`.
    """
    pair, window, left, right, gathered = pairs[0], pairs[1], states[0], states[1], states[2]
    places, tile = ints(np.int64(buffer.ctypes.data)), floats(np.int64(buffer.ctypes.data) + 4 * PLACES)
    for region in range(len(edges) - 1):
        start, stop = hosts[region], hosts[region + 1]
        window.right.count = stop
        for first in range(edges[region], edges[region + 1] if start < stop else 0, TILE_ROWS):
            rows, count = visitors[first:], min(TILE_ROWS, edges[region + 1] - first)
            _gather(pair, left, window, gathered, rows, count)
            for column in range(start - start % group, stop, TILE_COLS):
                for at in range(count):
                    floats(gathered.thresholds)[at] = floats(left.thresholds)[rows[at]]
                call(window.tile, (window, np.int64(0), column, tile))
                rescale.index_columns(right.statistics, column, min(TILE_COLS, stop - column))
                rescale.bound_tile(window, gathered.statistics, np.int64(0), right.statistics, column, tile)
                for at in range(passing(window, gathered, right, np.int64(ONE_WAY), np.int64(0), column, tile, places)):
                    i, j = np.int64(rows[places[at] // TILE_COLS]), column + places[at] % TILE_COLS
                    if j >= start:
                        wait_or_decide(pair, pair.left, left, i, pair.right, right, j, tile[places[at]])
                        wait_or_decide(pair, pair.right, right, j, pair.left, left, i, tile[places[at]])


@kernel
def vote(
    nearby: np.ndarray, voters: np.ndarray, probed: np.ndarray, votes: np.ndarray, named: np.ndarray, out: np.ndarray
) -> None:
    """For each row, the regions that the `nearby` of its `voters` name most often, without those already `probed`.

    Ties go to the one named first, and −1 fills the rest. `votes` has a zero for each region and one for −1.
    """
    for row in range(len(voters)):
        for region in probed[row]:
            votes[region] = -1
        votes[-1], count, most = -1, 0, 0
        for voter in voters[row]:
            for region in nearby[voter]:
                if votes[region] >= 0:
                    named[count] = region
                    count += votes[region] == 0
                    votes[region] += 1
                    most = max(most, votes[region])
        taken = 0
        for wanted in range(most, 0, -1):
            for region in named[:count]:
                if votes[region] == wanted and taken < out.shape[1]:
                    out[row, taken], taken = region, taken + 1
        out[row, taken:] = -1
        for region in named[:count]:
            votes[region] = 0
        for region in probed[row]:
            votes[region] = 0
