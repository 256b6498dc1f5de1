"""pandas data frames, read in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dhub.errors import InputError
from dhub.storage.inputs.cells import holds_numbers
from dhub.storage.inputs.checks import matrix_shape, number_type
from dhub.storage.inputs.columns import SAMPLE_ROWS, Kind, select
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.sources import ArraySource
from dhub.storage.source import Rows, Source


class ColumnsSource(Source):
    shared = False

    def __init__(self, columns: list[np.ndarray], name: str) -> None:
        self.name, self._columns = name, columns
        self.shape = matrix_shape(name, (len(columns[0]), len(columns)))
        self.dtype = number_type(name, np.result_type(*{column.dtype for column in columns}))

    def read(self, start: int, stop: int) -> Rows:
        return np.stack([column[start:stop] for column in self._columns], axis=1, dtype=self.dtype)


def read_frame(frame: pd.DataFrame, request: Request) -> Contents:
    matrix_shape(request.name, frame.shape, sparse=True)
    names = [str(name) for name in frame.columns]
    columns = [column for _, column in frame.items()]
    kinds = [_kind(column) for column in columns]
    selection = select(request, names, kinds, lambda at: _sample(columns[at]))
    chosen = [columns[at] for at in selection.features]
    rows: Source | Iterator[Rows]
    if selection.is_vector:
        rows = _vector_blocks(chosen[0], request)
    elif all(isinstance(c.dtype, pd.SparseDtype) and c.dtype.fill_value == 0 for c in chosen):
        rows = ArraySource(frame.iloc[:, selection.features].sparse.to_coo(), request.name)
    else:
        rows = ColumnsSource([_numbers(column, request.name) for column in chosen], request.name)
    parts = {what: [columns[at].to_numpy()] for what, at in selection.taken.items()}
    contents = selection.contents("DataFrame", rows, parts)
    for what, name in request.wanted.items():
        if what not in parts and name in ("index", frame.index.name):
            parts[what] = [frame.index.to_numpy()]
            contents.answered |= {what}
    return contents


def _kind(column: pd.Series) -> Kind:
    if pd.api.types.is_numeric_dtype(column.dtype):
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "mM":
        return "other"
    filled = column.iloc[:SAMPLE_ROWS].dropna().tolist()
    if filled and isinstance(filled[0], list | tuple | np.ndarray):
        return "other" if any(isinstance(value, str) for value in filled[0][:1]) else "vector"
    # One typo turns a column of numbers into text, and it must not just be left out.
    return "number" if holds_numbers(map(str, filled)) else "other"


def _sample(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column.iloc[:SAMPLE_ROWS], errors="coerce").to_numpy(na_value=np.nan, dtype=complex).real


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    numbers = column if pd.api.types.is_numeric_dtype(column.dtype) else pd.to_numeric(column, errors="coerce")
    for row in np.flatnonzero(numbers.isna())[:1]:
        value = column.iloc[row]
        problem = f"holds {value[:40]!r}, which is not a number" if isinstance(value, str) else "has a missing value"
        raise InputError(
            f"{name}, row {row:,}, column {column.name}, {problem}. Correct it, or leave the column out with --drop."
        )
    if numbers is not column and isinstance(column.iloc[0], str):
        return column.to_numpy(object).astype(np.float64)  # pandas' own parser may miss the last digit
    return numbers.to_numpy(getattr(numbers.dtype, "numpy_dtype", None))


def _vector_blocks(column: pd.Series, request: Request) -> Iterator[Any]:
    features = np.size(column.iloc[0])
    step = request.block_rows(32 * features)
    for start in range(0, len(column), step):
        vectors = column.iloc[start : start + step].tolist()
        for row, vector in enumerate(vectors, start):
            if not hasattr(vector, "__len__"):
                raise InputError(f"{request.name}, row {row:,}, has a null vector in {column.name}.")
            if len(vector) != features:
                raise InputError(
                    f"{request.name} is ragged: row {row:,} has {len(vector):,} values and row 0 has {features:,}."
                )
        yield ArraySource(vectors, f"{request.name}[{start}:]" if start else request.name).read(0, step)
