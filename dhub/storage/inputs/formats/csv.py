"""Text tables: CSV, TSV and columns between spaces.

Arrow parses them. From the first block that it refuses, or might misread, Python's slower parser goes on, which
takes rows that are padded or blank and names the line of one that is wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs import text
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.layout import TextLayout, find_decimal, find_layout
from dhub.storage.inputs.records import TextRecord, records, swallows_rows, unquoted, without_comments
from dhub.storage.inputs.tabular.table import InputTable, read_table
from dhub.storage.source import Source

_TOTAL = re.compile(r"(grand )?totals?:?|summe?|gesamt", re.IGNORECASE)
_PLAIN = re.compile(r" *[-+]?\d*[.,]?\d+(e[-+]?\d+)? *", re.IGNORECASE)


class _Doubt(Exception):
    """A block needs the careful parser."""


class _CsvReader:
    def __init__(self, request: Request, layout: TextLayout) -> None:
        self._request, self._layout = request, layout
        self._numbers: list[int] = []
        self._decimal: str | None = None
        #: The cells of text in the last row that was read.
        self.last: list[str] = []

    def settle(self, features: list[int]) -> str | None:
        self._numbers, self._decimal = features, find_decimal(self._request, self._layout, features)
        return self._decimal

    def arrays(self, rows: list[TextRecord], positions: list[int]) -> list[pa.Array]:
        width = len(self._layout.names)
        for line, cells in rows:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise InputError(
                    f"{self._request.name}, line {line:,}, has {len(cells):,} cells where the table has {width:,} "
                    "columns. The row is ragged or cut off, or --separator or --header is needed."
                )
        columns = list(zip(*(row.cells for row in rows), strict=False))
        return [pa.array(columns[at], pa.string()) for at in positions]

    def records(self, first_row: int) -> Iterator[TextRecord]:
        layout, request = self._layout, self._request
        found = records(text.lines(request), layout.separator, request.name, layout.quoted)
        rows = (record for record in found if record.line >= layout.sample[0].line)
        return islice(without_comments(rows, len(layout.names)), first_row, None)

    def batches(self, positions: list[int], _: int) -> Iterator[list[pa.Array]]:
        done = 0
        try:
            for arrays in text.parsed(self._blocks(), lambda block: self._parsed(block, positions)):
                done += len(arrays[0])
                yield arrays
            return
        except (_Doubt, pa.ArrowInvalid):
            rows, size = [], 0
        for record in self.records(done):
            rows.append(record)
            size, self.last = size + 64 * len(record.cells) + len("".join(record.cells)) + 128, record.cells
            if size > self._request.block_bytes:
                yield self.arrays(rows, positions)
                rows, size = [], 0
        if rows:
            yield self.arrays(rows, positions)

    def _blocks(self) -> Iterator[bytes]:
        """Pieces of the file that end outside quotation marks, if those come in pairs."""
        held, size = "", self._request.block_bytes // 2
        for _, block in text.blocks(self._request, size, self._layout.sample[0].line):
            block, held = held + block, ""
            if self._layout.quoted and '"' in block and block.count('"') % 2:
                end, odd = len(block), True
                while odd:
                    end, stop = block.rfind("\n", 0, end - 1) + 1, end
                    odd ^= bool(block.count('"', end, stop) % 2)
                block, held = block[:end], block[end:]
            if len(held) > 2 * size:
                raise _Doubt
            if block:
                yield block.encode()
        if held:
            raise _Doubt

    def _parsed(self, data: bytes, positions: list[int]) -> list[pa.Array]:
        layout, numbers = self._layout, set(self._numbers)
        names = list(map(str, range(max(len(layout.names), len(layout.sample[0].cells)))))
        # Words and numbers in another dress come as text, which is converted later.
        floats = {at for at in numbers if _PLAIN.fullmatch(layout.sample[0].cells[at])}
        several_lines = layout.quoted and b'"' in data
        found = pa.csv.read_csv(
            pa.py_buffer(data),
            pa.csv.ReadOptions(column_names=names, block_size=len(data) // pa.cpu_count() + 2**20),
            pa.csv.ParseOptions(
                delimiter=layout.separator, quote_char='"' if layout.quoted else False, newlines_in_values=several_lines
            ),
            pa.csv.ConvertOptions(
                column_types={name: pa.float64() if at in floats else pa.string() for at, name in enumerate(names)},
                null_values=[],
                decimal_point=self._decimal or ".",
            ),
        ).combine_chunks()
        arrays = [column.chunk(0) if column.num_chunks else pa.array([]) for column in found.columns]
        if not len(found):
            return [arrays[at] for at in positions]
        texts = [at for at in range(len(names)) if at not in floats]
        for at in texts:
            arrays[at] = self._checked(arrays[at], several_lines, at >= len(layout.names))
        if floats and not np.isfinite(np.concatenate([arrays[at].to_numpy() for at in floats])).all():
            raise _Doubt
        if not floats and np.logical_and.reduce([pc.match_substring_regex(a, r"^\s*$") for a in arrays]).any():
            raise _Doubt  # a blank row
        self.last = [arrays[at][-1].as_py() for at in texts]
        if len(names) - 1 in texts and self.last[-1].endswith("\n") and not data.endswith(b'\n"\n'):
            raise _Doubt  # after a lone quotation mark, as in 5", the block was cut inside a cell
        return [arrays[at] for at in positions]

    def _checked(self, cells: pa.Array, several_lines: bool, surplus: bool) -> pa.Array:
        separator, width = self._layout.separator, len(self._layout.names)
        if surplus and pc.sum(pc.binary_length(cells)).as_py():
            raise _Doubt
        if several_lines and (
            pc.starts_with(cells, ' "').true_count
            or any(swallows_rows(cell, separator, width) for cell in cells.to_pylist() if "\n" in cell)
        ):
            raise _Doubt
        if not self._layout.quoted and pc.starts_with(cells, '"').true_count:
            return pa.array(map(unquoted, cells.to_pylist()), pa.string())
        return cells

    def line_of(self, row: int) -> int:
        return next(self.records(row)).line


def _open(request: Request) -> tuple[InputTable, _CsvReader]:
    layout = find_layout(request)
    layout = replace(layout, sample=list(without_comments(layout.sample, len(layout.names))) or layout.sample)
    reader, first = _CsvReader(request, layout), "".join(layout.sample[0].cells)
    head = reader.arrays(layout.sample, list(range(len(layout.names))))
    decimal = request.options.decimal or ("," if layout.separator != "," and "." not in first else None)
    table = InputTable("csv", layout.names, head, reader.batches, typed=False, line_of=reader.line_of)
    table.decimal, table.find_decimal = decimal, reader.settle
    return table, reader


def open_table(request: Request) -> InputTable:
    return _open(request)[0]


def read(request: Request) -> Contents:
    table, reader = _open(request)
    contents = read_table(table, request)
    if contents.key is None and not isinstance(contents.rows, Source):
        contents.rows = _without_totals(contents.rows, reader, request.name)
    return contents


def _without_totals(blocks: Iterator[Rows], reader: _CsvReader, name: str) -> Iterator[Rows]:
    rows, sums = 0, np.zeros(1)
    for block in blocks:
        with np.errstate(over="ignore", invalid="ignore"):
            rows, sums = rows + block.shape[0], sums + block.sum(axis=0)
        yield block
    if any(_TOTAL.fullmatch(cell.strip()) for cell in reader.last) and np.allclose(sums / 2, block[-1], 1e-3):
        raise InputError(f"{name}, line {reader.line_of(rows - 1):,}, holds the column totals. Remove it.")
