"""One value for each point: labels, ids and weights."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.excerpts import excerpts, in_order
from dhub.storage.inputs.joins import CARRIED, RowNames, carried_names, join_rows, telling
from dhub.storage.inputs.memory import index_of, is_table
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.roles import TEXTS, role_of
from dhub.storage.inputs.stored import binary_format, format_by_name
from dhub.storage.locations import absolute, redact
from dhub.storage.texts import Texts, TextSpool, shared

_MEMORY = 2**26
_SPELLED_GAPS = {"n/a", "<na>", "nan", "null", "?"}


def read_vector(value: object, what: str, *, rows: int | None = None, options: ReadOptions | None = None) -> np.ndarray:
    """A 1-D array from an array-like or a file. Text comes as an object array of `str`, or `Texts` for many ids.

    `rows` is the length it must have, which also settles whether a text file starts with a header.
    Only labels and texts may have `gaps`.
    """
    return read_joined(value, what, rows, options or ReadOptions(), (), "")[0]


def read_joined(
    value: object, what: str, rows: int | None, options: ReadOptions, partner: Sequence[RowNames], partner_name: str
) -> tuple[np.ndarray, str]:
    """A value for each row of the partner, and a sentence on how they were matched."""
    values, names = read_named(value, what, rows, options, telling(partner))
    place = _place(value, what)
    join = join_rows(partner, names, (partner_name, f"the {place}"), options.join)
    if join.order is not None:
        values = in_order(values, join.order) if what == TEXTS else values[join.order]
    if rows is not None and len(values) != rows:
        raise InputError(f"There are {len(values):,} {place} for {rows:,} rows.")
    return values, f"the {place} to {partner_name} {join.how}"


def read_named(
    value: object,
    what: str,
    rows: int | None = None,
    options: ReadOptions | None = None,
    partner: Sequence[RowNames] = (),
) -> tuple[np.ndarray, list[RowNames]]:
    """The values, and how they name the rows that they are for."""
    place, role = _place(value, what), role_of(what)
    if isinstance(value, str | os.PathLike):
        options = options or ReadOptions()
        request = Request(
            absolute(value), redact(value), ReadOptions(encoding=options.encoding), _MEMORY, partner=partner
        )
        found = _read_files(request, what, rows)
    elif is_table(value) and len(getattr(value, "shape", ())) == 2 and value.shape[1] > 1 < value.shape[0]:  # type: ignore[attr-defined]
        from dhub.storage.inputs.vector_files import read_frame_column

        found = read_frame_column(value, Request("", f"the {what}", ReadOptions(), _MEMORY, partner=partner), role)
    else:
        found = of_object(value, role)
    given = found.pop(role)
    values = TextSpool(excerpts(given, place)).finish() if role == TEXTS else _clean(given, place, role == "labels")
    return values, carried_names(clean_carried(found, len(values)))


def of_object(value: object, role: str) -> dict[str, Any]:
    """The values by their role, and the index or the keys that name their rows."""
    if isinstance(value, Mapping):
        return {role: list(value.values()), CARRIED + "id": np.array(list(value), object)}
    return {role: value} | dict(zip([CARRIED], index_of(value), strict=False))


def clean_carried(vectors: Mapping[str, Any], rows: int) -> dict[str, Any]:
    """Those of the carried names that stand for all rows. They were not asked for, so nothing in them is an error."""
    return {
        what: values if isinstance(values, Texts) else _clean(values, what, True)
        for what, values in vectors.items()
        if what.startswith(CARRIED) and len(values) == rows
    }


def _place(value: object, what: str) -> str:
    return f"{what} in {redact(value)}" if isinstance(value, str | os.PathLike) else what


def _read_files(request: Request, what: str, rows: int | None) -> dict[str, Any]:
    if not (urls := files.expand(request.url)):
        raise NotFoundError(f"{request.name} does not exist (given as {what}).")
    if urls == [request.url]:
        return _read_file(request, what, rows)
    from dhub.storage.inputs.shards import data_files

    shards = (replace(request, url=url, name=redact(url)) for url in data_files(request, urls, format_by_name))
    parts, spool = [], TextSpool()
    for shard in shards:
        parts.append(part := _read_file(shard, what, None))
        if TEXTS in part:
            part[TEXTS] = spool.added(excerpts(part[TEXTS], f"texts in {shard.name}"))
    return {name: joined([part[name] for part in parts if name in part]) for name in parts[0]}


def _read_file(request: Request, what: str, rows: int | None) -> dict[str, Any]:
    found = binary_format(request.url, request.name, request.options)
    if found == "npy":
        from dhub.storage.inputs.formats.npy import read_whole

        with files.open_binary(request.url) as file:
            return {role_of(what): read_whole(file, request.name)}
    from dhub.storage.inputs.vector_files import read_column

    return read_column(request, found, role_of(what), rows)


def joined(parts: list[Any]) -> Any:
    """The values of several shards or batches as one vector."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(p, Texts) or (p.dtype == object and all(isinstance(item, str) for item in p)) for p in parts):
        spool = TextSpool()
        for part in parts:
            spool.extend(part)
        return spool.finish()
    alike = len({part.dtype for part in parts}) == 1
    return np.concatenate(parts if alike else [np.asarray(part, object) for part in parts])


def check_spelling(labels: Sequence[np.ndarray | None], options: ReadOptions) -> None:
    """Stop at labels that may be one class or two, or none."""
    parts = [each for each in labels if isinstance(each, np.ndarray) and each.dtype == object]
    classes = sorted(set().union(*parts))
    if 2 * len(classes) > max(sum(map(len, parts)), 40):  # ids, which go unused
        return
    first: dict[str, str] = {}
    for name in classes:
        other = first.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".,;"), name)
        if other != name and other:
            # Two forms of one letter look the same unless they are escaped.
            show = ascii if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", other) else repr
            options.doubt(
                "labels",
                f"The labels {show(other)} and {show(name)} differ only in case, Unicode form, spaces or a final stop. "
                "If they are one class, spell it in one way.",
            )
        if name == "NA" or name.lower() in _SPELLED_GAPS:
            options.doubt("labels", f"If the label {name!r} marks rows without a label, leave those cells empty.")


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
