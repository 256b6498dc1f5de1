"""Every secondary distance, each one value. docs/definitions.md has the formulas."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from dhub import defaults
from dhub.metrics.base import Metric
from dhub.rescalings.base import Rescaling
from dhub.rescalings.differences import DIFFERENCE, SQUARED_DIFFERENCE
from dhub.rescalings.ratios import RATIO, SQUARED_RATIO
from dhub.rescalings.shared_neighbors import SHARED_NEIGHBORS
from dhub.rescalings.tails import NORMAL_TAILS
from dhub.search.reductions import scales
from dhub.storage.source import Source


def _itself(values: np.ndarray, n: int) -> np.ndarray:
    return values


def _saturated(values: np.ndarray, n: int) -> np.ndarray:
    return -np.expm1(-values)


def _halved(values: np.ndarray, n: int) -> np.ndarray:
    return values / 2


def _share(values: np.ndarray, n: int) -> np.ndarray:
    return 1 - (n - values) / n


@dataclass(frozen=True, kw_only=True)
class _Named:
    name: str
    #: A few words for a report's glossary.
    meaning: str
    #: The secondary distance of a ranked value, among n rows. What would saturate is ranked before it does.
    reported: Callable[[np.ndarray, int], np.ndarray] = _itself
    #: How many neighbours a row needs, or None for `reduction_k`.
    least_neighbors: int | None = None
    #: Whether the corpus's statistics may be taken against other rows.
    takes_reference: bool = False
    #: The argument that tunes it, beside `reduction_k`.
    setting: Literal["strength", "temperature"] | None = None
    #: The default of a strength.
    usual_strength: float | None = None
    #: For a vector index. It ranks as the distance plus a "bias", which is −1/2 times the corpus's statistic, or as
    #: the distance over the root of that statistic, its "scale".
    serves_as: Literal["bias", "scale"] | None = None
    #: The one metric that it is defined for, if there is one.
    only_under: str | None = None

    @property
    def needs_distances(self) -> bool:
        """Whether negative values, such as dot's, would make it meaningless."""
        return True

    def suits(self, metric: Metric) -> bool:
        return metric.name == self.only_under if self.only_under else metric.is_distance or not self.needs_distances


@dataclass(frozen=True, kw_only=True)
class MutualProximity(_Named):
    """It counts over the whole corpus for each pair, so it has a search of its own, in `mutual`."""


@dataclass(frozen=True, kw_only=True)
class Rescaled(_Named):
    """A formula of a pair's distance and its two rows' statistics."""

    statistics: Callable[[scales.Fitting], Source]
    rescaling: Rescaling
    #: If its last statistic is divided by: what makes that 0, with {q} for `reduction_k`.
    zero_scale: str | None = None
    #: Whether the queries have no statistics, so that a self-join is not symmetric.
    corpus_only: bool = False

    @property
    def needs_distances(self) -> bool:
        return not self.rescaling.signed


@dataclass(frozen=True, kw_only=True)
class Whitening(_Named):
    """It maps the rows themselves, in `whitening`, and then ranks them by cosine."""


Reduction = MutualProximity | Rescaled | Whitening
REDUCTIONS: dict[str, Reduction] = {}


def add(reduction: Reduction) -> None:
    REDUCTIONS[reduction.name] = reduction


def names_where(holds: Callable[[Reduction], object]) -> str:
    return ", ".join(name for name, reduction in REDUCTIONS.items() if holds(reduction))


# d + b(c) is half of what csls ranks, if a query's statistic is 0 and a corpus row's −2 b(c).
_biased = partial(
    Rescaled, rescaling=DIFFERENCE, takes_reference=True, reported=_halved, corpus_only=True, serves_as="bias"
)
_scaled = partial(Rescaled, takes_reference=True, zero_scale="they have {q} or more copies", serves_as="scale")

add(MutualProximity(name="mp", meaning="mutual proximity", least_neighbors=0, reported=_share))
add(
    _scaled(
        name="ls",
        meaning="local scaling",
        statistics=scales.last_distance,
        rescaling=SQUARED_RATIO,
        reported=_saturated,
    )
)
add(
    Rescaled(
        name="snn", meaning="shared nearest neighbours", statistics=scales.neighbor_set, rescaling=SHARED_NEIGHBORS
    )
)
add(
    Rescaled(
        name="mp_gauss",
        meaning="mutual proximity with normal tails",
        statistics=scales.mean_and_deviation,
        rescaling=NORMAL_TAILS,
        takes_reference=True,
        least_neighbors=1,
        zero_scale="all their distances are equal",
        reported=_saturated,
    )
)
add(
    _scaled(
        name="nicdm",
        meaning="scaling by the mean distance to neighbours",
        statistics=scales.mean_distance,
        rescaling=RATIO,
    )
)
add(
    Rescaled(
        name="csls",
        meaning="cross-domain similarity local scaling",
        statistics=scales.mean_distance,
        rescaling=DIFFERENCE,
        takes_reference=True,
        serves_as="bias",
    )
)
add(
    Rescaled(
        name="dsl",
        meaning="DisSimLocal",
        statistics=scales.centroid_gap,
        rescaling=SQUARED_DIFFERENCE,
        only_under="euclidean",
    )
)
add(
    Whitening(
        name="whiten",
        meaning="centring, and evening out the variance along the corpus's principal axes",
        setting="strength",
        usual_strength=1.0,
        least_neighbors=0,
        only_under="cosine",
    )
)
add(
    _biased(
        name="nnn",
        meaning="nearest-neighbour normalisation",
        statistics=scales.mean_distance,
        setting="strength",
        usual_strength=defaults.STRENGTH,
    )
)
add(
    _biased(
        name="inverted_softmax",
        meaning="each row's similarities normalised over the bank",
        statistics=scales.soft_nearest,
        setting="temperature",
        least_neighbors=1,
    )
)
add(
    _biased(
        name="sinkhorn",
        meaning="a bias under which every row draws an equal share of the bank",
        statistics=scales.balanced_nearest,
        setting="temperature",
        least_neighbors=1,
    )
)
