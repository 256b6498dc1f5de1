"""The rows of a text table, read with care: slowly, but in any dress, and each with its line."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dhub.errors import InputError
from dhub.storage.inputs.cells import is_number
from dhub.storage.inputs.checks import MAX_LINE_CHARACTERS
from dhub.storage.inputs.spellings import vector_width

#: What `print(name, vector, sep=",")` writes.
_UNQUOTED_LIST = re.compile(r"(?<![^,]) ?(\[+[-+\d.]+,[-+\d.eE, ]+\]+)(?=,|$)")


class TextRecord(NamedTuple):
    line: int
    cells: list[str]


def records(lines: Iterable[str], separator: str, name: str, quoted: bool = True) -> Iterator[TextRecord]:
    """The rows that are not blank, each with the line on which it starts."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    else:  # a pair of quotation marks alone is how pandas writes a missing value in a lone column
        lines = ("nan\n" if line == '""\n' else line for line in lines)
    if separator == ",":
        lines = (_UNQUOTED_LIST.sub(r'"\1"', line) if _has_bare_list(line) else line for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))  # a cell may hold a whole vector
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=0 if quoted else csv.QUOTE_NONE)
    line = 1
    try:
        for cells in reader:
            if not quoted and '"' in "".join(cells):
                cells = list(map(unquoted, cells))
            if reader.line_num > line and any(swallows_rows(cell, separator, len(cells)) for cell in cells):
                raise csv.Error("a quotation mark opens a cell that runs over the next rows")
            if any(map(str.strip, cells)):
                yield TextRecord(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line:,}: {error}. Close or double the quotation mark, or name the --separator."
        ) from error


def without_comments(rows: Iterable[TextRecord], width: int) -> Iterator[TextRecord]:
    """A row of the table's width may be data, such as that of a hashtag."""
    return (row for row in rows if len(row.cells) == width or not re.match(r"#+(\s|$)", row.cells[0]))


def _has_bare_list(line: str) -> bool:
    return (
        (at := line.rfind("[")) >= 0
        and not line.count('"', 0, at) % 2
        and not line.count('"', at) % 2
        and '"[' not in line
    )


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def swallows_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines holds what looks like the numbers of a row, and is not a wrapped vector."""
    if "\n" not in cell or cell.count(separator) < width - 1 or cell.rstrip().endswith(("]", ")", "}")):
        return False
    parts = re.split(f"[\n{re.escape(separator)}]", cell)
    return sum(map(is_number, parts)) >= max(2, len(parts) / 2) and not vector_width(cell)


def runs_over_lines(head: list[str], separator: str) -> bool:
    """Whether the first lines have well-formed cells of several lines, which only quotation marks can make."""
    rows: list[list[str]] = []
    if any(line.count('"') % 2 for line in head):
        with suppress(csv.Error):
            rows.extend(csv.reader(head, delimiter=separator, strict=True))
    long = [swallows_rows(cell, separator, len(row)) for row in rows for cell in row if "\n" in cell]
    return bool(long) and not any(long)
