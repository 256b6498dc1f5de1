"""Files that hold one column: labels, ids or weights."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs import store, text
from dhub.storage.inputs.cells import decimal_marks, is_missing, is_number, to_vector
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.columns import ID_NAME, INDEX_NAME, LABEL_NAME
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.layout import records
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.sources import blocks_of
from dhub.storage.inputs.stored import read_file

_MEMORY = 2**28
_ID_NAME = re.compile(f"{ID_NAME.pattern}|(?i:names?|words?|tokens?)")
_WEIGHT_NAME = re.compile(r"weights?|w", re.IGNORECASE)


def read_column(
    url: str, name: str, found: str | None, what: str, rows: int | None, options: ReadOptions
) -> np.ndarray:
    request = Request(url, name, ReadOptions(encoding=options.encoding), _MEMORY)
    role = "ids" if what.endswith("ids") else "labels" if what.endswith("labels") else what
    if found in (None, "csv"):
        return _read_text(request, found == "csv", role, rows)
    if found == "parquet":
        from dhub.storage.inputs.formats import parquet

        with parquet.open_file(request) as file:
            names = file.schema_arrow.names
        return np.concatenate(parquet.read_column(request, names[_choose(name, names, role)]) or [np.empty(0)])
    if found == "zarr" and store.read_manifest(url) is None:
        from dhub.storage.inputs.formats import zarr

        if hasattr(node := zarr.open_node(url, name), "shape"):
            return zarr.read_values(node, name, slice(None))
    contents = read_file(request)
    named = [column for column in contents.columns if _pattern(role).fullmatch(column)]
    if len(named) == 1:
        contents = read_file(replace(request, wanted={role: named[0]}))
    if contents.vectors.get(role):
        return np.concatenate(contents.vectors[role])
    blocks = []
    for block in blocks_of(contents.rows, request.block_bytes):
        if role not in contents.vectors:
            if block.shape[1:] not in ((), (1,)):
                raise InputError(f"{name} holds rows of {block.shape[1]:,} values, not one column of {what}.")
            blocks.append(block)
    return np.concatenate(contents.vectors.get(role) or blocks)


def _pattern(role: str) -> re.Pattern[str]:
    return {"labels": LABEL_NAME, "ids": _ID_NAME}.get(role, _WEIGHT_NAME)


def _choose(name: str, names: list[str], role: str) -> int:
    """The only column beside an index, or the only one named for its role."""
    others = [at for at, column in enumerate(names) if not INDEX_NAME.fullmatch(column)]
    named = others if len(others) == 1 else [at for at in others if _pattern(role).fullmatch(names[at])]
    if len(named) != 1:
        raise InputError(
            f"{name} has {len(names):,} columns ({listed(names)}). For {role} it must have one, "
            f"or a header that names one {role.removesuffix('s')!r}."
        )
    return named[0]


def _read_text(request: Request, is_table: bool, role: str, rows: int | None) -> np.ndarray:
    lines = list(text.lines(request))
    if is_table:
        lines = _without_title(lines, role)
    filled = [line for line in lines if line.strip(" \t\n")]
    separator = next((mark for mark in "\t;," if filled and all(mark in line for line in filled)), None)
    if not is_table and role == "ids":
        separator = None  # a word list, whose lines are read whole
    if len(filled) == 1 and rows != 1:
        cells = [cell.strip() for cell in filled[0].split(separator)]
    elif separator:
        table = [record.cells for record in records(lines, separator, request.name)]
        at = _choose(request.name, [cell.strip() for cell in table[0]], role)
        if len({len(row) for row in table}) > 1:
            raise InputError(f"{request.name} is ragged: its rows differ in their number of cells.")
        return _typed([row[at].strip() for row in table[1:]], role, request.name)
    else:
        cells = [_cell(line, is_table) for line in filled]
    if cells and _starts_with_header(cells, role, rows, is_table):
        cells = cells[1:]
    if len(cells) != rows:  # blank lines between values are harmless only if the count is right without them
        first, last = (lines.index(filled[0]), len(lines) - lines[::-1].index(filled[-1])) if filled else (0, 0)
        for number in (at + 1 for at in range(first, last) if not lines[at].strip(" \t\n")):
            raise InputError(f"{request.name}, line {number:,}, is blank: one of the {role} is missing.")
    return _typed(cells, role, request.name)


def _without_title(lines: list[str], role: str) -> list[str]:
    """Blank out what stands above a header that names the role. Ids can be any word, so they have none."""
    for at, line in enumerate(lines[:10] if role != "ids" else ()):
        names = (name.strip('" \n') for name in re.split("[\t;,]", line))
        if any(len(name) > 1 and _pattern(role).fullmatch(name) for name in names):
            return lines if line in lines[at + 1 :] else ["\n"] * at + lines[at:]
    return lines


def _cell(line: str, is_table: bool) -> str:
    cell = line.strip(" \t\n")
    quoted = is_table and len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if quoted else cell


def _starts_with_header(cells: list[str], role: str, rows: int | None, is_table: bool) -> bool:
    first, rest = cells[0], cells[1:]
    if is_number(first) or is_missing(first) or first in rest:
        return False
    one_too_many = len(rest) == rows
    if _pattern(role).fullmatch(first) and len(first) > 1:
        return is_table or role != "ids" or one_too_many
    if rest and all(map(is_number, rest)):
        return len(cells) != rows or role != "ids"
    # Where classes repeat, a first line that never recurs and makes one too many is their title.
    return is_table and one_too_many and 2 * len(set(rest)) <= len(rest)


def _typed(cells: list[str], role: str, name: str) -> np.ndarray:
    commas = any(decimal_marks(cell) == [","] for cell in set(cells))
    for cell in set(cells) if role not in ("labels", "ids") and not commas else ():
        if "," in cell and len(decimal_marks(cell)) == 2:
            raise InputError(f"{name}: {cell} may have a decimal comma or a thousands separator. Use points.")
    return to_vector(cells, role, name, "," if commas else ".")
