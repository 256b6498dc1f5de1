"""From Arrow arrays to rows of numbers, with errors that name the cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.cells import is_missing, to_numbers
from dhub.storage.inputs.checks import check_features
from dhub.storage.inputs.roles import flag_value
from dhub.storage.inputs.spellings import body_of, separator_of, sparse_parts
from dhub.storage.inputs.tabular.kinds import Column, is_list, is_number_type, is_sparse_struct, is_text, plain

#: Names a row of the batch for a message, as in "a.csv, line 3 (row 1),".
Place: TypeAlias = Callable[[int], str]
_ADVICE = " Correct it, or leave the column out with --drop."


def descend(array: pa.Array, column: Column, place: Place) -> pa.Array:
    """The values of `column`, out of the table's column that it lies in."""
    array = plain(array)
    for step in column.path:
        if step is None and is_list(array.type):
            for row in np.flatnonzero((lengths := _lengths(array)) != 1)[:1]:
                raise InputError(f"{place(row)} has {lengths[row]:,} vectors in {column.name}, where one belongs.")
            array = plain(array.flatten())
        elif pa.types.is_struct(array.type) and step and array.type.get_field_index(step) >= 0:
            array = plain(pc.struct_field(array, [step]))
        else:
            raise InputError(f"{place(0)} or a row soon after it, lacks {column.name}, which the first rows have.")
    return array


def _lengths(lists: pa.Array) -> np.ndarray:
    return lists.value_lengths().fill_null(0).to_numpy()


def _first(mask: pa.Array) -> int:
    return int(mask.to_numpy(False).argmax())


def numbers(array: pa.Array, place: Place, decimal: str | None = None, advice: str = "") -> np.ndarray:
    """The values of an array of numbers, or of text that spells them."""
    if array.null_count:
        raise InputError(f"{place(_first(array.is_null()))} has a missing value.{advice}")
    if is_number_type(array.type):
        values = array.to_numpy(False)
        return values.astype(np.float64) if values.dtype == object else values  # decimals
    if is_text(array.type) and decimal != ",":
        try:
            if np.isfinite(values := pc.ascii_trim_whitespace(array).cast(pa.float64()).to_numpy()).all():
                return values
        except pa.ArrowInvalid:
            pass  # the slower reading knows more spellings, and names the cell
    return to_numbers(list(map(str, array.to_pylist())), decimal, place, advice)


def number_block(arrays: list[pa.Array], columns: list[Column], place: Place, decimal: str | None) -> np.ndarray:
    def cell(column: Column) -> Place:
        return lambda row: f"{place(row)} column {column.name},"

    return np.stack([numbers(a, cell(c), decimal, _ADVICE) for a, c in zip(arrays, columns, strict=True)]).T


class VectorReader:
    """Reads a column that has a whole vector in each cell, and holds all rows to the first one's length."""

    def __init__(self, column: Column, table: str, packed: bool) -> None:
        self._name, self._table, self._packed = column.name, table, packed
        self._width: int | None = None
        #: Rows are sparse or dense as in the first batch, since Spark mixes the two.
        self._sparse: bool | None = None

    def read(self, array: pa.Array, place: Place) -> Rows:
        if array.null_count:
            raise InputError(f"{place(_first(array.is_null()))} has a null vector in {self._name}.")
        sizes: Any = None
        indices = None
        if is_text(array.type):
            sizes, indices, array = self._split(array.to_pylist(), place)
        elif is_sparse_struct(array.type):
            sizes, indices, array = (array.field(name) for name in ("size", "indices", "values"))
        elif self._packed and isinstance(array[0].as_py(), bytes):
            array = pa.array([np.frombuffer(cell, np.uint8) for cell in array.to_pylist()])
        if not is_list(array.type):
            raise InputError(f"{place(0)} holds {array.type} in {self._name}, not a vector.")
        counts = _lengths(array)
        listed = np.zeros(len(counts), bool) if indices is None else indices.is_valid().to_numpy(False)
        ends = np.cumsum(counts)
        values = self._values(plain(array.flatten()), lambda at: place(int(np.searchsorted(ends, at, "right"))))
        if self._sparse is None:
            self._sparse = bool(listed.any())
        width = self._check(
            np.where(listed, sizes.cast(pa.int64()).fill_null(0), counts) if listed.any() else counts, place
        )
        if not self._sparse and not listed.any():
            return values.reshape(-1, width)
        rows = self._scatter(values, counts, listed, indices, place)
        return rows if self._sparse else rows.toarray()

    def _values(self, flat: pa.Array, place: Place) -> np.ndarray:
        if is_text(flat.type) and (cut := pc.is_in(flat, pa.array(["...", " ...", "…"], flat.type))).true_count:
            raise InputError(
                f'{place(_first(cut))} has "..." in {self._name}: the vector was shortened when it was printed, and '
                "its values are lost. Save the vectors again as lists, with .tolist(), or as Parquet."
            )
        return numbers(flat, place, advice=f" It is in the vector in {self._name}.")

    def _split(self, cells: list[str], place: Place) -> tuple[Any, Any, pa.Array]:
        """Sizes, indices and values, as in Spark's struct; the first two are None if no cell is sparse."""
        sparse = [sparse_parts(cell) for cell in cells]
        bodies = [",".join(parts[2]) if parts else body_of(cell) for cell, parts in zip(cells, sparse, strict=True)]
        for row, body in enumerate(bodies):
            if body is None:
                raise InputError(
                    f"{place(row)} has {cells[row][:20]!r} ... {cells[row][-20:]!r} in {self._name}, which is not one "
                    "whole vector. It was cut off (spreadsheets keep 32,767 characters of a cell), or holds several."
                )
            if not sparse[row] and len(body) < 9 and is_missing(body):
                raise InputError(f"{place(row)} has a null vector in {self._name}.")
        text = pa.array([body or None for body in bodies], pa.large_string())
        separator = next(filter(None, map(separator_of, filter(None, bodies))), None)
        values = pc.split_pattern(text, separator) if separator else pc.ascii_split_whitespace(text)
        if not any(sparse):
            return None, None, values
        sizes, indices = ([parts and parts[at] for parts in sparse] for at in (0, 1))
        return pa.array(sizes, pa.int64()), pa.array(indices, pa.list_(pa.int64())), values

    def _check(self, widths: np.ndarray, place: Place) -> int:
        if self._width is None:
            self._width = int(widths[0])
            check_features(self._table, self._width, sparse=bool(self._sparse))
        for row in np.flatnonzero(widths != self._width)[:1]:
            where = place(row).removeprefix(f"{self._table}, ").removesuffix(",")
            raise InputError(
                f"{self._table} is ragged: {where} has {widths[row]:,} values and row 0 has {self._width:,}. "
                f"If {self._name} does not hold the vectors, leave it out with --drop {flag_value(self._name)}."
            )
        if not self._width:
            raise InputError(f"{place(0)} has an empty vector in {self._name}.")
        return self._width

    def _scatter(self, values: np.ndarray, counts: np.ndarray, listed: np.ndarray, indices: Any, place: Place) -> Any:
        from scipy.sparse import csr_array

        indptr = np.concatenate([[0], np.cumsum(counts)])
        where = np.arange(len(values)) - np.repeat(indptr[:-1], counts)
        if listed.any():
            for row in np.flatnonzero(listed & (_lengths(indices) != counts))[:1]:
                raise InputError(f"{place(row)} has unequal numbers of indices and values in {self._name}.")
            where[np.repeat(listed, counts)] = indices.flatten().fill_null(-1)
        for at in np.flatnonzero((where < 0) | (where >= self._width))[:1]:
            row = int(np.searchsorted(indptr, at, "right")) - 1
            raise InputError(f"{place(row)} has an index outside the {self._width:,} features of {self._name}.")
        return csr_array((values, where, indptr), shape=(len(counts), self._width))
