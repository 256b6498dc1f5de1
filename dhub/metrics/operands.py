"""Rows packed for each screen, with the terms of its error bound. docs/architecture.md derives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dhub.kernels import packing, scalar_tiles, tiles
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import BATCH, SIDE, TILE_COLS
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points, fingerprint, frozen

ROUNDING = 2.0**-24
Fields = dict[str, Any]


@dataclass(frozen=True)
class Keys:
    """What both sides of a pairing are packed for."""

    metric: Metric
    frame: Frame
    scale: float
    #: Larger values are cut off here. That can only shorten a distance, but leaves their rows no upper bound.
    ceiling: float
    #: The error that does not depend on the rows.
    absolute_error: float


def side(fields: Fields) -> Struct:
    return Struct(SIDE, fields)


def padded(count: int) -> int:
    """Room for a whole last tile, in either direction."""
    return (count // TILE_COLS + 2) * TILE_COLS


def empty_operand(count: int, width: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros with room for the last block of rows or of columns that a tile kernel reads."""
    return aligned(((count + 5) // 64 * 64 + 64, width), dtype)


def sum_error(width: int) -> float:
    """The relative error of a float32 sum in blocks, with room for rounding its terms."""
    return (min(width, tiles.SUM_BLOCK) + width // tiles.SUM_BLOCK + 4) * ROUNDING * 1.01


def padded_row(count: int, values: ArrayLike) -> np.ndarray:
    result = aligned((padded(count),), np.float32)
    result[:count] = values
    return result


def for_left(fields: Fields, screen: str) -> Fields:
    if screen not in ("integer", "short"):
        return fields
    terms = fields["terms"].copy()
    terms[tiles.STEP : tiles.BIAS] *= -2
    if screen == "short":
        rows, size = fields["operand"], tiles.recipe(screen).rows
        fields = fields | {"operand": in_groups(rows[: len(rows) - len(rows) % size], size)}
    return fields | {"terms": terms}


def in_groups(operand: np.ndarray, size: int) -> np.ndarray:
    """Rows as [group][feature][row]."""
    groups = operand.reshape(-1, size, operand.shape[1]).transpose(0, 2, 1)
    packed = aligned(groups.shape, operand.dtype)
    packed[...] = groups
    return packed


def for_right(fields: Fields, screen: str, columns: int) -> Fields:
    packed = in_groups(fields["operand"], columns)
    if screen == "integer" and tiles.INTEGER_BIAS:
        packed.view(np.uint8)[...] ^= tiles.INTEGER_BIAS
    return fields | {"operand": packed}


def _cut_rows(points: Points, keys: Keys) -> np.ndarray:
    """The numbers of the rows that reach above the ceiling."""
    return np.flatnonzero([] if keys.ceiling == np.inf else fingerprint(points.rows)[1] > keys.ceiling)


def _errors(count: int, errors: np.ndarray | float, cut: np.ndarray) -> np.ndarray:
    result = padded_row(count, errors)
    result[cut] = np.inf
    return result


def products(points: Points, keys: Keys, integer: bool = False, short: bool = False) -> Fields:
    """key = offset[i] + offset[j] − 2 u·v, for u = row × scale − centre rounded to integers or float32.

    `short` integers have 16 bits on any CPU. Their error is all in the offsets, so its middle is the best estimate.
    """
    (count, width), metric, scale, cut = points.rows.shape, keys.metric, keys.scale, _cut_rows(points, keys)
    dtype: np.dtype = np.dtype(np.int16 if short else tiles.INTEGER if integer else np.float32)
    # Rounding adds up to √width / 2 to a norm, and the product of two must fit int32.
    levels, longest = np.iinfo(dtype).max - 1 if integer else 0, 46300 - width**0.5 / 2
    per_word = 4 // dtype.itemsize
    operand = empty_operand(count, -(-width // per_word) * per_word, dtype)
    sums = np.zeros((count, packing.ALONG_AXES + packing.AXES))
    centre = keys.frame.centre if points.cosine else keys.frame.centre * scale
    factors = points.inverse_norms() if points.cosine else np.full(count, scale)
    how = (
        points.means,
        factors,
        keys.ceiling * scale,
        centre,
        (np.zeros_like(keys.frame.axes) if short else keys.frame.axes),
        levels,
        longest,
    )
    packing.round_rows(frozen(points.rows), *how, np.empty(width), operand, sums)
    squares = offsets = sums[:, packing.SQUARES]
    # The canonical distance has rounding errors of its own, where they are not relative to it.
    error: np.ndarray | float = (width + 8) * 2.0**-100
    if metric.angular:
        offsets, error = squares + np.where(factors == 0, 1, 0), (width + 8) * 2.0**-49
    elif not metric.is_distance:
        centre_squares = float(np.square(centre).sum())
        offsets = -2 * sums[:, packing.ALONG_CENTRE] - centre_squares
        error += (width + 8) * (2.0**-49 * (squares + centre_squares) + (2.0**-536 * scale) ** 2)
    lost = np.sqrt(sums[:, packing.LOST_SQUARES]) * (1 + 2.0**-20)
    norms, rests = ((np.sqrt(each) + lost) * (1 + 2.0**-20) for each in (squares, sums[:, packing.REST_SQUARES]))
    error = error + 8 * ROUNDING * abs(offsets) + (8 * ROUNDING + (0 if integer else sum_error(width))) * norms**2
    if short:
        ratio = 3.5 * longest / width**0.5
        error = error + lost**2 * ratio + norms**2 / ratio
    terms = aligned((tiles.BIAS + 1, padded(count)), np.float32)
    terms[: tiles.ALONG, :count] = offsets - error, sums[:, packing.STEP_SIZE], lost, rests
    terms[tiles.ALONG : tiles.BIAS, :count] = sums[:, packing.ALONG_AXES :].T
    terms[tiles.BIAS, :count].view(np.int32)[:] = (0 if short else -tiles.INTEGER_BIAS) * sums[:, packing.ROUNDED_SUM]
    if not metric.is_distance:
        terms[tiles.OFFSET, cut] = -np.inf
    words = operand.view(np.int32) if integer else operand
    if integer and not short:
        # r·N ≤ (r² / c + c·N²) / 2 for any c, which splits a pair's error between its rows.
        ratio = min(levels, 3.5 * longest / width**0.5)
        error = error + lost**2 * ratio + rests**2 / ratio
    return {"operand": words, "terms": terms, "pitch": padded(count), "error": _errors(count, 2 * error, cut)}


def direct(points: Points, keys: Keys) -> Fields:
    """The rows themselves, times a power of two; for cosine, unit vectors in float64."""
    (count, width), cut = points.rows.shape, _cut_rows(points, keys)
    operand = empty_operand(count, width + points.cosine, np.float64 if points.cosine else points.rows.dtype)
    if not points.cosine:
        rows = np.clip(points.rows, -keys.ceiling, keys.ceiling, out=operand[:count]) if len(cut) else points.rows
        np.ldexp(rows, int(np.log2(keys.scale)), out=operand[:count])
        return {"operand": operand, "error": _errors(count, 2 * keys.absolute_error, cut)}
    factors, rows = points.inverse_norms(), operand[:count, :width]
    np.subtract(points.rows, points.means[:, None], out=rows)
    rows *= factors[:, None]
    # A zero vector is orthogonal to all others, but also at 1, not 0, from its own kind.
    operand[:count, width] = factors == 0
    return {"operand": operand, "error": padded_row(count, 2 * keys.absolute_error + np.where(factors == 0, 2, 0))}


def unscaled(points: Points, keys: Keys) -> Fields:
    """The rows as they are, for counting the features that differ."""
    count, width = points.rows.shape
    operand = empty_operand(count, width, points.rows.dtype)
    operand[:count] = points.rows
    return {
        "operand": operand,
        "terms": padded_row(count, 1 / width),
        "error": padded_row(count, 2 * keys.absolute_error),
    }


def _bits(mask: np.ndarray) -> np.ndarray:
    count, width = mask.shape
    operand = empty_operand(count, -(-width // 32), np.int32)
    operand.view(np.uint8)[:count, : -(-width // 8)] = np.packbits(mask, axis=1)
    return operand


def _ones(operand: np.ndarray, count: int) -> np.ndarray:
    return np.bitwise_count(operand[:count].view(np.uint32)).sum(axis=1)


def two_levels(points: Points, keys: Keys) -> Fields:
    """A bit for the higher of the frame's two levels. Each value at neither level may hide one more difference."""
    count, width = points.rows.shape
    low, high = (_bits(points.rows == level) for level in keys.frame.levels)
    hidden = (width - _ones(low | high, count)) / width * (1 + 8 * ROUNDING)
    return {
        "operand": high,
        "terms": padded_row(count, 1 / width),
        "error": padded_row(count, hidden + 2 * keys.absolute_error),
    }


def sets(points: Points, keys: Keys) -> Fields:
    """A bit for each value that is not zero."""
    count, operand = points.count, _bits(points.rows != 0)
    return {
        "operand": operand,
        "terms": padded_row(count, _ones(operand, count)),
        "error": padded_row(count, 2 * keys.absolute_error),
    }


def sparse(points: Points, keys: Keys, indexed: bool) -> Fields:
    """Each value with its power, and each row's sum of them; `indexed` for the right side."""
    rows, metric, cut = points.rows, keys.metric, _cut_rows(points, keys)
    (count, width), owners = rows.shape, np.repeat(np.arange(points.count), np.diff(rows.indptr))
    values = np.clip(rows.data, -keys.ceiling, keys.ceiling)
    values *= points.inverse_norms()[owners] if points.cosine else keys.scale
    counts = metric.screens.sparse == "sparse counts"
    powers = values != 0 if counts else abs(values) ** (metric.p or 2)
    totals = second = np.bincount(owners, powers, count)
    error = 0 if counts else totals * 4 * ROUNDING + keys.absolute_error
    if points.cosine:
        # A row's mean is taken off only after its products are summed, which costs the digits that it held.
        error = 4 * ROUNDING + keys.absolute_error + (width + 8) * 2.0**-48 * totals * points.centred
        totals, second = np.ones(count), points.means * points.inverse_norms() * (2 * width) ** 0.5
    terms = np.zeros(2 * padded(count) + TILE_COLS)
    terms[:count], terms[-padded(count) :][:count] = (totals if metric.is_distance else 0) - error, second
    if not metric.is_distance:
        terms[cut] = -np.inf
    fields = {"terms": terms, "pitch": padded(count), "error": _errors(count, 2 * error, cut)}
    if not indexed:
        return fields | {"operand": np.column_stack([values, powers])}
    buckets, places = np.zeros(2 * len(values) + 1, np.int32), np.empty(len(values), np.int64)
    scalar_tiles.index_by_feature(points.fields["starts"], points.fields["features"], buckets, places)
    entries = np.empty(len(values), scalar_tiles.ENTRY)
    for name, column in zip(entries.dtype.names or (), (rows.indices, owners % TILE_COLS, values, powers), strict=True):
        entries[name][places] = column
    return fields | {"operand": entries, "buckets": buckets}


def canonical(points: Points, keys: Keys, indexed: bool) -> Fields:
    count = points.count
    scratch = np.empty(TILE_COLS + BATCH)
    errors = _errors(count, 2 * keys.absolute_error, _cut_rows(points, keys))
    return {"operand": np.arange(count, dtype=np.int32), "terms": scratch, "error": errors}
