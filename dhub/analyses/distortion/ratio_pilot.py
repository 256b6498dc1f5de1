"""A look at a few rows, which tells a distortion sweep its typical ratio and whether float32 will do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.analyses.distortion.ratio_measures import spread
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.panel import Meeting
from dhub.folds.ratios import Wanted, fold_ratios
from dhub.kernels.ratios import PAIRS, PLAIN_FIRST

_ROWS = 96
#: Under these, float32's rounding would show in a measure.
_LEAST_SIGMA, _LEAST_SQUARED_STRESS = 3e-4, 1e-5
#: Relative to the largest. A smaller one's terms could underflow float32.
_LEAST_WEIGHT = 1e-20
#: How far, relatively, the rounding of the mean ratio may move a point's σ.
_BIAS_TOLERANCE = 3e-6
#: Rough distances need this σ, and may move the pilot's by this share.
_LEAST_ROUGH_SIGMA, _ROUGH_TOLERANCE = 3e-3, 8e-6
#: Work that takes less time canonically than packing for a screen does.
SMALL_NANOSECONDS = 2e7


def _is_near_isometry(ratios: np.ndarray, lengths: np.ndarray) -> bool:
    """Stress weighs a pair by its length squared, so it can be tiny where σ is not."""
    weights = np.square(lengths / lengths.max())
    stress = np.average(np.square(ratios - np.average(ratios, weights=weights)), weights=weights)
    return bool(np.var(ratios) < _LEAST_SIGMA or stress < _LEAST_SQUARED_STRESS)


def needs_more_digits(wanted: Wanted, sigma: float, stress: float | None) -> bool:
    """Whether a finished pass shows a near-isometry that the pilot missed, as one wild row can make it."""
    least = _LEAST_ROUGH_SIGMA if wanted.rough else _LEAST_SIGMA
    small = sigma < least / 2 or (stress is not None and stress**2 < _LEAST_SQUARED_STRESS / 2)
    return small and not wanted.canonical


def _is_biased(meeting: Meeting, image: int, scales: Wanted) -> bool:
    """Where distances take few values, their rounding errors add up in the mean instead of cancelling."""
    count, wanted = len(meeting.left.numbers), [replace(scales, canonical=each) for each in (False, True)]
    images, weights = [meeting.tight(image)] * 2, [np.ones(count)] * 2
    sums = [
        each["row_sums"] for each in fold_ratios(meeting.tight(), images, wanted, np.arange(count), 0, weights, False)
    ]
    fast, exact = (spread(sums[1], each[:, PLAIN_FIRST].sum() / each[:, PAIRS].sum()) for each in sums)
    return bool((abs(fast - exact) > _BIAS_TOLERANCE * exact).any())


def _bears_rough_distances(meeting: Meeting, image: int, scales: Wanted) -> bool:
    """Errors that do not move the σ of these few pairs move that of all pairs even less."""
    count, sigmas = len(meeting.left.numbers), []
    pairs = meeting.tight(rough=True), [meeting.tight(image, rough=True)] * 2
    wanted = [replace(scales, rough=True, canonical=each) for each in (False, True)]
    for state in fold_ratios(*pairs, wanted, np.arange(count), 0, [np.ones(count)] * 2, True):
        sums = state["row_sums"].sum(axis=0)
        sigmas.append(spread(sums, sums[PLAIN_FIRST] / sums[PAIRS]))
    return bool(sigmas[1] > _LEAST_ROUGH_SIGMA and abs(sigmas[0] - sigmas[1]) < _ROUGH_TOLERANCE * sigmas[1])


def _scales(pivot: float, length: float) -> dict[str, Any]:
    """Rounded so that dividing by either is exact in float32."""
    fraction, exponent = math.frexp(pivot)
    rounded = math.ldexp(1 / float(np.float32(1 / fraction)), exponent) if 0 < pivot < math.inf else pivot
    return {"pivot": rounded, "length": math.ldexp(0.5, math.frexp(length)[1])}


def pilot(
    session: Session, spaces: Sequence[Space], row_set: RowSet, asked: Sequence[Wanted], weights: np.ndarray | None
) -> list[Wanted]:
    """Add each embedding's typical ratio, and whether all its pairs should be computed canonically."""
    n, original = row_set.count, spaces[0]
    picked = np.sort(np.random.default_rng(0).choice(n, min(n, _ROWS), replace=False))
    meeting = session.meeting(spaces, replace(row_set, picked=picked))
    lengths, *embedded = (meeting.exact(at).matrix()[np.triu_indices(len(picked), 1)] for at in range(len(spaces)))
    length = float(np.median(lengths[lengths > 0])) if lengths.any() else original.frame.magnitude or 1
    found = []
    for at, (image, distances, wanted) in enumerate(zip(spaces[1:], embedded, asked, strict=True), 1):
        with np.errstate(all="ignore"):
            ratios = distances / lengths
        if not (usable := np.isfinite(ratios) & (ratios > 0)).any():
            pivot = (image.frame.magnitude or 1) / (original.frame.magnitude or 1)
            found.append(replace(wanted, **_scales(pivot, length), canonical=True))
            continue
        scales = _scales(float(np.median(ratios[usable])), length)
        canonical = (
            n * n / 2 * sum(space.nanoseconds("canonical") for space in (original, image)) < SMALL_NANOSECONDS
            or (weights is not None and weights.min() < _LEAST_WEIGHT)
            or _is_near_isometry(np.minimum(ratios[usable] / scales["pivot"], 1e9), lengths[usable])
        )
        only_sums = wanted == Wanted() and weights is None
        rough = not canonical and only_sums and _bears_rough_distances(meeting, at, Wanted(**scales))
        canonical = canonical or (not rough and _is_biased(meeting, at, Wanted(**scales)))
        found.append(replace(wanted, **scales, canonical=canonical, rough=rough))
    return found
