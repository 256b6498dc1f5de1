"""Tables in Python: pandas, Dask and polars data frames, Arrow's tables and streams, and Hugging Face data sets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.checks import EmptyError, listed, matrix_shape, number_type
from dhub.storage.inputs.computing import compute
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.memory import index_of, is_a
from dhub.storage.inputs.sources import ArraySource
from dhub.storage.inputs.tabular.kinds import SAMPLE_ROWS
from dhub.storage.inputs.tabular.table import InputTable, read_table, sliced
from dhub.storage.inputs.tabular.values import to_arrow
from dhub.storage.source import Source


class ColumnsSource(Source):
    shared = False

    def __init__(self, columns: list[np.ndarray], name: str) -> None:
        self.name, self._columns = name, columns
        self.shape = matrix_shape(name, (len(columns[0]), len(columns)))
        self.dtype = number_type(name, np.result_type(*{column.dtype for column in columns}))

    def read(self, start: int, stop: int) -> Rows:
        return np.stack([column[start:stop] for column in self._columns], axis=1, dtype=self.dtype)


def read_frame(data: Any, request: Request) -> Contents:
    table, indexes = open_frame(data, request)
    contents = read_table(table, request)
    contents.vectors |= {CARRIED: indexes} if indexes else {}
    return contents


def open_frame(data: Any, request: Request) -> tuple[InputTable, list[np.ndarray]]:
    """The table, and pandas' index of each part that has been read."""
    if is_a(data, "datasets", "DatasetDict") or is_a(data, "datasets", "IterableDatasetDict"):
        raise InputError(f"This data set has splits. Pass one of them, as in data['train']: {listed(list(data))}.")
    if hasattr(data, "to_frame"):  # a Series
        data = data.to_frame()
    indexes: list[np.ndarray] = []

    def noted(frame: Any) -> Iterator[Any]:
        indexes.extend(index_of(frame))
        yield frame

    if is_a(data, "pandas", "DataFrame"):
        matrix_shape(request.name, data.shape, sparse=True)
        table = _of_pandas(noted(data), request)
        table.in_place = lambda positions: _in_place(data, positions, request.name)
    elif is_a(data, "dask.dataframe", "DataFrame"):
        table = _of_pandas((frame for part in data.partitions for frame in noted(compute(part))), request)
    elif is_a(data, "polars", "LazyFrame"):
        table = _of_arrow(lambda rows: (part.to_arrow() for part in data.collect_batches(chunk_size=rows)), request)
    elif is_a(data, "polars", "DataFrame"):
        table = _of_arrow(lambda rows: (part.to_arrow() for part in data.iter_slices(rows)), request)
    elif hasattr(data, "with_format"):  # Hugging Face's own iteration follows select, filter and shuffle
        table = _of_arrow(data.with_format("arrow").iter, request)
    elif hasattr(data, "scanner"):  # a data set of Arrow's or Lance's
        table = _of_arrow(
            lambda rows: data.to_batches(batch_size=rows, batch_readahead=1, fragment_readahead=1), request
        )
    else:
        table = _of_arrow(lambda _: pa.RecordBatchReader.from_stream(data), request)
    return table, indexes


def _started(parts: Any, request: Request) -> tuple[Any, Iterator[Any]]:
    """The first part that has rows, and all parts from it on: some can be read only once."""
    filled = (part for part in parts if len(part))
    if (first := next(filled, None)) is None:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    return first, chain([first], filled)


def _of_arrow(read: Callable[[int], Any], request: Request) -> InputTable:
    first, parts = _started(read(1024), request)

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        return sliced(([part.column(at) for at in positions] for part in parts), rows)

    pandas = first.schema.pandas_metadata or {}
    head = first.slice(0, SAMPLE_ROWS).columns
    return InputTable("DataFrame", first.schema.names, head, batches, index=pandas.get("index_columns", ()))


def _of_pandas(frames: Iterator[Any], request: Request) -> InputTable:
    first, frames = _started(frames, request)
    names = [str(name) for name in first.columns]
    names += sorted({name for name in request.wanted.values() if name in ("index", first.index.name)} - {*names})
    for dtype in {dtype for dtype in first.dtypes if dtype.kind == "c"}:
        number_type(request.name, dtype)

    def arrays(frame: Any, positions: Any) -> Iterator[pa.Array]:
        columns = [column.array for _, column in frame.items()]
        for at in positions:
            column = columns[at] if at < len(columns) else frame.index.array
            yield to_arrow(
                column if column.dtype.name.startswith(("category", "period", "interval")) else np.asarray(column)
            )

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        for frame in frames:
            for start in range(0, len(frame), rows):
                yield list(arrays(frame.iloc[start : start + rows], positions))

    return InputTable("DataFrame", names, arrays(first.iloc[:SAMPLE_ROWS], range(len(names))), batches, typed=False)


def _in_place(frame: Any, positions: list[int], name: str) -> Source | None:
    """None leaves text and missing values to the streamed reading, which converts or names them."""
    import pandas as pd

    columns = [column for _, column in frame.items()]
    chosen = [columns[at] for at in positions if at < len(columns)]
    if len(chosen) < len(positions) or any(column.dtype.kind not in "biuf" for column in chosen):
        return None
    if all(isinstance(column.dtype, pd.SparseDtype) and column.dtype.fill_value == 0 for column in chosen):
        return ArraySource(frame.iloc[:, positions].sparse.to_coo(), name)
    if any(column.hasnans for column in chosen):
        return None
    return ColumnsSource([column.to_numpy(getattr(column.dtype, "numpy_dtype", None)) for column in chosen], name)
