"""Every metric, each one value, and the one that a user's arguments name."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from numbers import Real

from dhub.errors import InputError
from dhub.metrics.base import Costs, Metric, Screens, quarters_of
from dhub.metrics.caveats import CONSTANT_ROWS, ZERO_ROWS
from dhub.metrics.points import Points

#: Above this, p-th powers leave float32's range on ordinary data.
LARGEST_P = 20

_PRODUCTS = Screens(("integer", "float", "l2"), ("float", "l2"), "sparse")
_PRODUCT_COSTS, _GAP_COSTS = Costs(0.005, 0.018, 0.17), Costs(0.03, 0.03, 0.27)
_BIT_COSTS = Costs(0.003, 0.003, 0.25)
_QUARTER_COSTS, _POWER_COSTS = Costs(0.25, 0.25, 1.15), Costs(0.5, 0.5, 20)


def _direct(screen: str, sparse: str = "sparse") -> Screens:
    return Screens((screen,), (screen,), sparse)


#: √Σ(x − y)²
EUCLIDEAN = Metric("euclidean", 2.0, "l2", _PRODUCTS, _PRODUCT_COSTS, degree=1, triangle=1)
#: Σ|x − y|
MANHATTAN = Metric("manhattan", 1.0, "l1", _direct("quarters4"), _GAP_COSTS, degree=1, triangle=1)
#: max |x − y|
CHEBYSHEV = Metric("chebyshev", math.inf, "max", _direct("max", "canonical"), _GAP_COSTS, degree=1, triangle=1)
#: 1 − x·y / √((x·x)(y·y))
COSINE = Metric(
    "cosine",
    None,
    "cosine",
    _PRODUCTS,
    _PRODUCT_COSTS,
    degree=0,
    triangle=0.5,
    prepare=partial(Points, cosine=True),
    angular=True,
    caveat=ZERO_ROWS,
)
#: The cosine distance of the rows less their own means.
CORRELATION = replace(
    COSINE,
    name="correlation",
    form="correlation",
    prepare=partial(Points, cosine=True, centred=True),
    caveat=CONSTANT_ROWS,
)
#: The share of the features that differ.
HAMMING = Metric(
    "hamming",
    None,
    "hamming",
    Screens(("bits", "unequal"), ("bits", "unequal"), "sparse counts"),
    _BIT_COSTS,
    degree=0,
    triangle=1,
)
#: Of the features that are non-zero in either row, the share that are not in both.
JACCARD = Metric("jaccard", None, "jaccard", _direct("sets", "sparse counts"), _BIT_COSTS, degree=0, triangle=1)
#: −x·y
DOT = Metric(
    "dot",
    None,
    "dot",
    Screens(("integer", "float"), ("float",), "sparse"),
    _PRODUCT_COSTS,
    degree=2,
    triangle=None,
    is_distance=False,
)
#: The input's own entries.
PRECOMPUTED = Metric(
    "precomputed",
    None,
    "precomputed",
    _direct("canonical", "canonical"),
    Costs(0, 0, 0),
    degree=0,
    triangle=None,
    precomputed=True,
)

METRICS: dict[str, Metric] = {}


def add(*metrics: Metric) -> None:
    METRICS.update((each.name, each) for each in metrics)


add(EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, CORRELATION, HAMMING, JACCARD, DOT, PRECOMPUTED)
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "angular": "cosine"}


def minkowski(p: float) -> Metric:
    """(Σ|x − y|^p)^(1/p), under its own name if it has one."""
    for metric in METRICS.values():
        if metric.p == p:
            return metric
    if quarters := quarters_of(p):
        return Metric(
            "minkowski", p, "quarters", _direct(f"quarters{quarters}"), _QUARTER_COSTS, degree=1, triangle=min(p, 1)
        )
    # ℓ∞ bounds a large p, but only from below.
    screens = _direct("power") if p <= LARGEST_P else Screens(("max",), ("canonical",), "canonical")
    return Metric("minkowski", p, "power", screens, _POWER_COSTS, degree=1, triangle=min(p, 1))


def resolve(metric: str | None, p: float | None, prefix: str = "") -> Metric:
    """The metric that the arguments `{prefix}metric` and `{prefix}p` name together."""
    name = metric.strip().lower() if isinstance(metric, str) else metric
    name = _ALIASES.get(name, name) if isinstance(name, str) else name
    if name is not None and name not in (names := (*METRICS, "minkowski")):
        raise InputError(f"{prefix}metric must be one of {', '.join(names)}, not {metric!r}.")
    named = None if name is None or name == "minkowski" else METRICS[name]
    if p is None:
        return named or EUCLIDEAN
    exponent = math.inf if isinstance(p, str) and p == "inf" else p
    if isinstance(exponent, bool) or not isinstance(exponent, Real) or not exponent > 0:
        raise InputError(f"{prefix}p must be a number above 0, or inf, not {p!r}.")
    if named and named.p != exponent:
        raise InputError(f"{prefix}p={p} contradicts {prefix}metric={name!r}. Give only one of them.")
    return minkowski(float(exponent))
