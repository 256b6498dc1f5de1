"""The latest version of a Delta table.

deltalake says which files and rows are alive. Its own scan promises neither an order of rows nor a bound on memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from dhub.errors import InputError
from dhub.extras import require
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats.parquet import ParquetFile
from dhub.storage.inputs.tabular.table import InputTable, head_of, read_table
from dhub.storage.locations import redact

deltalake = require("deltalake", "delta", "A Delta table")


def open_table(request: Request) -> InputTable:
    _refuse_spark_types(request)
    try:
        table = deltalake.DeltaTable(redact(request.url))  # it takes credentials from the environment
        schema, added = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions(flatten=True))
        masks = pa.table(table.deletion_vectors())
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"{request.name} cannot be opened as a Delta table: {error}") from error
    if not len(added):
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    partitions = [name for name in added.schema.names if name.startswith("partition.")]
    alive = added.sort_by([("modification_time", "ascending"), ("path", "ascending")]).select(["path", *partitions])
    # Files of different partitions may share a name, so a mask is known by its whole path.
    kept = {url: mask.values for url, mask in zip(masks[0].to_pylist(), masks[1], strict=True) if mask.is_valid}
    by_name: dict[str, list[str]] = {}
    for url in kept:
        by_name.setdefault(_file_name(url), []).append(url)
    root = _unquoted(table.table_uri).removeprefix("file://").rstrip("/")

    def mask_of(path: str) -> Any:
        whole = _unquoted(path if "://" in path else f"{root}/{path}").removeprefix("file://")
        return next((kept[url] for url in by_name.get(_file_name(path), ()) if _unquoted(url).endswith(whole)), None)

    def opened(entry: dict[str, Any]) -> ParquetFile:
        url = entry["path"] if "://" in entry["path"] else files.child(request.url, unquote(entry["path"]))
        return ParquetFile(replace(request, url=url, name=redact(url)))

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        fields = [schema.field(at) for at in positions]
        for entry in alive.to_pylist():
            file, mask, done = opened(entry), mask_of(entry["path"]), 0
            present = set(file.schema.names)
            for batch in file.batches([name for name in map(_stored_name, fields) if name in present], rows):
                columns = [_column(field, batch, entry) for field in fields]
                if mask is not None:
                    keep = mask[done : done + len(batch)]
                    keep = pa.concat_arrays([keep, pa.repeat(True, len(batch) - len(keep))])
                    columns = [column.filter(keep) for column in columns]
                done += len(batch)
                yield columns

    most, index = opened(alive.slice(0, 1).to_pylist()[0]).most_columns(), table.metadata().partition_columns
    return InputTable("delta", schema.names, head_of(schema, batches, most), batches, index=index, most_columns=most)


def _file_name(url: str) -> str:
    return _unquoted(url).rpartition("/")[2]


def _unquoted(url: str) -> str:
    """A partition's value is quoted in its folder's name, and that again in a URL."""
    return unquote(unquote(url))


def _refuse_spark_types(request: Request) -> None:
    """deltalake panics on the types that Spark's users define, of which its vectors are one."""
    log = files.child(request.url, "_delta_log")
    for name in sorted(name for name in files.entries(log) if name.endswith(".json"))[:1]:
        with files.open_binary(files.child(log, name)) as file:
            if any(rb"\"type\":\"udt\"" in line.replace(b" ", b"") for line in file):
                raise InputError(
                    f"{request.name} has a column of Spark's own vectors, which Delta's reader cannot open. In Spark, "
                    "save the table as Parquet, or make arrays of them with pyspark.ml.functions.vector_to_array."
                )


def _stored_name(field: pa.Field) -> str:
    return (field.metadata or {}).get(b"delta.columnMapping.physicalName", field.name.encode()).decode()


def _column(field: pa.Field, batch: pa.RecordBatch, entry: dict[str, Any]) -> pa.Array:
    """A file lacks the columns by which it is partitioned, and those that were added after it."""
    stored = _stored_name(field)
    if batch.schema.get_field_index(stored) < 0:
        value = entry.get(f"partition.{field.name}", entry.get(f"partition.{stored}"))
        return pa.repeat(pa.scalar(value, field.type), len(batch))
    if stored != field.name and pa.types.is_struct(field.type):  # its fields are renamed too
        return batch[stored].view(field.type)
    return batch[stored].cast(field.type)


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
