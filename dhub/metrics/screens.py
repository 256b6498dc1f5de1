"""Pair two panels under a metric, with a choice of screens from the fastest to the tightest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.kernels import bit_tiles, blocks, canonical, listed, recheck, scalar_tiles, tiles
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import BATCH, PAIR, TILE_COLS, TILE_ROWS
from dhub.kernels.ratios import ROUGH_TOLERANCE, TOLERANCE
from dhub.metrics import operands
from dhub.metrics.frame import WIDEST_FOR_INTEGERS, Frame
from dhub.metrics.metric import Metric
from dhub.metrics.operands import ROUNDING, Fields
from dhub.metrics.points import Packed, Points

#: Of a trial tile's columns, how many may be the nearest for all that a useful screen knows.
_MOST_RIVALS = 14
#: Narrower rows gain too little from int16 products, and wider ones lose too much to their rounding.
SHORT_WIDTHS = range(96, 8193)
#: Bounds this close are as good as any screen gives.
_TIED = 64 * ROUNDING


def choices(metric: Metric, points: Points, *, tight: bool) -> list[str]:
    """Screens in the order to try them. Only `tight` ones have a useful upper bound.

    A metric's tight screens all have the same keys, since one pass compares its own with another's sketches.
    """
    if points.lean:
        usual = metric.screens.tight[0]
        return ["canonical" if not tight or usual == "canonical" else "lean sums" if _SCREENS[usual].sums else "lean"]
    if points.sparse:
        return [metric.screens.sparse]
    integers = tiles.INTEGER is not None and points.rows.shape[1] <= WIDEST_FOR_INTEGERS
    screens = metric.screens.tight if tight else metric.screens.dense
    return [screen for screen in screens if screen != "integer" or integers]


def _exact(metric: Metric, points: Points) -> int:
    if metric.precomputed:
        return canonical.precomputed()
    return canonical.sparse(metric.form) if points.sparse else canonical.dense(metric.form, points.rows.itemsize)


def _summed(screen: str, width: int, power: float) -> float:
    return operands.sum_error(width) + 2 * (power + 4) * ROUNDING + tiles.TERM_ERRORS.get(screen, 0)


@dataclass(frozen=True)
class _Screen:
    #: (points, keys) -> rows in order. Without a recipe: (points, keys, whether on the right) -> that side.
    pack: Callable[..., Fields]
    #: (name, itemsize) -> how its vector kernel is made.
    recipe: Callable[[str, int], tiles.Recipe] | None
    #: (name, width, power) -> a key's relative error, beside the rows' own terms.
    error: Callable[[str, int, float], float] = lambda *_: 0
    #: Whether a key is the metric's own sum, and not the distance itself.
    sums: bool = True
    #: (form) -> the address of its tile, if it has no recipe.
    tile: Callable[[str], int] = scalar_tiles.sparse


def _counting(pack: Callable[..., Fields], recipe: Callable[[str, int], tiles.Recipe] | None) -> _Screen:
    return _Screen(pack, recipe, lambda *_: 8 * ROUNDING, sums=False)


_DIRECT = ("l2", "power", "grid", *(f"quarters{step + 1}" for step in range(tiles.GRID_NORMS)))
_CANONICAL = _Screen(operands.canonical, None, lambda *_: 4 * ROUNDING, False, lambda _: scalar_tiles.canonical())
_SCREENS = {
    "integer": _Screen(partial(operands.products, integer=True), tiles.recipe),
    "short": _Screen(partial(operands.products, integer=True, short=True), tiles.recipe),
    "float": _Screen(operands.products, tiles.recipe),
    **dict.fromkeys(_DIRECT, _Screen(operands.direct, tiles.recipe, _summed)),
    "max": _Screen(operands.direct, tiles.recipe, lambda *_: 4 * ROUNDING, sums=False),
    "bits": _counting(operands.two_levels, bit_tiles.recipe),
    "sets": _counting(operands.sets, bit_tiles.recipe),
    "unequal": _Screen(operands.unscaled, bit_tiles.recipe, _summed, sums=False),
    "sparse": _Screen(operands.sparse, None),
    "sparse counts": _counting(operands.sparse, None),
    "canonical": _CANONICAL,
    # These give canonical distances as the keys of a tight screen.
    "lean": _CANONICAL,
    "lean sums": replace(_CANONICAL, sums=True),
}


class Pairing:
    """Two panels ready for a kernel: one record per metric. Several metrics need the `grid` screen.

    `for_nearest` allows lower bounds of −inf, which is all that dot has for rows with a huge value.
    """

    def __init__(
        self,
        metrics: Sequence[Metric],
        left: Points,
        right: Points,
        frame: Frame,
        screen: str | None = None,
        *,
        for_nearest: bool = False,
    ) -> None:
        self.left, self.right, self.frame, self.screen, self.width = left, right, frame, screen, left.rows.shape[1]
        self._metrics, self._for_nearest, self._screen = metrics, for_nearest, _SCREENS[screen or "canonical"]
        self.metric = metric = metrics[0]
        self._held = dict[Points, Packed]()
        cut_off = screen not in (None, "canonical") and (metric.is_distance or for_nearest)
        scale, ceiling = frame.scale(metric, 4 if screen == "grid" else metric.p or 2, cut_off)
        forms = [self._key_form(each, scale) for each in metrics]
        self._keys = operands.Keys(metric, frame, scale, ceiling, max(form["absolute_error"] for form in forms))
        shared = {"width": self.width, "absolute_error": self._keys.absolute_error, **self._sides()}
        records = [
            form | shared | {"exact": _exact(each, left), "p": each.p or 2}
            for each, form in zip(metrics, forms, strict=True)
        ]
        #: ℓ∞ bounds a large p only from below.
        self.bounds_above = screen != "max" or metric.form == "max"
        self.struct = Struct(PAIR, *records)
        self.records = self.struct.array
        #: The distance that the kernels' float32 distances call 1.
        self.unit = 1 / (forms[0]["gain"] * forms[0]["shrink"])

    def _key_form(self, metric: Metric, scale: float) -> dict[str, Any]:
        """How keys follow from distances, and the error that does not depend on the rows."""
        width, gain, power, shrink = self.width, scale, metric.p or 1, 1.0
        if not self._screen.sums:
            power = 1
        elif metric.p is None:
            gain = 2 * scale**2
        elif power < 1:
            shrink = max(width ** (-1 / power), 2.0**-900)
        error = self._screen.error(str(self.screen), width, power)
        absolute_error = (width + 8) * 2.0 ** (-48 if metric.angular else -119 * min(power, 1))
        if not metric.is_distance:
            absolute_error += width * (2.0**-536 * scale) ** 2
        metric_index = metric.quarters - 1 if self.screen == "grid" else 0
        form = {"gain": gain, "power": power, "shrink": shrink, "growth": (1 + error) ** 2}
        return form | {"absolute_error": absolute_error, "metric_index": metric_index}

    def _sides(self) -> dict[str, Any]:
        if self.screen is None:
            return {"left": operands.side(self.left.fields), "right": operands.side(self.right.fields)}
        left, right = self._packed(self.left, "left"), self._packed(self.right, "right")
        if recipe := self._screen.recipe:
            tile, depth = tiles.dense(recipe(self.screen, left["operand"].itemsize)), left["operand"].shape[1]
        else:
            # These tiles write to their terms, and other threads may have the same points.
            tile, depth, right = self._screen.tile(self._metrics[0].form), 0, right | {"terms": right["terms"].copy()}
        sides = {"left": operands.side(self.left.fields | left), "right": operands.side(self.right.fields | right)}
        return sides | {"tile": tile, "depth": depth}

    def _packed(self, points: Points, role: str) -> Fields:
        identity = self.screen, self._keys.metric, self._keys.scale
        self._held[points] = points.packed(identity, role, partial(self._pack, points, role))
        return self._held[points][role]

    def _pack(self, points: Points, role: str, forms: Packed) -> Fields:
        name, screen = str(self.screen), self._screen
        if screen.recipe is None:
            return screen.pack(points, self._keys, role == "right")
        fields = forms.get("rows") or screen.pack(points, self._keys)
        # A sieve in front of these two screens needs both sides in rows.
        if role == "left" or name in ("integer", "grid"):
            forms["rows"] = fields
        if role == "left":
            return operands.for_left(fields, name)
        return operands.for_right(fields, name, screen.recipe(name, fields["operand"].itemsize).columns)

    def forms(self, points: Points) -> Packed:
        """This screen's packed forms of one of the two panels."""
        return self._held[points]

    def between(self, rows: np.ndarray, columns: np.ndarray) -> Pairing:
        """The same for some rows of each panel."""
        sides = self.left.only(rows), self.right.only(columns)
        return Pairing(self._metrics, *sides, self.frame, self.screen, for_nearest=self._for_nearest)

    def recheck(self, above: bool = False) -> int:
        """The address of closer bounds for what this screen leaves undecided, or 0."""
        helps = self.screen in ("integer", "short") and (form := self._metrics[0].form) in recheck.FORMS
        return recheck.dense(form, self.left.rows.itemsize, above) if helps else 0

    def distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Canonical distances of the listed pairs."""
        out = np.empty(len(rows) + BATCH)
        listed.distances(self.records, rows.astype(np.int64), columns.astype(np.int32), out)
        return out[: len(rows)]

    def matrix(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Canonical distances from a range of the left rows to all the right ones."""
        stop = self.left.count if stop is None else min(stop, self.left.count)
        out = np.empty((stop - start) * self.right.count + BATCH)
        form, suited = self._metrics[0].form, not self.left.sparse and self.width <= blocks.WIDEST
        if suited and form in blocks.FORMS and stop - start >= blocks.LEAST_ROWS:
            tile = blocks.dense(form, self.left.rows.itemsize)
            blocks.matrix(self.records, tile, start, stop, blocks.scratch_for(self.width), out)
        else:
            listed.matrix(self.records, start, stop, np.arange(self.right.count, dtype=np.int32), out)
        return out[:-BATCH].reshape(stop - start, self.right.count)


def _trial(
    metric: Metric, left: Points, right: Points, frame: Frame, screen: str, for_nearest: bool = False
) -> tuple[Pairing, np.ndarray, np.ndarray]:
    """A screen's lower and upper bounds on one tile of rows from all over the two panels."""
    samples = left.sample(TILE_ROWS, 0.25), right.sample(TILE_COLS, 0.5)
    trial = Pairing([metric], *samples, frame, screen, for_nearest=for_nearest)
    lower, upper = (aligned((TILE_ROWS, TILE_COLS), np.float32) for _ in range(2))
    listed.first_tile(trial.records, lower, upper)
    filled = slice(trial.left.count), slice(trial.right.count)
    return trial, lower[filled], upper[filled]


def promising(metric: Metric, left: Points, right: Points, frame: Frame) -> list[str]:
    """The screens to try for neighbours, without the first ones if they cannot tell a row's nearest in a trial."""
    screens = choices(metric, left, tight=False)
    while len(screens) > 1:
        lower, upper = _trial(metric, left, right, frame, screens[0], for_nearest=True)[1:]
        # No screen tells ties apart, or bounds a row that was cut off.
        vague = (upper - lower > _TIED * abs(lower)) & (upper < np.inf)
        if (vague & (lower <= np.fmin.reduce(upper, axis=1, keepdims=True))).sum(axis=1).mean() < _MOST_RIVALS:
            break
        del screens[0]
    return screens


def tight_pairing(metric: Metric, left: Points, right: Points, frame: Frame, rough: bool = False) -> Pairing:
    """The fastest screen whose bounds are close in a trial; in tight clusters a product's are not.

    `rough` bounds need be only within `ROUGH_TOLERANCE`. Their keys are the same.
    """
    *hopeful, last = choices(metric, left, tight=True)
    if rough and hopeful == ["float"] and tiles.HAS_SHORTS and left.rows.shape[1] in SHORT_WIDTHS:
        hopeful.insert(0, "short")
    for screen in hopeful:
        trial, lower, upper = _trial(metric, left, right, frame, screen)
        wide = (upper - lower > 2 * (ROUGH_TOLERANCE if rough else TOLERANCE) * lower) & (upper < np.inf)
        close = not wide.any() or np.mean(wide & (trial.matrix() != 0)) < 0.005
        del trial
        if close:
            return Pairing([metric], left, right, frame, screen)
    return Pairing([metric], left, right, frame, last)
