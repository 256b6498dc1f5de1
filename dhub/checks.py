"""Checks of single arguments. Each gives the value in its plain form."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np

from dhub.errors import InputError

MAX_K, MAX_ROWS = 10_000, 2**31 - 1


def whole_number(name: str, value: object, least: int = 1, most: int = MAX_K) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: object, below: float = float("inf")) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        limit = "finite and above 0" if below == float("inf") else f"strictly between 0 and {below:g}"
        raise InputError(f"{name} must be {limit}, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, allowed: Iterable[str]) -> str:
    if (plain := str(value).strip().lower()) not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    return plain


def one_or_many(values: object) -> list[object]:
    return (
        list(values)
        if isinstance(values, Iterable) and np.iterable(values) and not isinstance(values, str)
        else [values]
    )


def several_of(name: str, values: object, allowed: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(one_of(name, value, allowed) for value in one_or_many(values)))
