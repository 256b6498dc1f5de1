"""One value for each point: labels, ids and weights."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.stored import binary_format
from dhub.storage.locations import absolute, redact


def read_vector(value: Any, what: str, *, rows: int | None = None, options: ReadOptions | None = None) -> np.ndarray:
    """A 1-D array from an array-like or a file. Text comes as an object array of `str`.

    `rows` is the length it must have, which also settles whether a text file starts with a header.
    """
    place = what
    if isinstance(value, str | os.PathLike):
        place = f"{what} in {redact(value)}"
        value = _read_file(absolute(value), redact(value), what, rows, options or ReadOptions())
    values = _clean(value, place)
    if rows is not None and len(values) != rows:
        raise InputError(f"There are {len(values):,} {place} for {rows:,} rows.")
    return values


def _read_file(url: str, name: str, what: str, rows: int | None, options: ReadOptions) -> Any:
    if not files.exists(url):
        raise NotFoundError(f"{name} does not exist (given as {what}).")
    found = binary_format(url, name)
    if found == "npy":
        from dhub.storage.inputs.formats.npy import read_whole

        with files.open_binary(url) as file:
            return read_whole(file, name)
    from dhub.storage.inputs.vector_files import read_column

    return read_column(url, name, found, what, rows, options)


def _clean(value: Any, place: str) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"The {place} have no value for row {np.argwhere(value.mask)[0][0]:,}.")
    try:
        # NumPy would turn a NaN among strings into the text "nan".
        values = np.array(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"The {place} must be one value for each row: {error}") from error
    if values.ndim == 2 and 1 in values.shape:
        values = values.reshape(-1)
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise InputError(f"The {place} must be one value for each row, not {values.dtype} of shape {values.shape}.")
    if values.dtype.kind in "biuf":
        _refuse_missing(values != values, place)
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    items = values.tolist()
    _refuse_missing(np.array([_is_missing(item) for item in items], bool), place)
    if any(isinstance(item, list | tuple | dict | np.ndarray) for item in items):
        raise InputError(f"The {place} must be one number or text for each row, not several.")
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        numbers = np.array(items)
        if numbers.dtype.kind in "biuf" and numbers.tolist() == items:  # long ids must not round
            return numbers
    return np.array([_as_text(item) for item in items], object)


def _as_text(item: object) -> str:
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def _is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _refuse_missing(missing: np.ndarray, place: str) -> None:
    if missing.any():
        raise InputError(f"The {place} have no value for row {missing.argmax():,} ({missing.sum():,} in all).")
