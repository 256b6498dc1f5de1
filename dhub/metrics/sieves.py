"""The integer screen's rows, rounded further to bytes: all their features, or a prefix along their principal axes.

With w a row as that screen has it, p its prefix and t the norm of the rest, w·w' ≤ p·p' + t t'.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from dhub.kernels import grid_sieve, tiles
from dhub.kernels import sieve as kernel
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import PAIR, TILE, TILE_COLS
from dhub.metrics import operands
from dhub.metrics.operands import ROUNDING, Fields
from dhub.metrics.points import Packed, Points
from dhub.metrics.screens import Pairing

#: Between these widths a sieve can pay, and principal axes are quick to find.
_NARROWEST, _WIDEST_ROTATED = 48, 2048
#: Axes are learned from half of a panel that has this many rows per feature.
_ROWS_PER_FEATURE = 8
_PREFIXES = (2 / 3, 1 / 2, 1 / 3, 1 / 5)
#: Under thresholds of less than this share of a usual key, as in a search for near-copies, they serve any rows.
_TIGHT, _TIGHT_PREFIXES = 0.15, (*_PREFIXES, 1 / 8)
#: Prefixes are tried only where the rows spread over less than this share of their dimensions.
_LARGEST_RANK = 0.4
#: Rows are rounded so many at a time: whole blocks of either operand.
_CHUNK = 192
#: In features of one pair of the integer screen: refining a pair, per feature and in all, and packing a value.
_REFINING, _REFINING_ONCE, _PACKING = (4, 1300, 60) if kernel.IN_16_BITS else (6, 3500, 150)


@dataclass(frozen=True, eq=False)
class Prefix:
    """The first principal axes as an operand, and how far a unit vector's computed prefix may be from an exact one."""

    length: int
    operand: np.ndarray
    error: float

    @classmethod
    def of(cls, axes: np.ndarray) -> Prefix:
        length, width = axes.shape
        wide, rows = axes.astype(np.float64), operands.empty_operand(length, width, np.float32)
        rows[:length] = axes
        # Some exactly orthonormal axes lie within this of the given ones.
        skew = float(np.linalg.norm(wide @ wide.T - np.eye(length))) + 2.0**-30
        error = skew + math.sqrt(length) * (1 + skew) * operands.sum_error(width)
        return cls(length, operands.in_groups(rows, tiles.recipe("float").columns), error)

    def project(self, rows: np.ndarray) -> np.ndarray:
        count, width = rows.shape
        left, zeros = operands.empty_operand(count, width, np.float32), operands.padded_row(max(count, self.length), 0)
        np.multiply(rows, np.float32(-0.5), out=left[:count])  # The tile gives −2 × the product.
        sides = {"left": (count, left), "right": (self.length, self.operand)}
        fields = {name: operands.side({"count": n, "operand": at, "terms": zeros}) for name, (n, at) in sides.items()}
        pair = Struct(PAIR, fields | {"tile": tiles.dense(tiles.recipe("float")), "depth": width, "growth": 1})
        out = np.empty((count, self.length), np.float32)
        kernel.fill(pair.array, aligned((TILE,), np.float32), out)
        return out


#: Learning takes milliseconds, so a process keeps its latest frame's prefixes. Any axes give true bounds.
_learned: dict[tuple[bytes, bool], list[Prefix]] = {}
_learning = threading.Lock()


def _learn(rows: np.ndarray, tight: bool) -> list[Prefix]:
    width = rows.shape[1]
    few = rows[:: len(rows) // TILE_COLS].astype(np.float32)
    few /= np.maximum(np.linalg.norm(few, axis=1, keepdims=True), 1)
    # The mean squared cosine of two rows is one over the number of dimensions that they spread over.
    if not tight and np.square(np.einsum("id,jd->ij", few[::2], few[1::2])).mean() * width * _LARGEST_RANK < 1:
        return []
    sample = rows[:: max(2, len(rows) // (_ROWS_PER_FEATURE * width))].astype(np.float32)
    # BLAS's own threads would spin against the job's for many times as long as this takes.
    with threadpool_limits(1, "blas"):
        axes = np.linalg.eigh(sample.T @ sample)[1].T[::-1]
        return [Prefix.of(axes[: int(width * share) // 4 * 4]) for share in (_TIGHT_PREFIXES if tight else _PREFIXES)]


def _whole_rows(forms: Packed, points: Points) -> np.ndarray:
    return forms["rows"]["operand"].view(tiles.INTEGER)[: points.count, : points.rows.shape[1]]


def _are_tight(pairing: Pairing, thresholds: np.ndarray) -> bool:
    squares = pairing.forms(pairing.left)["rows"]["terms"][tiles.OFFSET, : pairing.left.count]
    return pairing.metric.is_distance and bool((thresholds < _TIGHT * 2 * np.median(squares)).all())


def candidates(pairing: Pairing, thresholds: np.ndarray) -> list[Prefix | None]:
    """The sieves worth a trial, longest first. None stands for all features. `thresholds` are the left rows'."""
    longer = max(pairing.left, pairing.right, key=lambda points: points.count)
    if (width := longer.rows.shape[1]) < _NARROWEST:
        return []
    key = frame, tight = pairing.frame.centre.tobytes(), _are_tight(pairing, thresholds)
    with _learning:
        if key not in _learned and 2 * _NARROWEST <= width <= min(_WIDEST_ROTATED, longer.count / _ROWS_PER_FEATURE):
            if (frame, not tight) not in _learned:
                _learned.clear()
            _learned[key] = _learn(_whole_rows(pairing.forms(longer), longer), tight)
        return [*([None] if kernel.IN_16_BITS else []), *_learned.get(key, ())]


def relative_cost(prefix: Prefix | None, width: int, passing: float, packed_per_pair: float = 0) -> float:
    """The time with this sieve over that of the integer screen alone, if a share of the pairs is `passing`."""
    length, projecting = (prefix.length, prefix.length / tiles.FLOAT_SHARE) if prefix else (width, 0)
    refining, packing = _REFINING * width + _REFINING_ONCE, width * (_PACKING + projecting)
    return (length / (2 if kernel.IN_16_BITS else 1) + passing * refining + packed_per_pair * packing) / width


def _pack(whole: np.ndarray, integer: Fields, prefix: Prefix | None) -> Fields:
    """Both sides' operands and terms."""
    (count, width), recipe = whole.shape, kernel.RECIPE
    length = prefix.length if prefix else width
    depth = -(-length // 4) + -(-length // kernel.BLOCK)
    sizes = {"left": recipe.rows, "right": recipe.columns}
    packed = {role: aligned((-(-count // size), depth, size), np.int32) for role, size in sizes.items()}
    steps, lost, tails = np.empty(count), np.empty(count), np.zeros(count)
    second, slack = (np.arange(kernel.BLOCK, dtype=np.float32) % 4) // 2, 2 * (width + 8) * ROUNDING
    for start in range(0, count, _CHUNK):
        part = slice(start, start + _CHUNK)
        rows, rounded = whole[part].astype(np.float32), np.zeros((_CHUNK, 4 * depth), np.int8)
        if prefix:
            squares, rows = np.einsum("id,id->i", rows, rows) * np.float64(1 + slack), prefix.project(rows)
            head = np.sqrt(np.einsum("id,id->i", rows, rows) * np.float64(1 - slack)) - prefix.error * np.sqrt(squares)
            tails[part] = np.sqrt(squares - np.maximum(head, 0) ** 2)
        kernel.to_bytes(rows, second, rounded, steps[part], lost[part])
        for role, size in sizes.items():
            groups = packed[role][start // size : (start + _CHUNK) // size]
            groups[...] = rounded.view(np.int32).reshape(-1, size, depth)[: len(groups)].transpose(0, 2, 1)
    packed["right"].view(np.uint8)[...] += kernel.SHIFT
    terms = integer["terms"].copy()
    offset, step, residual, norm, *along = terms[: tiles.BIAS, :count].astype(np.float64)
    lost = step * lost * (1 + slack) + norm * (16 * ROUNDING + (prefix.error if prefix else 0))
    offset -= 32 * ROUNDING * (abs(offset) + np.square([norm + lost, *along]).sum(axis=0))
    terms[: tiles.ALONG, :count] = offset, step * steps, residual + lost, norm + lost
    terms[kernel.TAIL, :count] = step * tails
    left_terms = terms.copy()
    left_terms[tiles.STEP :] *= -2
    both = {"count": count, "pitch": integer["pitch"]}
    sides = {"left": left_terms, "right": terms}
    return {role: operands.side(both | {"operand": packed[role], "terms": sides[role]}) for role in sizes} | {
        "depth": depth
    }


class Sieve:
    """Two records for an integer pairing: the first fills tiles, and the second refines what passes them."""

    def __init__(self, pairing: Pairing, prefix: Prefix | None) -> None:
        self.prefix, self._pairing = prefix, pairing
        left, right = self._packed(pairing.left), self._packed(pairing.right)
        fields = {"tile": tiles.dense(kernel.RECIPE), "depth": left["depth"], "growth": 1}
        self._first = Struct(PAIR, fields | {"left": left["left"], "right": right["right"]})
        self.records = np.concatenate([self._first.array, pairing.records])
        self.records["tile"][1] = kernel.refine()
        self.records["right"]["operand"][1] = pairing.forms(pairing.right)["rows"]["operand"].ctypes.data

    def _packed(self, points: Points) -> Fields:
        forms = self._pairing.forms(points)
        with points.lock:
            if "sieve" not in forms or forms["sieve"]["prefix"] is not self.prefix:
                forms.pop("sieve", None)
                forms["sieve"] = _pack(_whole_rows(forms, points), forms["rows"], self.prefix) | {"prefix": self.prefix}
            return forms["sieve"]


class GridSieve:
    """The same two stages for the `grid` screen, whose sixteen planes it bounds from six sums."""

    #: With fewer rows on a side, filling the lists is most of the work.
    _LEAST_ROWS = 600

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, rows = pairing, pairing.forms(pairing.right)["rows"]["operand"]
        self.records = np.concatenate([pairing.records[:1], pairing.records])
        first, rest = self.records[:1], self.records[1:]
        first["tile"], first["exact"] = grid_sieve.bounds(), grid_sieve.sums(rows.itemsize)
        rest["tile"], rest["right"]["operand"] = grid_sieve.refine(rows.itemsize), rows.ctypes.data

    @classmethod
    def suits(cls, pairing: Pairing, k: int) -> bool:
        rows = min(pairing.left.count, pairing.right.count)
        return _NARROWEST <= pairing.width <= grid_sieve.WIDEST and rows >= max(cls._LEAST_ROWS, 50 * k)
