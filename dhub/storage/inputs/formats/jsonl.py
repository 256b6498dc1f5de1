"""JSON Lines: an object, or a bare list of numbers, on each line."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs import text
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.roles import flag_value
from dhub.storage.inputs.tabular.kinds import columns_in
from dhub.storage.inputs.tabular.table import InputTable, read_table
from dhub.storage.inputs.tabular.values import to_arrow

_BARE, _MOST_BYTES = "vector", 2**26


def _rows(lines: Iterable[str], first_line: int, request: Request) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            if number == 1 and line.strip() in ("[", "{", "[{"):
                raise _one_document(request) from error
            raise InputError(
                f"{request.name}, line {number:,}, is not a whole JSON value. It is malformed or cut off."
            ) from error
        yield row if isinstance(row, dict) else {_BARE: row}


def _holds_rows(value: object, more_than: int = 1) -> bool:
    inner = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return len(inner) > more_than and isinstance(inner[0], list | dict)


def _one_document(request: Request) -> InputError:
    """With a line that converts it, as far as its start shows where the rows are."""
    name = request.name
    table = f"pandas.read_json({name!r}, precise_float=True)"
    with suppress(ValueError, RecursionError), files.open_binary(request.url) as file:
        if rows := _rows_within(json.loads(file.read(_MOST_BYTES)), "d"):
            table = f"(lambda d: {rows})(pandas.read_json({name!r}, typ='series', precise_float=True))"
    return InputError(
        f"{name} is one JSON document, and dhub reads a row from each line. "
        + ("" if "lambda" in table else 'If each key names a row, add orient="index" to the following. ')
        + f'Convert it: {table}.rename(columns=str).to_parquet("table.parquet")'
    )


def _rows_within(value: object, path: str) -> str | None:
    """The expression for a database's answer: a list of records at any depth, or lists side by side."""
    if not isinstance(value, dict) or len(value) > 16:
        return None
    lists = {key: each for key, each in value.items() if isinstance(each, list) and len(each) > 1}
    for rows in lists.values():
        if isinstance(rows[0], list) and "columns" not in value:
            columns = [other for other in lists if len(lists[other]) == len(rows) and lists[other][0] != {}]
            named = ", ".join(f"{'id' if each == 'ids' else each!r}: {path}[{each!r}]" for each in columns)
            return f"pandas.DataFrame({{{named}}})"
    for key in (key for key, rows in lists.items() if isinstance(rows[0], dict)):
        return f"pandas.json_normalize({path}[{key!r}])"
    return next(filter(None, (_rows_within(each, f"{path}[{key!r}]") for key, each in value.items())), None)


def _widened(kind: pa.DataType, inside: bool = False) -> pa.DataType:
    """JSON writes 1.0 as 1, so the first vectors do not prove that all are whole."""
    if pa.types.is_list(kind):
        return pa.list_(_widened(kind.value_type, True))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_widened(field.type)) for field in kind])
    return pa.float64() if inside and pa.types.is_integer(kind) else kind


def _array(rows: list[dict[str, Any]], key: str, lists: bool) -> pa.Array:
    array = to_arrow([row.get(key) for row in rows])
    return array if lists else array.cast(_widened(array.type), safe=False)


def open_table(request: Request) -> InputTable:
    try:
        lines = text.sample(request)
    except text.LongLineError as error:
        raise _one_document(request) from error
    first = list(_rows(lines, 1, request))
    if len(first) == 1 and (
        any(map(_holds_rows, first[0].values())) or _holds_rows(first[0], 8) or _rows_within(first[0], "")
    ):
        raise _one_document(request)
    names = list(dict.fromkeys(key for row in first for key in row))
    head = [_array(first, name, request.lists) for name in names]
    types, seen = [array.type for array in head], set(names)

    def note_late_keys(arrays: Iterable[tuple[str, pa.Array]]) -> None:
        for name, array in arrays:
            seen.add(name)
            if any(column.kind != "other" for column in columns_in(name, 0, array.drop_null()[:16], typed=True)):
                request.options.doubt(
                    "late-keys",
                    f"{request.name}: the key {flag_value(name)} holds numbers, but would be left out because the "
                    f"first {len(first):,} rows lack it. If it is a feature, give it to every row.",
                )

    def batches(positions: list[int], _: int) -> Iterator[list[pa.Array]]:
        schema = pa.schema([(names[at], types[at]) for at in positions])
        # Beside a list of numbers no other key matters, and skipping them is faster.
        lists = any(pa.types.is_list(field.type) for field in schema)
        parsing = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore" if lists else "infer")

        def parse(piece: tuple[int, bytes]) -> list[pa.Array]:
            line, data = piece
            reading = pa.json.ReadOptions(block_size=max(2**19, 4 * data.find(b"\n")))
            try:
                found = pa.json.read_json(pa.py_buffer(data), reading, parsing)
            except pa.ArrowInvalid:  # a type changes, or a line is malformed, which Arrow does not name
                rows = list(_rows(data.decode().split("\n"), line, request))
                note_late_keys(
                    (name, _array(rows, name, request.lists)) for name in {key for row in rows for key in row} - seen
                )
                return [_array(rows, name, request.lists) for name in schema.names]
            note_late_keys((name, found[name]) for name in found.schema.names if name not in seen)
            return [found[name] for name in schema.names]

        return text.parsed(
            ((at, block.encode()) for at, block in text.blocks(request, request.block_bytes // 2)), parse
        )

    def line_of(row: int) -> int:
        return next(islice((at for at, line in enumerate(text.lines(request), 1) if line.strip()), row, None), 0)

    return InputTable("jsonl", names, head, batches, line_of=line_of)


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
