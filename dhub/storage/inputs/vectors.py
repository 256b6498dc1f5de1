"""One value for each point: labels, ids and weights."""

from __future__ import annotations

import os
from itertools import chain
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.roles import role_of
from dhub.storage.inputs.stored import binary_format
from dhub.storage.locations import absolute, redact
from dhub.storage.texts import Texts, TextSpool, shared


def read_vector(value: object, what: str, *, rows: int | None = None, options: ReadOptions | None = None) -> np.ndarray:
    """A 1-D array from an array-like or a file. Text comes as an object array of `str`, or `Texts` for many ids.

    `rows` is the length it must have, which also settles whether a text file starts with a header.
    Only labels may have `gaps`.
    """
    place = what
    if isinstance(value, str | os.PathLike):
        place = f"{what} in {redact(value)}"
        value = _read_file(absolute(value), redact(value), what, rows, options or ReadOptions())
    values = _clean(value, place, role_of(what) == "labels")
    if rows is not None and len(values) != rows:
        raise InputError(f"There are {len(values):,} {place} for {rows:,} rows.")
    return values


def _read_file(url: str, name: str, what: str, rows: int | None, options: ReadOptions) -> Any:
    if not files.exists(url):
        raise NotFoundError(f"{name} does not exist (given as {what}).")
    found = binary_format(url, name, options)
    if found == "npy":
        from dhub.storage.inputs.formats.npy import read_whole

        with files.open_binary(url) as file:
            return read_whole(file, name)
    from dhub.storage.inputs.vector_files import read_column

    return read_column(url, name, found, what, rows, options)


def joined(parts: list[Any]) -> Any:
    """The values of several shards or batches as one vector."""
    if len(parts) == 1:
        return parts[0]
    if all(part.dtype == object for part in parts) and all(isinstance(item, str) for item in chain(*parts)):
        return TextSpool(chain(*parts)).finish()
    alike = len({part.dtype for part in parts}) == 1
    return np.concatenate(parts if alike else [np.asarray(part, object) for part in parts])


def gaps(values: np.ndarray | Texts) -> np.ndarray:
    """Which rows have no label: NaN among numbers, and empty text."""
    if isinstance(values, Texts):
        return values.lengths() == 0
    return values == "" if values.dtype == object else values != values


def _clean(value: object, place: str, may_lack: bool) -> Any:
    if isinstance(value, Texts):
        _refuse_missing(gaps(value) & (not may_lack), place)
        return shared(value) if may_lack else value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = value.tolist()
    try:
        # NumPy would turn a NaN among strings into the text "nan".
        values = np.array(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"The {place} must be one value for each row: {error}") from error
    if values.ndim == 2 and 1 in values.shape:
        values = values.reshape(-1)
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise InputError(f"The {place} must be one value for each row, not {values.dtype} of shape {values.shape}.")
    values = (
        values.astype(values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind in "biuf"
        else _typed(values, place)
    )
    if not may_lack:
        _refuse_missing(gaps(values), place)
    return values


def _typed(values: np.ndarray, place: str) -> np.ndarray:
    """Numbers if all are, and else text."""
    items = values.tolist()
    if all(type(item) is str for item in items):
        return values.astype(object, copy=False)
    if any(isinstance(item, list | tuple | dict | np.ndarray) for item in items):
        raise InputError(f"The {place} must be one number or text for each row, not several.")
    missing = np.array([_is_missing(item) for item in items], bool)
    present = [item for item, absent in zip(items, missing, strict=True) if not absent]
    if all(isinstance(item, int | float | np.number | np.bool_) for item in present):
        numbers = np.array(present, np.float64 if missing.any() else None)
        if numbers.dtype.kind in "biuf" and numbers.tolist() == present:  # long ids must not round
            return (
                np.insert(numbers, np.flatnonzero(missing) - np.arange(missing.sum()), np.nan)
                if missing.any()
                else numbers
            )
    return np.array(["" if absent else _as_text(item) for item, absent in zip(items, missing, strict=True)], object)


def _as_text(item: object) -> str:
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def _is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _refuse_missing(missing: np.ndarray, place: str) -> None:
    if missing.any():
        raise InputError(f"The {place} have no value for row {missing.argmax():,} ({missing.sum():,} in all).")
