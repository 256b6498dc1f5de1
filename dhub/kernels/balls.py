"""Exact counts of the witnesses in the union of two closed balls of one radius.

Bounds from all centres to a narrow strip of witnesses are computed once and serve every pair of centres.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import (
    MASK_BITS,
    call,
    count_bits,
    doubles,
    floats,
    ints,
    least_under,
    lowest_bit,
    prefetch,
    shift,
    sum_under,
)
from dhub.kernels.pair import SLACK, TILE_COLS, TILE_ROWS, TINY, first_bits, key_of, round_up

#: `x` and `y` are rows of the left panel. A witness on the surface counts if its index is at most `last`.
BALLS = np.dtype([("x", "i4"), ("y", "i4"), ("outer", "f4"), ("inner", "f4"), ("count", "i8")], align=True)
EDGES = np.dtype([("radius", "f8"), ("last", "i8")], align=True)
_LOOK_AHEAD = 4


@kernel
def set_margins(pairs: np.ndarray, balls: np.ndarray, edges: np.ndarray) -> None:
    """Bounds over `outer` are outside for sure; those under `inner`, after adding the errors, inside."""
    for at in range(len(balls)):
        key = key_of(pairs[0], edges[at].radius)
        balls[at].outer = round_up(key)
        balls[at].inner = min(key, 2.0**126) * (1 - 4 * SLACK) / pairs[0].growth - TINY


@helper
def _inside(pair: Any, centre: int, edge: Any, first: int, start: int, mask: int, picks: Any, out: Any) -> int:
    count = 0
    while mask:
        picks[count], count, mask = start + lowest_bit(mask), count + 1, mask & (mask - 1)
    call(pair.exact, (pair, pair.left, centre, pair.right, picks, count, out))
    for at in range(count):
        if out[at] < edge.radius or (out[at] == edge.radius and first + picks[at] <= edge.last):
            mask |= 1 << (picks[at] - start)
    return mask


@kernel
def count_unions(
    pairs: np.ndarray,
    start: int,
    stop: int,
    first: int,
    balls: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    nearest: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add witnesses [start, stop) of the right panel, whose first row has index `first`, to the counts."""
    pair, strip = pairs[0], floats(np.int64(bounds.ctypes.data))
    out = doubles(np.int64(work.ctypes.data))
    picks, errors = ints(np.int64(work.ctypes.data) + 8 * TILE_COLS), floats(pair.left.error)
    for column in range(start, stop, TILE_COLS):
        width = min(TILE_COLS, pair.right.count - column)
        for row in range(0, pair.left.count, TILE_ROWS):
            call(pair.tile, (pair, row, column, shift(strip, row * TILE_COLS)))
            for i in range(row, min(row + TILE_ROWS, pair.left.count)):
                # Non-negative floats order as their bits do, and an integer minimum vectorises.
                bits, least = ints(np.int64(bounds.ctypes.data) + 4 * i * TILE_COLS), np.int32(2**31 - 1)
                for j in range(width):
                    least = min(least, bits[j])
                nearest[i] = np.int32(max(least, np.int32(0))).view(np.float32)
        for at in range(len(balls)):
            ball, ahead = balls[at], balls[min(at + _LOOK_AHEAD, len(balls) - 1)]
            if nearest[ahead.y] <= ahead.outer:
                for offset in range(0, 4 * TILE_COLS, 64):
                    prefetch(np.int64(bounds.ctypes.data) + 4 * TILE_COLS * ahead.y + offset)
            x, y = np.int64(ball.x), np.int64(ball.y)
            if nearest[x] > ball.outer:
                x = y
            if nearest[y] > ball.outer:
                y = x
            if nearest[x] > ball.outer:
                continue
            for part in range(0, width, MASK_BITS):
                xs, ys = shift(strip, x * TILE_COLS + part), shift(strip, y * TILE_COLS + part)
                maybe = least_under(xs, ys, ball.outer) & first_bits(width - part)
                theirs = shift(floats(pair.right.error), column + part)
                sure = sum_under(xs, theirs, ball.inner - errors[x]) | sum_under(ys, theirs, ball.inner - errors[y])
                if maybe & ~sure:
                    for centre, keys in ((x, xs), (y, ys)):
                        doubtful = least_under(keys, keys, ball.outer) & maybe & ~sure
                        sure |= _inside(pair, centre, edges[at], first, column + part, doubtful, picks, out)
                ball.count += count_bits(maybe & sure)
