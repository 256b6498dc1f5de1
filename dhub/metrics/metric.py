"""Which distance is meant."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dhub.errors import InputError

_NAMED_P = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
NAMES = (*_NAMED_P, "minkowski", "cosine", "dot", "precomputed")
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


@dataclass(frozen=True)
class Metric:
    name: str
    #: The norm's exponent, or None for cosine, dot and precomputed.
    p: float | None = None

    @property
    def form(self) -> str:
        """The routine that computes it."""
        if self.p is None:
            return self.name
        named = {1.0: "l1", 2.0: "l2", math.inf: "max"}
        return named.get(self.p, "quarters" if self.quarters else "power")

    @property
    def quarters(self) -> int:
        """4p if p is one of 0.25, 0.5, ..., 4, else 0."""
        return int(4 * self.p) if self.p and self.p <= 4 and (4 * self.p).is_integer() else 0

    @property
    def is_product(self) -> bool:
        return self.form in ("l2", "cosine", "dot")

    @property
    def nanoseconds(self) -> float:
        """Rough cost of one feature of one pair, good enough to size tasks."""
        if self.is_product:
            return 0.005
        return {"l1": 0.03, "max": 0.03, "quarters": 0.25}.get(self.form, 0.5)

    @property
    def label(self) -> str:
        return f"p={self.p:g}" if self.name == "minkowski" else self.name

    def to_dict(self) -> dict[str, Any]:
        return {"metric": self.name, "p": self.p}


def resolve(metric: str | None, p: float | None, prefix: str = "") -> Metric:
    """The metric that the arguments `{prefix}metric` and `{prefix}p` name together."""
    name = metric.strip().lower() if isinstance(metric, str) else metric
    name = _ALIASES.get(name, name) if isinstance(name, str) else name
    if name is not None and name not in NAMES:
        raise InputError(f"{prefix}metric must be one of {', '.join(NAMES)}, not {metric!r}.")
    if p is None:
        name = "euclidean" if name in (None, "minkowski") else name
        return Metric(str(name), _NAMED_P.get(str(name)))
    exponent = math.inf if isinstance(p, str) and p == "inf" else p
    if isinstance(exponent, bool) or not isinstance(exponent, Real) or not exponent > 0:
        raise InputError(f"{prefix}p must be a number above 0, or inf, not {p!r}.")
    if name not in (None, "minkowski") and _NAMED_P.get(str(name)) != exponent:
        raise InputError(f"{prefix}p={p} contradicts {prefix}metric={name!r}. Give only one of them.")
    named = {value: key for key, value in _NAMED_P.items()}
    return Metric(named.get(float(exponent), "minkowski"), float(exponent))
