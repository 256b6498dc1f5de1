"""Weka's and OpenML's ARFF."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import arff
import pyarrow as pa

from dhub.errors import InputError
from dhub.storage.inputs import text
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.tabular.kinds import SAMPLE_ROWS
from dhub.storage.inputs.tabular.table import InputTable, read_table

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.IGNORECASE)


class _ArffReader:
    def __init__(self, request: Request) -> None:
        self._request, self.line = request, 0

    def _lines(self) -> Iterator[str]:
        for line in text.lines(self._request):
            self.line += 1
            if found := _ATTRIBUTE.match(line):
                # Cells are converted as those of a CSV are. The library would round integers, and knows no dates.
                yield f"@attribute {found[1]} {found[2] if found[2].startswith('{') else 'string'}"
            elif line.lstrip().lower().startswith("@relation"):
                yield "@relation table"
            else:  # Weka also takes white space between values
                yield line if re.search("[,'\"{]", line) else ",".join(line.split())

    def rows(self) -> Iterator[Any]:
        """First the attributes, then each row."""
        try:
            found = arff.load(self._lines(), return_type=arff.DENSE_GEN)
            yield found["attributes"]
            yield from found["data"]
        except InputError:
            raise
        except (arff.ArffException, ValueError) as error:
            problem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
            raise InputError(f"{self._request.name}, line {self.line:,}, is not valid ARFF ({problem}).") from error


def open_table(request: Request) -> InputTable:
    text.sample(request)  # refuses an empty file
    attributes = next(_ArffReader(request).rows())

    def batches(positions: list[int], height: int) -> Iterator[list[pa.Array]]:
        rows, height = (
            islice(_ArffReader(request).rows(), 1, None),
            min(height, request.block_rows(64 * len(attributes))),
        )
        while batch := list(islice(rows, height)):
            columns = list(zip(*batch, strict=True))
            yield [pa.array(columns[at], pa.string()) for at in positions]

    def line_of(row: int) -> int:
        reader = _ArffReader(request)
        next(islice(reader.rows(), row + 1, None))
        return reader.line

    empty = [pa.array([])] * len(attributes)
    head = next(batches(list(range(len(attributes))), SAMPLE_ROWS), empty)
    return InputTable("arff", [name for name, _ in attributes], head, batches, typed=False, line_of=line_of)


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
