"""A table of any format, as Arrow arrays, and the reading that all formats share."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.bands import rejoined
from dhub.storage.inputs.checks import EmptyError, check_features
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.roles import TEXTS
from dhub.storage.inputs.tabular.blocks import Place, VectorReader, descend, number_block
from dhub.storage.inputs.tabular.columns import ColumnChoice, choose
from dhub.storage.inputs.tabular.kinds import (
    FEW_ROWS,
    SAMPLE_ROWS,
    Column,
    columns_in,
    is_list,
    is_number_type,
    is_text,
)
from dhub.storage.inputs.tabular.lists import list_blocks
from dhub.storage.inputs.tabular.side import SideColumn, starts_of
from dhub.storage.source import Source

#: All rows of the columns at the given positions, in batches of about the given height.
Batches: TypeAlias = Callable[[list[int], int], Iterator[Sequence[pa.Array]]]


@dataclass
class InputTable:
    format: str
    names: list[str]
    #: The first rows of each column in turn.
    head: Iterable[pa.Array]
    batches: Batches
    #: Whether it tells numbers from text, which CSV does not.
    typed: bool = True
    #: The columns that it marks as an index.
    index: Sequence[str] = ()
    #: How many columns can be open at once.
    most_columns: int | None = None
    #: For text, the line on which a row starts. Finding it may take a second reading.
    line_of: Callable[[int], int] | None = None
    #: For text, the decimal mark of the first rows, and then the one that the chosen columns prove.
    decimal: str | None = None
    find_decimal: Callable[[list[int]], str | None] | None = None
    #: Numeric columns as a source that needs no copy, where that is possible.
    in_place: Callable[[list[int]], Source | None] | None = None
    warnings: list[str] = field(default_factory=list)


def head_of(schema: pa.Schema, batches: Batches, most_columns: int | None = None) -> Iterator[pa.Array]:
    """The first rows of a table that is stored by columns: only a few where a cell may be an image or a book.

    A column that starts with nulls is judged by its first values.
    """
    for small, run in groupby(range(len(schema)), lambda at: is_number_type(schema.field(at).type)):
        positions, step = list(run), most_columns or len(schema)
        for part in (positions[left : left + step] for left in range(0, len(positions), step)):
            rows, found = SAMPLE_ROWS if small else FEW_ROWS, []
            for batch in batches(part, rows):
                found.append(batch)
                if sum(len(arrays[0]) for arrays in found) >= rows:
                    break
            if not found:
                yield pa.array([])
            for at, head in zip(part, map(pa.chunked_array, zip(*found, strict=True)), strict=False):
                if not small and head.null_count == len(head):
                    head = next(filter(len, (batch[0].drop_null() for batch in batches([at], 1024))), head)
                yield head


def sliced(batches: Iterable[list[pa.Array]], rows: int) -> Iterator[list[pa.Array]]:
    for arrays in batches:
        for start in range(0, len(arrays[0]), rows):
            yield [array.slice(start, rows) for array in arrays]


def columns_of(table: InputTable, request: Request) -> list[Column]:
    check_features(request.name, len(table.names) - 2, sparse=False)
    columns: list[Column] = []
    for at, (name, head) in enumerate(zip(table.names, table.head, strict=True)):
        if not len(head):
            raise EmptyError(f"{request.name} is empty: it has 0 rows.")
        for column in columns_in(name, at, head, typed=table.typed, decimal=table.decimal or "."):
            kind = "aside" if name in table.index and column.kind == "number" else column.kind
            kind = "vector" if request.options.packed and isinstance(column.example, bytes) else kind
            kind = "spelled" if request.lists and _holds_lists(head) and not column.path else kind
            size = head.nbytes // len(head)
            columns.append(replace(column, kind=kind, cell_bytes=size, is_index=name in table.index))
    table.head = ()
    if not columns:
        raise EmptyError(f"{request.name} is empty: it has 0 columns.")
    return columns


def _holds_lists(head: pa.Array) -> bool:
    """Of ids, which may be any text."""
    if is_text(head.type):
        return (head[0].as_py() or "").startswith(("[", "{", "("))
    return is_list(head.type) and not is_number_type(head.type.value_type)


def read_table(table: InputTable, request: Request) -> Contents:
    columns, folders = columns_of(table, request), _partitions(request, table.names)
    asked = {*request.wanted.values(), *request.options.drop}
    columns += [Column(name, "other", -1) for name in folders if name in asked]
    choice = choose(request, columns)
    if table.find_decimal and not (choice.is_vector or request.lists):
        table.decimal = table.find_decimal([column.source for column in choice.features])
    reading, used = _TableReading(table, request, choice, folders), set(map(id, choice.features))
    key = choice.features[0].name if choice.is_vector else None
    return Contents(
        table.format,
        reading.rows(),
        key=key,
        left_out=[c.name or "(unnamed index)" for c in columns if id(c) not in used and c.name != key],
        columns=[c.name or str(at) for at, c in enumerate(columns)] + [name for name in folders if name not in asked],
        vectors=reading.vectors,
        answered=frozenset(choice.taken.keys() & request.wanted.keys()),
        feature_names=[column.name for column in choice.features],
        is_table=True,
        warnings=table.warnings,
    )


def read_columns(table: InputTable, request: Request, columns: dict[str, Column]) -> dict[str, Any]:
    """Columns alone, such as labels and the ids beside them."""
    reading = _TableReading(table, request, ColumnChoice([], columns), {})
    reading.read_sides()
    return {what: parts[0] for what, parts in reading.vectors.items()}


def _partitions(request: Request, names: list[str]) -> dict[str, str]:
    """The columns that Hive, Spark and pandas keep in the names of folders, as in `kind=cat/part-0.parquet`."""
    pairs = (unquote(folder).partition("=") for folder in request.name.replace("\\", "/").split("/")[:-1])
    found = {name: value for name, mark, value in pairs if mark and name not in names}
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in found.items()}


class _TableReading:
    """A pass over a table, which yields the matrix and collects the labels and ids beside it."""

    def __init__(self, table: InputTable, request: Request, choice: ColumnChoice, folders: dict[str, str]) -> None:
        self._table, self._request, self._choice, self._folders = table, request, choice, folders
        self.vectors: dict[str, list[Any]] = {what: [] for what in choice.taken}

    def rows(self) -> Source | Iterator[Rows]:
        table, features = self._table, self._choice.features
        if self._request.lists:
            return list_blocks(self._batches(features), self._choice.is_vector)
        if self._choice.is_vector:
            reader = VectorReader(features[0], self._request.name, bool(self._request.options.packed))
            return (reader.read(arrays[0], place) for arrays, place in self._batches(features))
        flat = not any(column.path for column in features)
        if table.in_place and flat and (source := table.in_place([column.source for column in features])):
            self.read_sides()
            return source
        if len(features) > (table.most_columns or len(features)):
            return self._by_bands(table.most_columns or 1)
        return self._number_blocks(features)

    def read_sides(self) -> None:
        if self._choice.taken:
            for _ in self._batches([]):
                pass

    def _number_blocks(self, features: list[Column], with_sides: bool = True) -> Iterator[np.ndarray]:
        for arrays, place in self._batches(features, with_sides):
            yield number_block(arrays, features, place, self._table.decimal)

    def _by_bands(self, width: int) -> Iterator[np.ndarray]:
        """Too many columns to hold open at once: bands of them go through a temporary file."""
        features, slices = self._choice.features, []
        with tempfile.TemporaryFile(prefix="dhub-band-") as file:
            for left in range(0, len(features), width):
                height = 0
                for block in self._number_blocks(features[left : left + width], with_sides=not left):
                    file.write(np.ascontiguousarray(block).data)
                    height += len(block)
                slices.append((block.shape[1], block.dtype))
            yield from rejoined(file, slices, height, self._request.block_bytes)

    def _batches(self, features: list[Column], with_sides: bool = True) -> Iterator[tuple[list[pa.Array], Place]]:
        table, request, done = self._table, self._request, 0
        taken = self._choice.taken if with_sides else {}
        typed = table.typed or not table.line_of  # a data frame's text is text, and a CSV's may be numbers
        sides = {
            what: SideColumn(request.argument(what), request.name, what == TEXTS or (typed and c.source >= 0))
            for what, c in taken.items()
        }
        sources = sorted({column.source for column in (*features, *taken.values())} - {-1}) or [0]
        # Text is held several times over, and each of Python's strings has a size of its own.
        row_bytes = sum(c.width * (32 if c.kind == "spelled" else 8) for c in features)
        row_bytes += sum(256 + 4 * column.cell_bytes for column in taken.values())
        for batch in table.batches(sources, request.block_rows(row_bytes)):
            if not (height := len(batch[0])):
                continue
            arrays, place = dict(zip(sources, batch, strict=True)), self._place(done)
            for what, column in taken.items():
                if column.source < 0:
                    sides[what].add(pa.repeat(self._folders[column.name], height))
                else:
                    cells = descend(arrays[column.source], column, place)
                    sides[what].add(starts_of(cells) if what == TEXTS else cells)
            yield [descend(arrays[column.source], column, place) for column in features], place
            done += height
        if not done:
            raise InputError(f"{request.name} is empty: it has 0 rows.")
        pa.default_memory_pool().release_unused()  # or it counts against the budget for the rest of the run
        for what, side in sides.items():
            self.vectors[what].append(side.finish(table.decimal or "."))

    def _place(self, first_row: int) -> Place:
        def place(at: int) -> str:
            row, line_of = first_row + int(at), self._table.line_of
            where = f"line {line_of(row):,} (row {row:,})" if line_of else f"row {row:,}"
            return f"{self._request.name}, {where},"

        return place
