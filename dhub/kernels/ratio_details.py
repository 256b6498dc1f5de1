"""What the distortion fold keeps on request, from a row of ratios: extremes, stress, powers and a histogram."""

from __future__ import annotations

from typing import Any

from dhub.kernels.compiler import helper
from dhub.kernels.memory import Record, bits_of, doubles, longs
from dhub.kernels.pair import TILE_COLS

#: Pairs kept at each extreme.
EXTREMES = 10
#: A histogram bin is a float64's exponent and this many of its mantissa bits: 3e-5 wide, relatively.
BIN_BITS = 15


@helper
def keep_extreme(entries: Record, score: float, row: float, column: float) -> None:
    """Keep the highest scores, and of equal ones the lowest rows and columns."""
    at = EXTREMES
    while at and (score, -row, -column) > (entries[3 * at - 3], -entries[3 * at - 2], -entries[3 * at - 1]):
        at -= 1
    for slot in range(3 * EXTREMES - 1, 3 * at + 2, -1):
        entries[slot] = entries[slot - 3]
    if at < EXTREMES:
        entries[3 * at], entries[3 * at + 1], entries[3 * at + 2] = score, row, column


@helper(any_order=True)
def add_stress(state: Record, ratios: Any, valid: Any, lengths: Any) -> None:
    """Weight, mean and scatter of ρ / pivot, weighted by dX². The long pairs' mean can be far from the pivot."""
    inverse, weight, total, scatter = 1 / state.pivot, 0.0, 0.0, 0.0
    for j in range(TILE_COLS):
        square = lengths[j] * lengths[j] * valid[j]
        weight, total = weight + square, total + square * ratios[j]
    if not weight:
        return
    mean = total / weight
    for j in range(TILE_COLS):
        deviation = lengths[j] * valid[j] * (ratios[j] - mean) * inverse
        scatter += deviation * deviation
    moments = doubles(state.stress)
    step, share = mean * inverse - moments[1], weight / (moments[0] + weight)
    moments[2] += scatter + step * step * moments[0] * share
    moments[1] += step * share
    moments[0] += weight


@helper
def add_powers(state: Record, of_left: float, of_right: Any, ratios: Any, valid: Any) -> None:
    """Σ w (ρ / largest) ** q, which cannot overflow."""
    for j in range(TILE_COLS):
        if valid[j] and ratios[j] > 0:
            if ratios[j] > state.largest:
                state.power_sum *= (state.largest / ratios[j]) ** state.q
                state.largest = ratios[j]
            state.power_sum += of_left * of_right[j] * (ratios[j] / state.largest) ** state.q


@helper
def add_to_bins(state: Record, ratios: Any, valid: Any) -> None:
    pages, bins = longs(state.pages), longs(state.bins)
    for j in range(TILE_COLS):
        if valid[j]:
            bits = bits_of(ratios[j])
            page = pages[bits >> 52]
            if page < 0:
                # Past the threshold the caller sees `pages_used` and starts again with more.
                page = pages[bits >> 52] = min(state.pages_used, state.page_limit - 1) << BIN_BITS
                state.pages_used += 1
            bins[page + ((bits >> (52 - BIN_BITS)) & ((1 << BIN_BITS) - 1))] += 1
