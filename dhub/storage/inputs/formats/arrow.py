"""Arrow's file and stream formats, of which Feather is the first, and a Hugging Face `save_to_disk` folder."""

from __future__ import annotations

import json
import mmap
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError, decoding, listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats.parquet import arrow_damage
from dhub.storage.inputs.tabular.kinds import SAMPLE_ROWS
from dhub.storage.inputs.tabular.table import InputTable, read_table
from dhub.storage.locations import is_local, redact

_SMALL_BATCH = 2**26


def _batches(request: Request, positions: list[int] | None, rows: int, warnings: list[str]) -> Any:
    with files.open_binary(request.url) as file, decoding(request.name, *arrow_damage(request)):
        start = file.read(6)
        if start.startswith(b"FEA1"):
            raise InputError(f"{request.name} is in Feather's first version. Save it again with pandas' to_feather.")
        file.seek(0)
        # A writer may put all rows into one batch. Mapped, it is read as it is needed, unless it is compressed.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_local(request.url) else None
        source = file if mapped is None else pa.py_buffer(mapped)
        if start == b"ARROW1":
            reader = pa.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(source)
        before = pa.total_allocated_bytes()
        for batch in batches:
            held = batch.nbytes if mapped is None else pa.total_allocated_bytes() - before
            if 2 * held > max(request.memory, _SMALL_BATCH) and not warnings:
                warnings.append(
                    f"{request.name} has batches of {held / 1e6:,.0f} MB that can only be read whole, which may exceed "
                    "--memory. Parquet, or an uncompressed local file, is read in smaller parts."
                )
            for first in range(0, len(batch), rows):
                yield _copied(batch.slice(first, rows), positions)
                if mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
                    mapped.madvise(mmap.MADV_DONTNEED)  # pages that were read count as resident until then
            del batch
            pa.default_memory_pool().release_unused()


def _copied(part: pa.RecordBatch, positions: list[int] | None) -> pa.RecordBatch:
    """A view would keep its whole batch alive while the next is decoded."""
    (part := part if positions is None else part.select(positions)).validate()
    return pa.RecordBatch.from_arrays([pa.concat_arrays([column]) for column in part.columns], schema=part.schema)


def _split_files(request: Request) -> list[Request]:
    """The files of a saved data set, which its folder lists: others in it are caches of `map` and `filter`."""

    def entry(name: str, key: str) -> Any:
        with files.open_binary(files.child(request.url, name)) as file, decoding(f"{request.name}/{name}"):
            return json.load(file)[key]

    if files.exists(files.child(request.url, "dataset_dict.json")):
        splits = [f"{request.name.rstrip('/')}/{split}" for split in entry("dataset_dict.json", "splits")]
        if len(splits) != 1:
            raise InputError(f"{request.name} holds {len(splits)} splits. Name one: {listed(splits)}.")
        url = files.child(request.url, splits[0].rpartition("/")[2])
        return _split_files(replace(request, url=url, name=splits[0]))
    urls = [files.child(request.url, shard["filename"]) for shard in entry("state.json", "_data_files")]
    return [replace(request, url=url, name=redact(url)) for url in urls]


def open_table(request: Request) -> InputTable:
    parts = _split_files(request) if request.options.format == "huggingface" else [request]
    warnings: list[str] = []
    with closing(batch for part in parts for batch in _batches(part, None, SAMPLE_ROWS, [])) as heads:
        if (head := next(heads, None)) is None:
            raise EmptyError(f"{request.name} is empty: it has 0 rows.")

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        return (batch.columns for part in parts for batch in _batches(part, positions, rows, warnings))

    index = (head.schema.pandas_metadata or {}).get("index_columns", ())
    return InputTable(
        request.options.format or "arrow", head.schema.names, head.columns, batches, index=index, warnings=warnings
    )


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
