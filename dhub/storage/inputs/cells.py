"""What a cell of text means: a number, a missing value or a word."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.roles import holds_ids, role_of
from dhub.storage.texts import few_distinct

_MISSING = {"", "na", "n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "–", "—", "."}
_SPREADSHEET_ERRORS = {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_TRUTH = {"true": 1.0, "false": 0.0}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_GROUPING = " \u00a0\u202f'’"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group}{_GROUPING}]\d{{3}}){{1,5}}|\d+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans({"−": "-", ",": None} | dict.fromkeys(_GROUPING)),
    ",": str.maketrans({"−": "-", ",": ".", ".": None} | dict.fromkeys(_GROUPING)),
}
_DRESSED_NUMBER = re.compile(
    r"[-+({\[<>~'=\"]*[$€£¥]?\s*[-+]?(?!\d+\.\d+\.)[\d.,]*\d\s*(?:[%$€£¥)}\]*\"-]|\s[^\W\d]{1,3})?"
)


def is_number(cell: str) -> bool:
    """Whether it is a number with either decimal mark."""
    cell = cell.strip()
    if len(cell) >= 24 and cell.isdecimal():  # a string of bits
        return False
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9]+", cell.strip()))


def is_missing(cell: str) -> bool:
    cell = cell.strip().lower()
    return cell in _MISSING or cell in _SPREADSHEET_ERRORS


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.strip().lower() in (*_TRUTH, "inf", "-inf")


def holds_numbers(column: Iterable[str]) -> bool:
    """Whether a column is meant as numbers. One with typos or units is, so that it is never just left out."""
    filled = [cell for cell in column if not is_missing(cell)]
    numbers = (is_value(cell) or (len(cell) < 24 and _DRESSED_NUMBER.fullmatch(cell.strip())) for cell in filled)
    return 2 * sum(map(bool, numbers)) >= len(filled)


def to_number(cell: str, decimal: str = ".") -> float:
    """The value, or NaN."""
    cell = cell.strip()
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PLAIN[decimal]))
    return _TRUTH.get(cell.lower(), math.nan)


def decimal_marks(cell: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]


def to_numbers(cells: list[str], decimal: str | None, place: Callable[[int], str], advice: str = "") -> np.ndarray:
    """Finite float64 values; `place` names the cell at a position. No `decimal` means no digit groups."""
    joined = "\0".join(cells)
    try:
        if "_" in joined or (decimal == "," and "." in joined):  # which `float` would misread
            raise ValueError
        plain = joined.replace(",", ".").split("\0") if decimal == "," else cells
        values = np.fromiter(map(float, plain), np.float64, len(cells))
    except ValueError:
        values = np.array([math.nan if "," in c and not decimal else to_number(c, decimal or ".") for c in cells])
    for at in np.flatnonzero(~np.isfinite(values))[:1]:
        cell = cells[at].strip()
        if is_missing(cell):
            raise InputError(f"{place(at)} has a missing value ({cell!r}).{advice}")
        if advice and is_number(cell) and not math.isinf(values[at]):
            advice = " Name the decimal mark with --decimal; a file must keep to one."
        raise InputError(f"{place(at)} holds {cell[:40]!r}, which is not a finite number.{advice}")
    return values


def to_vector(cells: Any, what: str, name: str, decimal: str = ".") -> Any:
    """Labels, ids or weights from an array of text: numbers if all are. Missing values become "" or NaN."""
    if all(map(_INTEGER.fullmatch, cells)):
        return np.fromiter(map(int, cells), np.int64, len(cells))
    if holds_ids(what):  # "007", "null" and "NA" are ids like any other
        if all(cell.endswith(".0") and _INTEGER.fullmatch(cell[:-2]) for cell in cells):
            return np.fromiter((int(cell[:-2]) for cell in cells), np.int64, len(cells))
        return cells
    if (distinct := few_distinct(cells)) is None:
        if not all(is_number(cell) or is_missing(cell) for cell in cells):
            return cells
        return np.fromiter((to_number(cell, decimal) for cell in cells), np.float64, len(cells))
    numbers = {cell: to_number(cell, decimal) for cell in distinct if is_number(cell) or is_missing(cell)}
    unread = any(math.isnan(value) and not is_missing(cell) for cell, value in numbers.items())
    if len(numbers) < len(distinct) or unread or all(map(is_missing, distinct)):
        texts = {cell: "" if cell.lower() in ("nan", *_SPREADSHEET_ERRORS) else cell for cell in distinct}
        return np.fromiter(map(texts.get, cells), object, len(cells))
    if role_of(what) == "labels":
        spelling: dict[float, str] = {}
        for cell in sorted(numbers):
            other = spelling.setdefault(numbers[cell], cell)
            if not math.isnan(numbers[cell]) and other.lstrip("+") != cell.lstrip("+"):
                raise InputError(
                    f"The labels in {name} have both {other!r} and {cell!r}, which may be one class or two. "
                    "Spell each class in one way."
                )
    values = np.fromiter(map(numbers.get, cells), np.float64, len(cells))
    whole = all(value.is_integer() and abs(value) < 2**53 for value in numbers.values())
    return values.astype(np.int64) if whole else values
