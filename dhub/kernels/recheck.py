"""A second look at what an integer screen leaves undecided: far closer bounds on each pair's distance.

Its sums run in the rows' own type and in any order, which makes it several times cheaper than the
canonical distance that it mostly saves.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from dhub.kernels.canonical import PREFETCH_BYTES
from dhub.kernels.compiler import callback, helper
from dhub.kernels.memory import Pointer, Record, doubles, pointer_to, prefetch, shift
from dhub.kernels.pair import BATCH, EXACT_SIGNATURE, TILE_COLS, TINY

FORMS = ("l2", "cosine")
#: Upper bounds stand this far behind the lower ones.
UPPERS = TILE_COLS + BATCH


@cache
def dense(form: str, itemsize: int, above: bool = False) -> int:
    """Gives lower bounds. With `above` it gives upper ones too, for at most a tile's columns."""
    values, zero = (pointer_to(types.float32), np.float32(0)) if itemsize == 4 else (doubles, np.float64(0))
    cosine = form == "cosine"

    @helper(any_order=True)
    def four_sums(x: Any, rows: Pointer, picks: Pointer, last: int, width: int, out: Pointer) -> None:
        a, b = shift(rows, picks[0] * width), shift(rows, picks[min(1, last)] * width)
        c, d = shift(rows, picks[min(2, last)] * width), shift(rows, picks[min(3, last)] * width)
        s = t = u = v = zero
        for at in range(width):
            own = x[at]
            if cosine:
                s, t, u, v = s + own * a[at], t + own * b[at], u + own * c[at], v + own * d[at]
            else:
                e, f, g, h = own - a[at], own - b[at], own - c[at], own - d[at]
                s, t, u, v = s + e * e, t + f * f, u + g * g, v + h * h
        out[0], out[1], out[2], out[3] = s, t, u, v

    def bounds(pair: Record, a: Record, i: int, b: Record, picks: Pointer, count: int, out: Pointer) -> None:
        row = shift(values(a.rows), i * pair.width)
        for at in range(0, count, 4):
            for ahead in range(at + 4 * (at > 0), min(at + 8, count)):
                for offset in range(0, min(pair.width * itemsize, PREFETCH_BYTES) + 1, 64):
                    prefetch(b.rows + picks[ahead] * pair.width * itemsize + offset)
                if cosine:
                    prefetch(b.squares + 8 * picks[ahead])
            four_sums(row, values(b.rows), shift(picks, at), count - at - 1, pair.width, shift(out, at))
        error, underflow = (pair.width + 8) * 2.0**-24 * 1.01, pair.width * TINY
        for at in range(count):
            if cosine:
                norms = math.sqrt(doubles(a.squares)[i] * doubles(b.squares)[picks[at]])
                bound = 1 - (out[at] + underflow) / norms - error
                upper = 1 - (out[at] - underflow) / norms + error
            else:
                bound = math.sqrt(max(out[at] * (1 - error) - underflow, 0.0))
                upper = math.sqrt((out[at] + underflow) * (1 + error))
            if above:
                out[UPPERS + at] = upper if 0 < upper < np.inf else np.inf
            out[at] = bound if 0 < bound < np.inf else 0.0

    return callback(EXACT_SIGNATURE, f"recheck_{form}_{itemsize}", bounds)
