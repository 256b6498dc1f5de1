"""Parquet, read page by page however large its row groups are."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError, decoding
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.tabular.table import InputTable, head_of, read_table
from dhub.storage.locations import is_local

#: What the reader holds for each open column: a dictionary, a page and its decoded form, at usual sizes.
_COLUMN_BYTES = 2**22


def arrow_damage(request: Request) -> tuple[type[Exception], ...]:
    # Arrow reports damage as OSError, which on a remote store may also be a lost connection.
    return (pa.ArrowException, OSError) if is_local(request.url) else (pa.ArrowInvalid,)


class ParquetFile:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._open: Callable[[], AbstractContextManager[IO[bytes]]] = partial(files.open_binary, request.url)
        if request.name.lower().endswith((".gz", ".bz2", ".xz")):
            self._unpack()
        with self._opened(None) as file:
            self.schema, self.metadata = file.schema_arrow, file.metadata
        if len(set(self.schema.names)) < len(self.schema):
            raise InputError(f"{request.name} has several columns of one name.")

    def _unpack(self) -> None:
        """pandas compresses only the pages of `x.parquet.gz`. A file that is compressed whole needs a copy."""
        with self._open() as file:
            if file.read(4) == b"PAR1":
                return
        copy = tempfile.TemporaryFile(prefix="dhub-parquet-")  # noqa: SIM115
        weakref.finalize(self, copy.close)
        with files.open_binary(self._request.url, compression="infer") as file, decoding(self._request.name):
            shutil.copyfileobj(file, copy)
        self._open = lambda: nullcontext(copy)

    @contextmanager
    def _opened(self, metadata: Any) -> Iterator[Any]:
        with self._open() as file, decoding(self._request.name, *arrow_damage(self._request)):
            # Without a buffer size, or with pre-buffering, a whole row group is read at once.
            yield pq.ParquetFile(
                file, metadata=metadata, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
            )

    def most_columns(self) -> int:
        tallest = max((self.metadata.row_group(at).num_rows for at in range(self.metadata.num_row_groups)), default=0)
        return max(1, self._request.memory // 4 // min(_COLUMN_BYTES, 32 * max(tallest, 1)))

    def batches(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        name, done = self._request.name, 0
        with self._opened(self.metadata) as file:
            for group in range(file.num_row_groups):
                batches = file.iter_batches(rows, [group], names, use_threads=False)
                while True:
                    with decoding(f"{name}, from row {done:,} on,", *arrow_damage(self._request)):
                        batch = next(batches, None)
                    if batch is None:
                        break
                    done += batch.num_rows
                    yield batch
        if done != self.metadata.num_rows:
            raise InputError(f"{name} is damaged: it ends in row {done:,} of {self.metadata.num_rows:,}.")


def open_table(request: Request) -> InputTable:
    file = ParquetFile(request)
    if not file.metadata.num_rows:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    names, most = file.schema.names, file.most_columns()

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        wanted = [names[at] for at in positions]
        return (batch.select(wanted).columns for batch in file.batches(wanted, rows))

    index = (file.schema.pandas_metadata or {}).get("index_columns", ())
    return InputTable("parquet", names, head_of(file.schema, batches, most), batches, index=index, most_columns=most)


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
