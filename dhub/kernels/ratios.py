"""The distortion fold: moments, extremes and a histogram of ρ = dY / dX over tiles of two spaces.

A fast distance is used only where its bound is within TOLERANCE, and never for a candidate extreme.
Moments are of z = ρ / pivot − 1, so that a near-isometry keeps its digits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import (
    MASK_BITS,
    bits_of,
    call,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    outside,
    shift,
)
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS, first_bits, take_roots, unit_of

TOLERANCE = 1e-4
#: Pairs kept at each extreme.
EXTREMES = 10
#: A histogram bin is a float64's exponent and this many of its mantissa bits: 3e-5 wide, relatively.
BIN_BITS = 15
#: Columns of `row_sums`, and lines of each tile of `column_sums`, where only a sample fills the last two.
WEIGHT, FIRST, SECOND, PAIRS, PLAIN_FIRST = range(5)

#: One embedding's running state. A part whose address or power is 0 is not wanted.
#: `extremes` is [stretched, shrunk][rank][±ρ, row, column]; `pages` maps exponents to runs of `bins`.
RATIOS = layout(
    "canonical row_sums column_sums extremes pages bins page_limit pages_used listed listed_count "
    "stress skipped collapsed",
    "pivot q largest power_sum",
)
#: The rows' numbers and weights. With `triangle` only columns of a higher number count, else all others.
PLACES = layout("row_numbers first_column row_weights column_weights triangle")


@helper
def _estimate(pair: Any, row: int, column: int, tile: Any) -> None:
    """Distances from the middle of their bounds, or NaN where the bounds are too wide."""
    call(pair.tile, (pair, row, column, tile))
    middle, half = np.float32(np.sqrt(pair.growth)), np.float32(0.5)
    allowed = np.float32(TOLERANCE * pair.power - (np.sqrt(pair.growth) - 1))
    theirs = shift(floats(pair.right.error), column)
    for i in range(TILE_ROWS):
        mine, keys = floats(pair.left.error)[row + i], shift(tile, i * TILE_COLS)
        for j in range(TILE_COLS):
            error = half * (mine + theirs[j])
            key = keys[j] * middle + error
            keys[j] = key if (error < key * allowed) & (key > 0) else np.float32(np.nan)
    take_roots(pair, tile, TILE)


@helper
def _keep_extreme(entries: Any, score: float, row: float, column: float) -> None:
    """Keep the highest scores, and of equal ones the lowest rows and columns."""
    at = EXTREMES
    while at and (score, -row, -column) > (entries[3 * at - 3], -entries[3 * at - 2], -entries[3 * at - 1]):
        at -= 1
    for slot in range(3 * EXTREMES - 1, 3 * at + 2, -1):
        entries[slot] = entries[slot - 3]
    if at < EXTREMES:
        entries[3 * at], entries[3 * at + 1], entries[3 * at + 2] = score, row, column


@helper(any_order=True)
def _add_moments(state: Any, places: Any, i: int, start: int, ratios: Any, valid: Any) -> None:
    mine, theirs = doubles(places.row_weights)[i], shift(doubles(places.column_weights), start)
    inverse, weight, first, second, pairs, plain = 1 / state.pivot, 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(TILE_COLS):
        z = (ratios[j] - state.pivot) * inverse * valid[j]
        weight, first, second = (
            weight + theirs[j] * valid[j],
            first + theirs[j] * z,
            second + theirs[j] * z * z,
        )
        pairs, plain = pairs + valid[j], plain + z
    sums = shift(doubles(state.row_sums), 5 * i)
    sums[WEIGHT] += weight
    sums[FIRST] += first
    sums[SECOND] += second
    sums[PAIRS] += pairs
    sums[PLAIN_FIRST] += plain
    if state.column_sums:
        sums = shift(doubles(state.column_sums), 5 * start)
        for j in range(TILE_COLS):
            z = (ratios[j] - state.pivot) * inverse * valid[j]
            sums[WEIGHT * TILE_COLS + j] += mine * valid[j]
            sums[FIRST * TILE_COLS + j] += mine * z
            sums[SECOND * TILE_COLS + j] += mine * z * z
        for j in range(0 if places.triangle else TILE_COLS):
            sums[PAIRS * TILE_COLS + j] += valid[j]
            sums[PLAIN_FIRST * TILE_COLS + j] += (ratios[j] - state.pivot) * inverse * valid[j]


@helper(any_order=True)
def _add_stress(state: Any, ratios: Any, valid: Any, lengths: Any) -> None:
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
def _add_powers(state: Any, mine: float, theirs: Any, ratios: Any, valid: Any) -> None:
    """Σ w (ρ / largest) ** q, which cannot overflow."""
    for j in range(TILE_COLS):
        if valid[j] and ratios[j] > 0:
            if ratios[j] > state.largest:
                state.power_sum *= (state.largest / ratios[j]) ** state.q
                state.largest = ratios[j]
            state.power_sum += mine * theirs[j] * (ratios[j] / state.largest) ** state.q


@helper
def _add_to_bins(state: Any, ratios: Any, valid: Any) -> None:
    pages, bins = longs(state.pages), longs(state.bins)
    for j in range(TILE_COLS):
        if valid[j]:
            bits = bits_of(ratios[j])
            page = pages[bits >> 52]
            if page < 0:
                # Past the limit the caller sees `pages_used` and starts again with more.
                page = pages[bits >> 52] = min(state.pages_used, state.page_limit - 1) << BIN_BITS
                state.pages_used += 1
            bins[page + ((bits >> (52 - BIN_BITS)) & ((1 << BIN_BITS) - 1))] += 1


@helper
def _decide(source: Any, image: Any, state: Any, places: Any, i: int, start: int, count: int, work: Any) -> None:
    """Replace the picked columns' ratios by canonical ones."""
    ratios, valid, lengths, dx, dy, picks = work
    call(source.exact, (source, source.left, i, source.right, picks, count, dx))
    call(image.exact, (image, image.left, i, image.right, picks, count, dy))
    for at in range(count):
        j = picks[at] - start
        if dx[at] == 0:
            state.skipped += 1
            continue
        ratios[j], valid[j], lengths[j] = abs(dy[at] / dx[at]), 1.0, dx[at] / unit_of(source)
        state.collapsed += dy[at] == 0
        if state.extremes:
            row, column = float(longs(places.row_numbers)[i]), float(places.first_column + picks[at])
            _keep_extreme(doubles(state.extremes), ratios[j], row, column)
            _keep_extreme(shift(doubles(state.extremes), 3 * EXTREMES), -ratios[j], row, column)


@helper
def _fold_line(
    source: Any, image: Any, state: Any, places: Any, i: int, start: int, xs: Any, ys: Any, work: Any
) -> None:
    ratios, valid, lengths, _, _, picks = work
    factor, low, high = unit_of(image) / unit_of(source), 2.0**-100, 2.0**100
    if state.extremes:
        high = min(high, doubles(state.extremes)[3 * EXTREMES - 3] / factor * (1 - 3 * TOLERANCE))
        low = max(low, -doubles(state.extremes)[6 * EXTREMES - 3] / factor * (1 + 3 * TOLERANCE))
    low32, high32 = np.float32(low), np.float32(-1 if state.canonical else high)
    own, stop = longs(places.row_numbers)[i] - places.first_column - start, source.right.count - start
    first = own + 1 if places.triangle else 0
    for j in range(TILE_COLS):
        ys[j] /= xs[j]
    for j in range(TILE_COLS):
        trusted = (ys[j] > low32) & (ys[j] < high32) & (j >= first) & (j < stop) & (j != own)
        ratios[j], valid[j] = (ys[j] * factor if trusted else state.pivot), (1.0 if trusted else 0.0)
    if state.stress:
        for j in range(TILE_COLS):
            lengths[j] = xs[j] if valid[j] else 0.0
    count = 0
    for part in range(0, TILE_COLS, MASK_BITS):
        doubtful = outside(shift(ys, part), low32, high32) & first_bits(stop - part) & ~first_bits(first - part)
        while doubtful:
            j = part + lowest_bit(doubtful)
            picks[count], count, doubtful = start + j, count + (j != own), doubtful & (doubtful - 1)
    if count:
        _decide(source, image, state, places, i, start, count, work)
    _add_moments(state, places, i, start, ratios, valid)
    if state.stress:
        _add_stress(state, ratios, valid, lengths)
    if state.q:
        _add_powers(state, doubles(places.row_weights)[i], shift(doubles(places.column_weights), start), ratios, valid)
    if state.bins:
        _add_to_bins(state, ratios, valid)
    for j in range(TILE_COLS if state.listed else 0):
        doubles(state.listed)[state.listed_count] = ratios[j]
        state.listed_count += valid[j] > 0


@kernel
def sweep(
    sources: np.ndarray,
    images: np.ndarray,
    states: np.ndarray,
    where: np.ndarray,
    start: int,
    stop: int,
    buffer: np.ndarray,
) -> None:
    """Fold columns [start, stop) for every embedding. `buffer` holds three tiles."""
    source, places, address = sources[0], where[0], np.int64(buffer.ctypes.data)
    xs, ys, line, size = floats(address), floats(address + 4 * TILE), address + 8 * TILE, 16 * TILE_COLS
    work = (
        doubles(line),
        doubles(line + size),
        doubles(line + 2 * size),
        doubles(line + 3 * size),
        doubles(line + 4 * size),
        ints(line + 5 * size),
    )
    for column in range(start, stop, TILE_COLS):
        for row in range(0, source.left.count, TILE_ROWS):
            if places.triangle and longs(places.row_numbers)[row] >= places.first_column + column + TILE_COLS:
                break
            estimated = False
            for at in range(len(images)):
                if not states[at].canonical:
                    if not estimated:
                        _estimate(source, row, column, xs)
                    _estimate(images[at], row, column, ys)
                    estimated = True
                for i in range(min(TILE_ROWS, source.left.count - row)):
                    lines = shift(xs, i * TILE_COLS), shift(ys, i * TILE_COLS)
                    _fold_line(source, images[at], states[at], places, row + i, column, lines[0], lines[1], work)
