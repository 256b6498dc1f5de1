"""Vectors for a search index, written block by block as .npy, Parquet or zarr."""

from __future__ import annotations

import contextlib
import json
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from dhub.errors import InputError, OutputError
from dhub.storage import files
from dhub.storage.chunks import ChunkWriter
from dhub.storage.inputs.destination import writing
from dhub.storage.locations import absolute, is_local, redact
from dhub.storage.single_file import check_place, drafted
from dhub.storage.source import Source
from dhub.storage.stored_ids import StoredIds
from dhub.storage.stores import drafting

_ENDINGS = (".npy", ".parquet", ".zarr")
_BLOCK_VALUES, _BLOCKS_AHEAD = 2**21, 2


def _ending(path: str | os.PathLike[str]) -> str:
    if (ending := os.path.splitext(redact(path).rstrip("/"))[1].lower()) not in _ENDINGS:
        raise InputError(f"Vectors are written to a name that ends in {', '.join(_ENDINGS)}, not to {redact(path)}.")
    return ending


def _is_zarr_array(url: str) -> bool:
    fs, path = files.locate(files.child(url, "zarr.json"))
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return bool(json.loads(fs.cat_file(path))["node_type"] == "array")
    return False


def check(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse what can be known before the vectors are."""
    if _ending(path) != ".zarr" or not files.exists(absolute(path)):
        check_place(path, overwrite)
    elif not _is_zarr_array(absolute(path)):
        raise OutputError(f"{redact(path)} is not a zarr array, so dhub does not replace it. Choose another name.")
    elif not overwrite:
        raise OutputError(f"{redact(path)} exists. Pass --overwrite (overwrite=True) to replace it, or name another.")


def _blocks(vectors: Source) -> Iterator[tuple[range, np.ndarray]]:
    count, width = vectors.shape
    step = max(1, _BLOCK_VALUES // width)
    # Whole chunks, where they are not much larger, are decoded only once.
    step = -(-step // vectors.chunk_rows) * vectors.chunk_rows if vectors.chunk_rows <= 4 * step else 4 * step

    def read(start: int) -> tuple[range, np.ndarray]:
        return range(start, stop := min(start + step, count)), np.asarray(vectors.read(start, stop), "<f4")

    # The next blocks are computed while this one is written.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_BLOCKS_AHEAD, "dhub-export") as pool:
        ahead = deque[Future[tuple[range, np.ndarray]]]()
        for start in range(0, count, step):
            ahead.append(pool.submit(read, start))
            if len(ahead) > _BLOCKS_AHEAD:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


def _write_npy(path: str, vectors: Source) -> None:
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": vectors.shape})
        for _, block in _blocks(vectors):
            file.write(block.data)


def _write_parquet(path: str, vectors: Source, ids: StoredIds | np.ndarray | None) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    with contextlib.ExitStack() as stack:
        writer = None
        for rows, block in _blocks(vectors):
            numbers = np.arange(rows.start, rows.stop)
            vector = arrow.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])
            table = arrow.table({"id": numbers if ids is None else ids.take(numbers), "vector": vector})
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema, use_dictionary=False))
            writer.write_table(table)


def _write_zarr(path: str | os.PathLike[str], vectors: Source, overwrite: bool) -> None:
    url = absolute(path).rstrip("/")
    url = os.path.realpath(files.locate(url)[1]) if is_local(url) else url
    with writing("the vectors", url), drafting(url) as draft:
        writer = ChunkWriter(draft, np.dtype(np.float32), vectors.shape[1:])
        for _, block in _blocks(vectors):
            writer.append(block)
        writer.finish()
        check(path, overwrite)  # something may have appeared meanwhile
        files.move(draft, url)


def write(path: str | os.PathLike[str], vectors: Source, ids: StoredIds | np.ndarray | None, overwrite: bool) -> None:
    """A failure leaves `path` as it was. Only Parquet holds the ids."""
    check(path, overwrite)
    if _ending(path) == ".zarr":
        _write_zarr(path, vectors, overwrite)
        return
    with drafted(path, overwrite) as draft:
        _write_npy(draft, vectors) if _ending(path) == ".npy" else _write_parquet(draft, vectors, ids)
