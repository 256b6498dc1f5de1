"""The distortion fold: moments, extremes and a histogram of ρ = dY / dX over tiles of two spaces.

A fast distance is used only where its bound is within the tolerance, and never for a candidate extreme.
Moments are of z = ρ / pivot − 1, so that a near-isometry keeps its digits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import (
    MASK_BITS,
    Pointer,
    Record,
    call,
    count_bits,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    shift,
)
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS, first_bits, take_roots, unit_of
from dhub.kernels.ratio_details import EXTREMES, add_powers, add_stress, add_to_bins, keep_extreme
from dhub.kernels.ratio_sums import sum_line

TOLERANCE, ROUGH_TOLERANCE = 1e-4, 1e-3
#: Within this factor of the typical, a distance or a ratio has squares that float32 can sum.
_RANGE = 2.0**25
#: One pair with a larger ratio could hold much of σ, and then its error would not average out.
_ROUGH_RANGE = 16.0
#: Columns of `row_sums`, and row of each tile of `column_sums`, where only a sample fills the last two.
WEIGHT, FIRST, SECOND, PAIRS, PLAIN_FIRST = range(5)

#: One embedding's running state. A part whose address or power is 0 is not wanted.
#: `extremes` is [stretched, shrunk][rank][±ρ, row, column]; `pages` maps exponents to runs of `bins`.
#: `marginals` are Σa, Σwa, Σwa², Σb and Σb², for a = length / dX and b = dY / (length × pivot).
RATIOS = layout(
    "canonical row_sums column_sums marginals extremes pages bins page_limit pages_used listed listed_count "
    "stress skipped collapsed",
    "pivot q largest power_sum",
)
#: The rows' numbers and weights. With `triangle` only columns of a higher number count, else all others.
PLACES = layout("row_numbers first_column row_weights column_weights fast_weights triangle", "length tolerance")


@helper
def _estimate(pair: Record, row: int, column: int, tolerance: float, tile: Pointer) -> None:
    """Distances from the middle of their bounds, or NaN where the bounds are too wide."""
    call(pair.tile, (pair, row, column, tile))
    middle, half = np.float32(np.sqrt(pair.growth)), np.float32(0.5)
    allowed = np.float32(tolerance * pair.power - (np.sqrt(pair.growth) - 1))
    of_right, is_square = shift(floats(pair.right.error), column), pair.power == 2
    for i in range(TILE_ROWS):
        of_left, keys = floats(pair.left.error)[row + i], shift(tile, i * TILE_COLS)
        for j in range(TILE_COLS):
            error = half * (of_left + of_right[j])
            key = keys[j] * middle + error
            key = key if (error < key * allowed) & (key > 0) else np.float32(np.nan)
            keys[j] = np.sqrt(key) if is_square else key
    if not is_square:
        take_roots(pair, tile, TILE)


@helper
def _invert(distances: Any, length: Any, out: Pointer) -> None:
    for at in range(TILE):
        inverse = length / distances[at]
        out[at] = inverse if (inverse < np.float32(_RANGE)) & (inverse > np.float32(1 / _RANGE)) else np.float32(np.nan)


@helper
def _add_sums(state: Record, i: int, of_left: float, count: int, found: Any) -> None:
    sums, marginals = shift(doubles(state.row_sums), 5 * i), doubles(state.marginals)
    sums[WEIGHT] += found[0]
    sums[FIRST] += found[1]
    sums[SECOND] += found[2]
    sums[PAIRS] += count
    sums[PLAIN_FIRST] += found[3]
    marginals[0] += found[4]
    marginals[1] += of_left * found[5]
    marginals[2] += of_left * found[6]
    marginals[3] += found[7]
    marginals[4] += found[8]


@helper
def _add_to_columns(state: Record, places: Pointer, of_left: float, start: int, deviations: Any, valid: Any) -> None:
    sums = shift(doubles(state.column_sums), 5 * start)
    for j in range(TILE_COLS):
        sums[WEIGHT * TILE_COLS + j] += of_left * valid[j]
        sums[FIRST * TILE_COLS + j] += of_left * deviations[j]
        sums[SECOND * TILE_COLS + j] += of_left * deviations[j] * deviations[j]
    for j in range(0 if places.triangle else TILE_COLS):
        sums[PAIRS * TILE_COLS + j] += valid[j]
        sums[PLAIN_FIRST * TILE_COLS + j] += deviations[j]


@helper
def _decide(
    source: Record, image: Record, state: Record, places: Pointer, i: int, start: int, count: int, work: Any
) -> None:
    """Sum the picked columns' canonical ratios, and put them into the row."""
    ratios, deviations, valid, lengths, dx, dy, picks, _ = work
    call(source.exact, (source, source.left, i, source.right, picks, count, dx))
    call(image.exact, (image, image.left, i, image.right, picks, count, dy))
    inverse, of_left = 1 / state.pivot, doubles(places.row_weights)[i]
    for at in range(count):
        j, w, b = picks[at] - start, doubles(places.column_weights)[picks[at]], dy[at] / places.length * inverse
        if dx[at] == 0:
            state.skipped += 1
            _add_sums(state, i, of_left, 0, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, b, b * b))
            continue
        ratios[j], valid[j], lengths[j] = abs(dy[at] / dx[at]), 1.0, dx[at] / unit_of(source)
        z, a = (ratios[j] - state.pivot) * inverse, places.length / dx[at]
        deviations[j] = z
        _add_sums(state, i, of_left, 1, (w, w * z, w * z * z, z, a, w * a, w * a * a, b, b * b))
        state.collapsed += dy[at] == 0
        if state.extremes:
            row, column = float(longs(places.row_numbers)[i]), float(places.first_column + picks[at])
            keep_extreme(doubles(state.extremes), ratios[j], row, column)
            keep_extreme(shift(doubles(state.extremes), 3 * EXTREMES), -ratios[j], row, column)


@helper
def _thresholds(image: Record, state: Record, places: Pointer) -> tuple[Any, Any, Any]:
    """The factor that makes the image's distances b, and between which values ρ / pivot is trusted."""
    low, high = 1 / _RANGE, -1.0 if state.canonical else _RANGE if places.tolerance <= TOLERANCE else _ROUGH_RANGE
    if state.extremes:
        high = min(high, doubles(state.extremes)[3 * EXTREMES - 3] / state.pivot * (1 - 3 * places.tolerance))
        low = max(low, -doubles(state.extremes)[6 * EXTREMES - 3] / state.pivot * (1 + 3 * places.tolerance))
    return np.float32(unit_of(image) / places.length / state.pivot), np.float32(low), np.float32(high)


@helper
def _fold_line(
    source: Record, image: Record, state: Record, places: Pointer, i: int, start: int, fast: Any, work: Any
) -> None:
    (xs, inverses, ys, thresholds), (ratios, deviations, valid, lengths, _, _, picks, zs) = fast, work
    own, stop = longs(places.row_numbers)[i] - places.first_column - start, source.right.count - start
    first, of_left = own + 1 if places.triangle else 0, doubles(places.row_weights)[i]
    if first > 0 or stop < TILE_COLS or 0 <= own < TILE_COLS:
        for j in range(TILE_COLS):
            ys[j] = ys[j] if (j >= first) & (j < stop) & (j != own) else np.float32(np.nan)
    masks, sums = sum_line(inverses, ys, shift(floats(places.fast_weights), start), thresholds, zs)
    count = trusted = 0
    for part in range(0, TILE_COLS, MASK_BITS):
        mask = masks[part // MASK_BITS]
        doubtful, trusted = ~mask & first_bits(stop - part) & ~first_bits(first - part), trusted + count_bits(mask)
        while doubtful:
            j = part + lowest_bit(doubtful)
            picks[count], count, doubtful = start + j, count + (j != own), doubtful & (doubtful - 1)
    _add_sums(state, i, of_left, trusted, sums)
    if state.column_sums or state.stress or state.q or state.bins or state.listed:
        pivot = state.pivot
        for j in range(TILE_COLS):
            relative = inverses[j] * (ys[j] * thresholds[0])
            usable = (relative > thresholds[1]) & (relative < thresholds[2])
            ratios[j], valid[j] = pivot * (relative if usable else np.float32(1)), np.float64(usable)
            deviations[j], lengths[j] = zs[j], xs[j] if usable else np.float32(0)
    if count:
        _decide(source, image, state, places, i, start, count, work)
    if state.column_sums:
        _add_to_columns(state, places, of_left, start, deviations, valid)
    if state.stress:
        add_stress(state, ratios, valid, lengths)
    if state.q:
        add_powers(state, of_left, shift(doubles(places.column_weights), start), ratios, valid)
    if state.bins:
        add_to_bins(state, ratios, valid)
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
    """Fold columns [start, stop) for every embedding. `buffer` holds four tiles."""
    source, places, address = sources[0], where[0], np.int64(buffer.ctypes.data)
    xs, inverses, ys = floats(address), floats(address + 4 * TILE), floats(address + 8 * TILE)
    spare, size = address + 12 * TILE, 9 * TILE_COLS
    work = (
        doubles(spare),
        doubles(spare + size),
        doubles(spare + 2 * size),
        doubles(spare + 3 * size),
        doubles(spare + 4 * size),
        doubles(spare + 5 * size),
        ints(spare + 6 * size),
        floats(spare + 7 * size),
    )
    for column in range(start, stop, TILE_COLS):
        for row in range(0, source.left.count, TILE_ROWS):
            if places.triangle and longs(places.row_numbers)[row] >= places.first_column + column + TILE_COLS:
                break
            estimated = False
            for at in range(len(images)):
                image, state = images[at], states[at]
                if not state.canonical:
                    if not estimated:
                        _estimate(source, row, column, places.tolerance, xs)
                        _invert(xs, np.float32(places.length / unit_of(source)), inverses)
                    _estimate(image, row, column, places.tolerance, ys)
                    estimated = True
                thresholds = _thresholds(image, state, places)
                for i in range(min(TILE_ROWS, source.left.count - row)):
                    offset = i * TILE_COLS
                    fast = shift(xs, offset), shift(inverses, offset), shift(ys, offset), thresholds
                    _fold_line(source, image, state, places, row + i, column, fast, work)
