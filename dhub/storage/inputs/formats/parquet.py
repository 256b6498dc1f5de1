"""Parquet with a list column or numeric columns, read page by page however large its row groups are."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.extras import require
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError, check_features, decoding
from dhub.storage.inputs.columns import SAMPLE_ROWS, Kind, Selection, select
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.locations import is_local

pa = require("pyarrow", "parquet", "A Parquet file")
pq = require("pyarrow.parquet", "parquet", "A Parquet file")

#: What the reader holds for each open column: a dictionary, a page and its decoded form, at usual sizes.
_COLUMN_BYTES = 2**22


def _damage(request: Request) -> tuple[type[Exception], ...]:
    # Arrow reports damage as OSError, which on a remote store may also be a lost connection.
    return (pa.ArrowException, OSError) if is_local(request.url) else (pa.ArrowInvalid,)


@contextmanager
def open_file(request: Request) -> Iterator[Any]:
    with files.open_binary(request.url) as file, decoding(request.name, *_damage(request)):
        # Without a buffer size, or with pre-buffering, a whole row group is read at once.
        yield pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)


def _batches(request: Request, names: list[str], rows: int) -> Iterator[Any]:
    done = 0
    with open_file(request) as file:
        for group in range(file.num_row_groups):
            batches = file.iter_batches(rows, [group], names, use_threads=False)
            while True:
                with decoding(f"{request.name}, from row {done:,} on,", *_damage(request)):
                    batch = next(batches, None)
                if batch is None:
                    break
                done += batch.num_rows
                yield batch
        if done != file.metadata.num_rows:
            raise InputError(f"{request.name} is damaged: it ends in row {done:,} of {file.metadata.num_rows:,}.")


def _is_number(kind: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def _kind(field: Any, index: list[Any]) -> Kind:
    kind = getattr(field.type, "storage_type", field.type)
    if _is_number(kind):
        return "index" if field.name in index else "number"
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return "vector" if is_list and _is_number(kind.value_type) else "other"


def _numpy_type(kind: Any) -> np.dtype:
    return np.dtype(np.float64 if pa.types.is_decimal(kind) else pa.array([], kind).to_numpy(False).dtype)


def read(request: Request) -> Contents:
    with open_file(request) as file:
        schema, metadata = file.schema_arrow, file.metadata
        index = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    if not metadata.num_rows:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    names, kinds = schema.names, [_kind(field, index) for field in schema]
    if len(set(names)) < len(names):
        raise InputError(f"{request.name} has several columns of one name.")
    tallest = max(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    band = max(1, request.memory // 4 // min(_COLUMN_BYTES, 32 * tallest))
    samples: dict[str, np.ndarray] = {}

    def sample(at: int) -> np.ndarray:
        if names[at] not in samples:
            wanted = [n for n, kind in zip(names[at:], kinds[at:], strict=True) if kind in ("number", "index")]
            batch = next(_batches(request, wanted[:band], SAMPLE_ROWS))
            samples.update({name: batch.column(name).to_numpy(False) for name in wanted[:band]})
        return samples[names[at]]

    selection = select(request, names, kinds, sample)
    parts = {what: read_column(request, names[at]) for what, at in selection.taken.items()}
    if selection.is_vector:
        blocks = _vector_blocks(request, names[selection.features[0]])
    else:
        dtype = np.result_type(*{_numpy_type(schema.field(at).type) for at in selection.features})
        blocks = _number_blocks(request, selection, dtype, band, metadata.num_rows)
    return selection.contents("parquet", blocks, parts)


def read_column(request: Request, name: str) -> list[np.ndarray]:
    columns = (batch.column(name) for batch in _batches(request, [name], 2**16))
    return [np.array(c.to_pylist(), object) if c.null_count else c.to_numpy(False) for c in columns]


def _first_null(column: Any) -> int:
    return int(column.is_null().to_numpy(False).argmax())


def _vector_blocks(request: Request, name: str) -> Iterator[np.ndarray]:
    first = next(_batches(request, [name], 1)).column(name)[0].as_py()
    features, row = len(first or ()), 0
    check_features(request.name, features, sparse=False)
    for batch in _batches(request, [name], request.block_rows(8 * features) if features else 1):
        column = getattr(batch.column(name), "storage", batch.column(name))
        if column.null_count:
            raise InputError(f"{request.name}, row {row + _first_null(column):,}, has a null vector in {name}.")
        lengths, values = column.value_lengths().to_numpy(), column.flatten()
        for at in np.flatnonzero(lengths != features)[:1]:
            raise InputError(
                f"{request.name} is ragged: row {row + at:,} has {lengths[at]:,} values and row 0 has {features:,}."
            )
        if not features:
            raise InputError(f"{request.name}, row 0, has an empty vector in {name}.")
        if values.null_count:
            raise InputError(f"{request.name}, row {row + _first_null(values) // features:,}, has a missing value.")
        yield np.asarray(values.to_numpy(False), _numpy_type(values.type)).reshape(-1, features)
        row += len(column)


def _band_blocks(request: Request, names: list[str], dtype: np.dtype) -> Iterator[np.ndarray]:
    row = 0
    for batch in _batches(request, names, request.block_rows(8 * len(names))):
        block = np.empty((len(names), batch.num_rows), dtype)
        for target, name in zip(block, names, strict=True):
            column = batch.column(name)
            if column.null_count:
                raise InputError(
                    f"{request.name}, row {row + _first_null(column):,}, column {name}, has a missing value. "
                    "Correct it, or leave the column out with --drop."
                )
            target[:] = column.to_numpy(False)
        row += batch.num_rows
        yield block.T


def _number_blocks(
    request: Request, selection: Selection, dtype: np.dtype, band: int, rows: int
) -> Iterator[np.ndarray]:
    names = [selection.names[at] for at in selection.features]
    if len(names) <= band:
        yield from _band_blocks(request, names, dtype)
        return
    # Too many columns to hold open at once: bands of them go through a temporary file.
    with tempfile.TemporaryFile() as spill:
        for left in range(0, len(names), band):
            for block in _band_blocks(request, names[left : left + band], dtype):
                spill.write(np.ascontiguousarray(block).data)
        step = request.block_rows(len(names) * dtype.itemsize)
        for start in range(0, rows, step):
            block = np.empty((min(step, rows - start), len(names)), dtype)
            for left in range(0, len(names), band):
                target = block[:, left : left + band]
                spill.seek((left * rows + start * target.shape[1]) * dtype.itemsize)
                target[:] = np.frombuffer(spill.read(target.nbytes), dtype).reshape(target.shape)
            yield block
