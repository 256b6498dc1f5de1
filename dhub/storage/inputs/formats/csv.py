"""Text tables: CSV, TSV and columns between spaces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs import text
from dhub.storage.inputs.cells import holds_numbers, to_number, to_numbers, to_vector
from dhub.storage.inputs.columns import Kind, Selection, select
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.layout import Layout, Record, find_decimal, find_layout, records

_TOTAL = re.compile(r"(grand )?totals?:?|summe?|gesamt", re.IGNORECASE)


def read(request: Request) -> Contents:
    layout = find_layout(request)
    rows = [_checked(request, record, len(layout.names)) for record in layout.sample]
    columns = list(zip(*rows, strict=False))[: len(layout.names)]
    kinds: list[Kind] = ["number" if holds_numbers(column) else "other" for column in columns]
    mark = request.options.decimal or ("," if layout.separator != "," and "." not in "".join(rows[0]) else ".")
    selection = select(request, layout.names, kinds, lambda at: np.array([to_number(c, mark) for c in columns[at]]))
    decimal = find_decimal(request, layout, selection.features)
    parts: dict[str, list[np.ndarray]] = {what: [] for what in selection.taken}
    layout = replace(layout, sample=layout.sample[:1])
    return selection.contents("csv", _blocks(request, layout, selection, decimal, parts), parts)


def _checked(request: Request, record: Record, width: int) -> list[str]:
    cells = record.cells
    if len(cells) < width or "".join(cells[width:]).strip():
        raise InputError(
            f"{request.name}, line {record.line:,}, has {len(cells):,} cells where the table has {width:,} "
            "columns. The row is ragged or cut off, or --separator or --header is needed."
        )
    return cells


def _batches(request: Request, layout: Layout) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records(text.lines(request), layout.separator, request.name):
        if record.line >= layout.sample[0].line:
            batch.append(record)
            size += 64 * len(record.cells) + len("".join(record.cells)) + 128
            if size > min(request.block_bytes, 2**22):
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _blocks(
    request: Request,
    layout: Layout,
    selection: Selection,
    decimal: str | None,
    parts: dict[str, list[np.ndarray]],
) -> Iterator[np.ndarray]:
    texts: dict[str, list[str]] = {what: [] for what in parts}
    shared: dict[str, str] = {}  # one string for each class instead of one for each row
    row, sums = 0, np.zeros(len(selection.features))
    for batch in _batches(request, layout):
        block = _numbers(request, batch, selection, decimal, row)
        for what, at in selection.taken.items():
            cells = (record.cells[at].strip() for record in batch)
            texts[what] += cells if what == "ids" else (shared.setdefault(cell, cell) for cell in cells)
        row += len(block)
        with np.errstate(over="ignore", invalid="ignore"):
            sums += block.sum(axis=0)
        yield block
    if any(_TOTAL.fullmatch(cell.strip()) for cell in batch[-1].cells) and np.allclose(sums / 2, block[-1], 1e-3):
        raise InputError(f"{request.name}, line {batch[-1].line:,}, holds the column totals. Remove it.")
    for what, found in texts.items():
        parts[what].append(to_vector(found, what, request.name, decimal or "."))


def _numbers(
    request: Request, batch: list[Record], selection: Selection, decimal: str | None, first_row: int
) -> np.ndarray:
    features, width = selection.features, len(selection.names)

    def place(at: int) -> str:
        row, column = divmod(at, len(features))
        name = selection.names[features[column]]
        return f"{request.name}, line {batch[row].line:,} (row {first_row + row:,}), column {name},"

    rows = [_checked(request, record, width) for record in batch]
    cells = [row[at] for row in rows for at in features]
    advice = " Correct it, or leave the column out with --drop."
    return to_numbers(cells, decimal, place, advice).reshape(len(batch), -1)
