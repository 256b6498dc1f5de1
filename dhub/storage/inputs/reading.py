"""The contents of a path, an object or what `load` returned, whichever the user gave."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.fingerprints import file_fingerprint
from dhub.storage.inputs.memory import is_a, is_table, origin_of, read_object
from dhub.storage.inputs.options import SHARED, ReadOptions
from dhub.storage.inputs.recoded import as_floats, unpacked
from dhub.storage.inputs.sources import SlicedSource, blocks_of
from dhub.storage.inputs.stored import read_stored, stated_metric
from dhub.storage.inputs.transposed import transposed
from dhub.storage.locations import absolute, redact
from dhub.storage.source import Source

if TYPE_CHECKING:
    from dhub.storage.inputs.lazy import Origin

_BARCODE = re.compile("[ACGT]{10}")


def name_of(data: object) -> str:
    """What messages call an input."""
    if (origin := origin_of(data)) is not None:
        return origin.source.name
    if isinstance(data, str | os.PathLike):
        return redact(data)
    if is_a(data, "anndata", "AnnData"):
        return "the AnnData"
    return "the DataFrame" if is_table(data) else "the array"


def read_input(data: object, request: Request) -> Contents:
    if (origin := origin_of(data)) is not None and _asks_for_more(request, origin):
        return _read_again(origin, request)
    if not isinstance(data, str | os.PathLike):
        contents = read_object(data, request)
    elif os.fspath(data):
        contents = read_stored(replace(request, url=absolute(data)))
    else:
        raise NotFoundError("The input path is empty.")
    if request.options.packed:
        contents.rows = unpacked(contents.rows, request.name)
    if request.options.dtype:
        contents.rows = as_floats(blocks_of(contents.rows, request.block_bytes), request.options.dtype, request.name)
    if request.options.transpose:
        return transposed(contents, request)
    names = contents.feature_names or ()
    if contents.is_table and len(names) >= 8 and all(map(_BARCODE.search, names)):
        message = f"The columns of {request.name} are named like cells, as {names[0]} is."
        request.options.doubt("orientation", f"{message} Pass --transpose to take them as the points.")
    return contents


def metric_named_by(data: object, options: ReadOptions) -> str | None:
    if (origin := origin_of(data)) is not None:
        return origin.whole.metric
    return stated_metric(absolute(data), options) if isinstance(data, str | os.PathLike) and os.fspath(data) else None


def _new_options(request: Request, origin: Origin) -> dict[str, Any]:
    known = asdict(origin.options) | {"key": origin.whole.key}
    given = {name: value for name, value in asdict(request.options).items() if name not in SHARED}
    return {name: value for name, value in given.items() if value not in (None, (), known[name])}


def _asks_for_more(request: Request, origin: Origin) -> bool:
    """Whether it takes another key or a column, which `load` did not keep."""
    columns = [name in origin.whole.columns or not files.exists(absolute(name)) for name in request.wanted.values()]
    return any(columns) or bool(_new_options(request, origin))


def _read_again(origin: Origin, request: Request) -> Contents:
    if origin.fingerprint_at_load not in (None, file_fingerprint(origin.given)):
        raise InputError(f"{request.name} has changed since load() read it. Load it again.")
    options = replace(origin.options, **_new_options(request, origin))
    contents = read_input(origin.given, replace(request, name=name_of(origin.given), options=options))
    rows, count = origin.rows, origin.source.shape[0]
    if len(rows) == count:
        return contents
    whole, vectors = contents.rows, contents.vectors
    part = replace(contents, vectors={what: [] for what in vectors})

    def finish(found: int) -> None:
        if found != count:
            raise InputError(f"{request.name} gives {found:,} rows this way, and the slice was of {count:,}.")
        part.vectors |= {what: list(_within(parts, rows)) for what, parts in vectors.items()}

    def blocks(stream: Iterator[Any]) -> Iterator[Any]:
        found = 0
        for block in stream:
            yield from _within([block], range(rows.start - found, rows.stop - found))
            found += block.shape[0]
        finish(found)

    if isinstance(whole, Source):
        finish(whole.shape[0])
    part.rows = SlicedSource(whole, rows.start, rows.stop) if isinstance(whole, Source) else blocks(whole)
    return part


def _within(parts: Iterable[Any], rows: range) -> Iterator[Any]:
    """What lies within `rows` of arrays that follow one another."""
    top = 0
    for part in parts:
        if (start := max(rows.start - top, 0)) < (stop := min(rows.stop - top, part.shape[0])):
            yield part[start:stop]
        top += part.shape[0]
