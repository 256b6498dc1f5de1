"""What the rest of dhub may ask of a metric. The metrics themselves stand in `metric.py`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dhub.arrays import Rows
from dhub.metrics.caveats import Caveat
from dhub.metrics.points import Points

Accuracy = Literal["screen", "tight", "canonical"]
#: The sixteen quarter-step norms at once cost about this many times the slowest of them.
_GRID_COST = 2
#: A sparse value's copy, index and packed forms with their temporaries: for the left side, and for both.
_SPARSE_BYTES = (80, 136)
#: A row's norms, hashes and error terms with their temporaries.
_TERM_BYTES = 400
#: A panel's padding and a trial tile, in rows; and the vectors that packing uses, per feature.
_FIXED_ROWS, _FEATURE_BYTES = 400, 64


@dataclass(frozen=True)
class Screens:
    """The names of a metric's screens, each tuple from the fastest to the tightest."""

    dense: tuple[str, ...]
    #: Those whose upper bound is close too.
    tight: tuple[str, ...]
    sparse: str


@dataclass(frozen=True)
class Costs:
    """Rough nanoseconds for one feature of one pair, good enough to size tasks."""

    screen: float
    tight: float
    canonical: float
    sparse: float = 0.02


@dataclass(frozen=True, repr=False)
class Metric:
    name: str
    #: The exponent, if it is an ℓp norm.
    p: float | None
    #: The routine of `kernels.canonical` that defines it.
    form: str = field(compare=False)
    screens: Screens = field(compare=False)
    costs: Costs = field(compare=False)
    #: Multiplying all rows by c multiplies it by c ** degree.
    degree: int = field(compare=False)
    #: The power of it that obeys the triangle inequality: 1 for a true metric, and 1/2 for a squared one. Searches
    #: skip whole regions on the strength of this, so it has no default. With None they compare all pairs.
    triangle: float | None = field(compare=False)
    #: Makes `Points` of a block of rows.
    prepare: Callable[..., Points] = field(default=Points, compare=False)
    #: Whether the input holds the distances themselves.
    precomputed: bool = field(default=False, compare=False)
    #: Whether it is never negative, so that ratios of it mean something.
    is_distance: bool = field(default=True, compare=False)
    #: Whether it is 1 − cos of an angle, so that √(2d) is a Euclidean distance.
    angular: bool = field(default=False, compare=False)
    caveat: Caveat | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        # Checkpoints are named after this.
        return f"Metric(name={self.name!r}, p={self.p!r})"

    @property
    def is_euclidean(self) -> bool:
        return self.p == 2

    @property
    def quarters(self) -> int:
        return quarters_of(self.p or 0)

    @property
    def is_product(self) -> bool:
        return "float" in self.screens.dense

    @property
    def label(self) -> str:
        return f"p={self.p:g}" if self.name == "minkowski" else self.name

    def to_dict(self, prefix: str = "") -> dict[str, Any]:
        return {f"{prefix}metric": self.name, f"{prefix}p": self.p}

    def points(self, values: Rows, lean: bool = False) -> Points:
        """Rows of their working type, ready to be paired. `lean` ones are never packed, and so never screened."""
        return self.prepare(values, lean=lean)

    def can_overflow(self, magnitude: float, features: float) -> bool:
        """Whether a distance between rows of such values may exceed float64."""
        if not self.degree or not magnitude:
            return False
        return 1 + self.degree * math.log2(magnitude) + math.log2(features) / (self.p or 1) >= 1024

    def packed_bytes(
        self, features: float, itemsize: int, *, sparse: bool = False, lean: bool = False, left_only: bool = False
    ) -> int:
        """The most memory that a row of `Points` takes beside its values, temporaries included.

        For `sparse` rows, `features` counts the stored values.
        """
        if self.precomputed:
            return _TERM_BYTES
        if sparse:
            return int(features * _SPARSE_BYTES[0 if left_only else 1]) + _TERM_BYTES
        # Angular rows whose squares would leave float64 are rescaled in a copy.
        total = (features * 8 if self.angular and itemsize == 8 else 0) + _TERM_BYTES
        if lean:
            return int(total)
        size = max(self._operand_bytes(screen, itemsize) for screen in {*self.screens.dense, *self.screens.tight})
        # The left side's sieve comes in both forms.
        left = size + 2 if self.is_product else size
        return int(total + (features + 2) * (left if left_only else 2 * size))

    def _operand_bytes(self, screen: str, itemsize: int) -> int:
        # The integer screen's share covers its sieve and the samples that are packed beside it.
        fixed = {"canonical": 0, "integer": 4, "float": 4, "bits": 2, "sets": 2}
        # Any other screen holds a copy of the rows.
        return fixed.get(screen, 8 if self.angular else itemsize)

    def fixed_bytes(self, features: float, itemsize: int, *, sparse: bool = False, lean: bool = False) -> int:
        """The most that a panel takes beside `packed_bytes` for each of its rows."""
        if sparse or self.precomputed:
            return _FIXED_ROWS * _TERM_BYTES
        row = _TERM_BYTES if lean else self.packed_bytes(features, itemsize)
        return int(_FIXED_ROWS * row + _FEATURE_BYTES * features)

    def pair_nanoseconds(self, width: float, sparse: bool, accuracy: Accuracy = "screen") -> float:
        """The rough cost of a pair of rows that store `width` values each."""
        if self.precomputed:
            return 5
        if sparse:
            merged = accuracy == "canonical" or self.screens.sparse == "canonical"
            return 3 + width * (4 if merged else self.costs.sparse)
        return 0.3 + width * getattr(self.costs, accuracy)


def quarters_of(p: float) -> int:
    """4p if p is one of 0.25, 0.5, ..., 4, else 0."""
    return int(4 * p) if p <= 4 and float(4 * p).is_integer() else 0


def joint_nanoseconds(metrics: Sequence[Metric], width: float, sparse: bool) -> float:
    """What a pair costs when it is screened under all these metrics in one pass."""
    if len(metrics) == 1 or sparse:
        return sum(metric.pair_nanoseconds(width, sparse) for metric in metrics)
    on_grid = [metric.costs.screen for metric in metrics if metric.quarters]
    others = sum(metric.costs.screen for metric in metrics if not metric.quarters)
    return width * (min(sum(on_grid), _GRID_COST * max(on_grid, default=0)) + others) + len(metrics)
