"""Files that hold one column: labels, ids, texts or weights."""

from __future__ import annotations

import csv
import importlib
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs import store, text
from dhub.storage.inputs.cells import decimal_marks, is_missing, is_number, to_vector
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.ids import keys_of
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.records import records, unquoted
from dhub.storage.inputs.roles import ID_NAME, INDEX_NAME, LABEL_NAME, TEXTS, holds_ids, is_id_column
from dhub.storage.inputs.sources import blocks_of
from dhub.storage.inputs.stored import read_file
from dhub.storage.inputs.vectors import joined, of_object
from dhub.storage.texts import TextSpool

_HEAD_LINES = 1000
_TABLES = ("parquet", "arrow", "jsonl", "arff")
_ID_NAME = re.compile(f"{ID_NAME.pattern}|(?i:names?|words?|tokens?)")
_LABEL_NAME = re.compile(f"{LABEL_NAME.pattern}|groups?", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"doc(ument)?s?([ _-]?id)?", re.IGNORECASE)
_WEIGHT_NAME = re.compile(r"weights?|w", re.IGNORECASE)
_TEXT_NAME = re.compile(r"texts?", re.IGNORECASE)


def read_column(request: Request, found: str | None, role: str, rows: int | None) -> dict[str, Any]:
    """The values by their role, and what the file carries to name their rows."""
    url, name = request.url, request.name
    if found is None and name.lower().endswith(".json") and (listing := _json_values(request, role)):
        return listing
    if found in (None, "csv") and role == TEXTS:
        return _read_texts(request, found == "csv", rows)
    if found in (None, "csv"):
        return _read_text(request, found == "csv", role, rows)
    if found in _TABLES:
        return _read_table(
            importlib.import_module(f"dhub.storage.inputs.formats.{found}").open_table(request), request, role
        )
    if found == "zarr" and store.read_manifest(url) is None:
        from dhub.storage.inputs.formats import zarr

        if hasattr(node := zarr.open_node(url, name), "shape"):
            return {role: zarr.read_values(node, name, slice(None))}
    contents = read_file(request)
    named = [column for column in contents.columns if _pattern(role).fullmatch(column)]
    if len(named) == 1:
        contents = read_file(replace(request, wanted={role: named[0]}))
    blocks = []
    for block in blocks_of(contents.rows, request.block_bytes) if not contents.vectors.get(role) else ():
        if role not in contents.vectors:
            if block.shape[1:] not in ((), (1,)):
                raise InputError(f"{name} holds rows of {block.shape[1]:,} values, not one column of {role}.")
            blocks.append(block)
    carried = {
        CARRIED + "id" if what == "ids" else what: parts for what, parts in contents.vectors.items() if what != role
    }
    return {what: joined(parts) for what, parts in carried.items() if parts} | {
        role: joined(contents.vectors.get(role) or blocks)
    }


def read_frame_column(frame: Any, request: Request, role: str) -> dict[str, Any]:
    from dhub.storage.inputs.formats.frame import open_frame

    table, indexes = open_frame(frame, request)
    return _read_table(table, request, role) | ({CARRIED: joined(indexes)} if indexes else {})


def _json_values(request: Request, role: str) -> dict[str, Any] | None:
    """A list of values or of records, or an object that gives a value for each id."""
    try:
        found = json.loads("".join(text.lines(request)))
    except ValueError:
        return None
    if isinstance(found, list) and found and isinstance(found[0], dict):
        import pandas as pd

        return read_frame_column(pd.DataFrame(found), request, role)
    return of_object(found, role)


def _pattern(role: str) -> re.Pattern[str]:
    patterns = {"labels": _LABEL_NAME, "ids": _ID_NAME, "documents": _DOCUMENT_NAME, TEXTS: _TEXT_NAME}
    return patterns.get(role, _WEIGHT_NAME)


def _read_table(opened: Any, request: Request, role: str) -> dict[str, Any]:
    """The only column beside those that name the rows, or the only one named for its role."""
    from dhub.storage.inputs.tabular import columns, table

    found = table.columns_of(opened, request)
    naming = columns.naming_columns(request, found) if len(found) > 1 else {}
    used = {id(column) for what, column in naming.items() if role != "ids" or what == CARRIED}
    others = [column for column in found if id(column) not in used and not INDEX_NAME.fullmatch(column.name)]
    named = others if len(others) == 1 else [column for column in others if _pattern(role).fullmatch(column.name)]
    if role == "ids" and len(named) > 1:
        named = [column for column in named if is_id_column(column.name)]
    if len(named) != 1:
        raise InputError(
            f"{request.name} has {len(found):,} columns ({listed([column.name for column in found])}). For {role} it "
            f"must have one beside its ids, or a header that names one {role.removesuffix('s')!r}."
        )
    if opened.find_decimal and role not in ("labels", TEXTS) and not holds_ids(role):
        opened.decimal = opened.find_decimal([named[0].source])
    naming = {what: column for what, column in naming.items() if column is not named[0]}
    return table.read_columns(opened, request, {role: named[0]} | naming)


def _read_text(request: Request, is_table: bool, role: str, rows: int | None) -> dict[str, Any]:
    head = list(islice(text.lines(request), _HEAD_LINES))
    title = _title_lines(head, role) if is_table else 0
    filled = [line for line in head[title:] if line.strip(" \t\n;,") or (line.strip() and not is_table)]
    # A list of words has its lines read whole.
    marks = "\t;," if filled and (is_table or role != "ids") else ""
    separator = next((mark for mark in marks if _splits(filled, mark)), None)
    if marks and not separator and all(" " in line.strip() for line in filled):
        separator = " " if _names_a_row(filled[-1].split()[:1], request) else None
    if len(filled) == 1 and rows != 1 and len(head) < _HEAD_LINES:
        cells = np.array([cell.strip() for cell in filled[0].split(separator)], object)
    elif separator:
        return _read_separated(request, role, separator, filled[0], head.index(filled[0]) + 1)
    else:
        lines = enumerate(chain.from_iterable(io.StringIO(block) for _, block in text.blocks(request, 2**18)))
        cells = TextSpool("" if at < title else _cell(line, role, is_table) for at, line in lines).finish()
    return {role: _typed(_values(cells, request.name, role, rows, is_table), role, request.name)}


def _read_separated(request: Request, role: str, separator: str, first_line: str, line: int) -> dict[str, Any]:
    from dhub.storage.inputs.formats.csv import open_table

    first = [unquoted(cell.strip()) for cell in first_line.split(separator)]
    titled = not first[0] or any(is_id_column(cell) or _pattern(role).fullmatch(cell) for cell in first)
    is_data = not titled and _names_a_row(first, request)
    options = replace(request.options, separator=separator, header=0 if is_data else line)
    return _read_table(open_table(replace(request, options=options)), request, role)


def _read_texts(request: Request, is_table: bool, rows: int | None) -> dict[str, Any]:
    """Prose holds commas and blank lines. So only a table's first line, or an id and a tab, shows several columns."""
    first = next(text.lines(request), "")
    if is_table:
        marks = (mark for mark in "\t;," if mark in re.sub('"[^"]*("|$)', "", first))
        if separator := next(marks, None):
            return _read_separated(request, TEXTS, separator, first, 1)
        cells = _lone_cells(request)
    elif "\t" in first and (is_id_column(name := first.split("\t")[0]) or _names_a_row([name], request)):
        return _read_separated(request, TEXTS, "\t", first, 1)
    else:
        cells = text.lines(request)
    values = TextSpool(cells).finish()
    has_header = len(values) - 1 == rows and (is_table or _TEXT_NAME.fullmatch(first.strip()))
    return {TEXTS: values[1:] if has_header else values}


def _lone_cells(request: Request) -> Iterator[str]:
    csv.field_size_limit(max(csv.field_size_limit(), text.MAX_LINE_CHARACTERS))
    reader = csv.reader(text.lines(request))
    try:
        yield from map(",".join, reader)
    except csv.Error as error:
        raise InputError(f"{request.name}, line {reader.line_num:,}: {error}.") from error


def _names_a_row(cells: list[str], request: Request) -> bool:
    """Whether one of the cells is an id of the input that these values are for."""
    keys = keys_of(np.array(cells, object))
    return any(np.isin(keys_of(names.values), keys).any() for names in request.partner)


def _splits(lines: list[str], mark: str) -> bool:
    if all(mark in line for line in lines):
        return True
    with suppress(InputError):  # a cell of several lines, in which the last row may end
        widths = [len(row.cells) for row in records(lines, mark, "")]
        return len(widths) < len(lines) and len(set(widths[:-1])) == 1 and widths[0] > 1
    return False


def _title_lines(head: list[str], role: str) -> int:
    """How many lines stand above a header that names the role."""
    for at, line in enumerate(head[:10]):
        names = [name.strip('" \n') for name in re.split("[\t;,]", line)]
        # Ids can be any word, so only `id` beside other names makes a header.
        if role == "ids" and (len(names) < 2 or any(map(is_number, names)) or not any(map(is_id_column, names))):
            continue
        if any(len(name) > 1 and _pattern(role).fullmatch(name) for name in names):
            return 0 if line in head[at + 1 :] else at
    return 0


def _cell(line: str, role: str, is_table: bool) -> str:
    cell = line.strip(" \t\n")
    # A pair of quotation marks alone is how pandas writes a missing value in a lone column.
    return (unquoted(cell) or ("nan" if cell == '""' and role != "ids" else "")) if is_table else cell


def _values(cells: Any, name: str, role: str, rows: int | None, is_table: bool) -> Any:
    """The cells of a file's lines, without a header. A blank line is a gap if only that makes the count right."""
    filled = np.flatnonzero(np.fromiter(map(bool, cells), bool, len(cells)))
    if not len(filled):
        return cells[:0]
    top, first, stop = 0, int(filled[0]), int(filled[-1]) + 1
    one_too_many = rows in (len(filled) - 1, stop - first - 1)
    if _is_header(cells[first], cells[first + 1 : stop], role, one_too_many, len(filled) == rows, is_table):
        top = first = first + 1
        filled = filled[1:]
    values = cells[first:stop]
    if role == "labels" and len(filled) < len(values) and len(filled) != rows == len(cells) - top:
        return cells[top:]  # where there are gaps, the first and the last rows may have one too
    if len(filled) == len(values) or (role == "labels" and len(filled) != rows == len(values)):
        return values
    if len(filled) != rows and len(filled) < stop - filled[0]:
        blank = int(filled[np.argmax(np.diff(filled) > 1)]) + 2
        raise InputError(f"{name}, line {blank:,}, is blank: one of the {role} is missing.")
    return TextSpool(filter(None, values)).finish()


def _is_header(first: str, rest: Any, role: str, one_too_many: bool, count_fits: bool, is_table: bool) -> bool:
    if is_number(first) or is_missing(first) or first in iter(rest):
        return False
    if _pattern(role).fullmatch(first) and len(first) > 1:
        return is_table or role != "ids" or one_too_many
    if len(rest) and all(is_number(cell) or is_missing(cell) for cell in rest):
        return not count_fits or role != "ids"
    # Where classes repeat, a first line that never recurs and makes one too many is their title.
    some = rest[: 2**16]
    return is_table and one_too_many and 2 * len(set(some)) <= len(some)


def _typed(cells: Any, role: str, name: str) -> Any:
    with_commas = {cell for cell in cells if "," in cell} if not holds_ids(role) else set()
    commas = any(decimal_marks(cell) == [","] for cell in with_commas)
    for cell in with_commas if role != "labels" and not commas else ():
        if len(decimal_marks(cell)) == 2:
            raise InputError(f"{name}: {cell} may have a decimal comma or a thousands separator. Use points.")
    return to_vector(cells, role, name, "," if commas else ".")
