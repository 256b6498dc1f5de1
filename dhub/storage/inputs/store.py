"""The store that conversion and staging write. docs/formats.md gives its layout."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.chunks import ChunkedArray, ChunkWriter
from dhub.storage.inputs.checks import matrix_shape, number_type, rows_of
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.sources import canonical_csr, is_sparse
from dhub.storage.locations import redact
from dhub.storage.source import Source
from dhub.storage.stores import write_array, write_group
from dhub.storage.texts import Texts, held_if_small
from dhub.storage.upgrade import upgrade_converted
from dhub.version import __version__

FORMAT_VERSION = 1
_ATTRIBUTE = "dhub_dataset"


def read_manifest(url: str) -> dict[str, Any] | None:
    """What a converted store says of itself, or None if `url` is something else."""
    fs, path = files.locate(files.child(url, "zarr.json"))
    try:
        return dict(json.loads(fs.cat_file(path))["attributes"][_ATTRIBUTE])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


class StoreWriter:
    """Writes the rows, then labels and ids, and last the mark that makes the store readable."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._manifest: dict[str, Any] = {"format_version": FORMAT_VERSION, "written_by": __version__}
        self._arrays: dict[str, Any] = {}
        write_group(url, {_ATTRIBUTE: self._manifest | {"complete": False}})

    def write_rows(self, blocks: Iterable[Rows], name: str) -> int:
        filled = (block for block in blocks if block.shape[0])
        first = next(filled, None)
        if first is None:
            raise InputError(f"{name} is empty: it has 0 rows.")
        write = self._write_sparse if is_sparse(first) else self._write_dense
        shape = write(chain([first], filled), first.shape, number_type(name, first.dtype), name)
        self._manifest["shape"] = shape
        return shape[0]

    def finish(self, vectors: Mapping[str, np.ndarray | Source], origin: Mapping[str, Any]) -> None:
        for what, values in vectors.items():
            self._arrays |= write_array(self._url, what, values)
        manifest = self._manifest | {"arrays": self._arrays, "origin": origin, "complete": True}
        write_group(self._url, {_ATTRIBUTE: manifest})

    def _write_dense(self, blocks: Iterable[Any], first: Any, dtype: np.dtype, name: str) -> tuple[int, int]:
        features = matrix_shape(name, first)[1]
        writer = ChunkWriter(files.child(self._url, "X"), dtype, (features,))
        for block in blocks:
            _check_block(block, dtype, False, name, writer.rows)
            if (width := matrix_shape(name, block.shape)[1]) != features:
                raise InputError(
                    f"{name} is ragged: row {writer.rows:,} has {width:,} values and row 0 has {features:,}."
                )
            writer.append(block.reshape(-1, features))
        self._arrays["X"] = writer.finish()
        return writer.rows, features

    def _write_sparse(self, blocks: Iterable[Any], first: Any, dtype: np.dtype, name: str) -> tuple[int, int]:
        types = {"data": dtype, "indices": np.dtype(np.int32), "indptr": np.dtype(np.int64)}
        writers = {key: ChunkWriter(files.child(self._url, f"X/{key}"), kind) for key, kind in types.items()}
        data, indices, indptr = writers.values()
        indptr.append(np.zeros(1, np.int64))
        features = longest = 0
        for block in blocks:
            _check_block(block, dtype, True, name, indptr.rows - 1)
            block = canonical_csr(block)
            features = max(features, block.shape[1])
            longest = max(longest, int(np.diff(block.indptr).max()))
            indptr.append(block.indptr[1:].astype(np.int64) + data.rows)
            data.append(block.data[: block.nnz])
            indices.append(block.indices[: block.nnz])
        shape = matrix_shape(name, (indptr.rows - 1, features), sparse=True)
        self._arrays |= {f"X/{key}": writer.finish() for key, writer in writers.items()}
        self._manifest["max_row_nnz"] = longest
        layout = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
        write_group(files.child(self._url, "X"), layout)
        return shape


def _check_block(block: Any, dtype: np.dtype, sparse: bool, name: str, row: int) -> None:
    if is_sparse(block) != sparse:
        raise InputError(f"{name} mixes sparse and dense rows, from row {row:,} on.")
    if not np.can_cast(number_type(name, block.dtype), dtype):
        raise InputError(f"{name} changes from {dtype} to {block.dtype} at row {row:,}; save it in one type.")


class StoreSource(Source):
    """The rows of a converted store."""

    def __init__(self, url: str, name: str | None = None, owner: object = None) -> None:
        self.name = name or redact(url)
        self._owner = owner  # keeps a temporary store alive
        manifest = read_manifest(url) or {}
        if manifest.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(
                f"{self.name} has store format {manifest['format_version']}, and this dhub reads format "
                f"{FORMAT_VERSION}. Upgrade dhub, or convert the data again."
            )
        if not manifest.get("complete"):
            raise InputError(f"{self.name} is an unfinished conversion. Convert again with --overwrite.")
        self._arrays = {
            key: ChunkedArray(files.child(url, key), tuple(a["shape"]), np.dtype(a["dtype"]), a["chunk_rows"])
            for key, a in manifest["arrays"].items()
        }
        origin = upgrade_converted(manifest)["origin"]
        self.settled: dict[str, Any] = origin["settled"]
        self.warnings: list[str] = origin["warnings"]
        self.left_out: list[str] = origin["left_out"]
        self.metric: str | None = origin["metric"]
        values = self._arrays.get("X") or self._arrays["X/data"]
        self.shape, self.dtype = tuple(manifest["shape"]), values.dtype
        self.shared = not files.is_private(url)
        self.read_overhead = 2 * max(each.chunk_bytes for each in self._arrays.values())
        if "X" in self._arrays:
            self.chunk_rows = values.chunk_rows
        else:
            self.nnz, self.max_row_nnz = values.shape[0], manifest["max_row_nnz"]

    def read(self, start: int, stop: int) -> Rows:
        stop = min(stop, self.shape[0])
        place = rows_of(self.name, start, stop)
        if self.nnz is None:
            return self._arrays["X"].read(start, stop, place)
        from scipy.sparse import csr_array

        indptr = self.offsets(start, stop)
        first, last = int(indptr[0]), int(indptr[-1])
        data, indices = (self._arrays[key].read(first, last, place) for key in ("X/data", "X/indices"))
        # With an int64 indptr SciPy would widen the indices too.
        indptr = (indptr - first).astype(np.int32 if last - first < 2**31 else np.int64)
        return csr_array((data, indices, indptr), shape=(stop - start, self.shape[1]))

    def offsets(self, start: int, stop: int) -> np.ndarray:
        return self._arrays["X/indptr"].read(start, stop + 1, rows_of(self.name, start, stop))

    def vectors(self) -> dict[str, np.ndarray]:
        found = {}
        for what in ("labels", "ids", "features"):
            if what in self._arrays:
                found[what] = self._read_array(what, 0, self.shape[0])
            elif f"{what}_utf8" in self._arrays:
                offsets = self._read_array(f"{what}_offsets", 0, self._arrays[f"{what}_offsets"].shape[0])
                found[what] = held_if_small(Texts(offsets, partial(self._read_array, f"{what}_utf8")))
        return found

    def _read_array(self, key: str, start: int, stop: int) -> np.ndarray:
        return self._arrays[key].read(start, stop, f"{self.name}, in {key},")


def read(request: Request) -> Contents:
    source = StoreSource(request.url, request.name)
    vectors = source.vectors()
    features = vectors.pop("features", None)
    key = "X" if request.options.key == "X" else None
    contents = Contents("dhub store", source, key, vectors={what: [part] for what, part in vectors.items()})
    contents.settled, contents.warnings = source.settled, list(source.warnings)
    contents.feature_names = None if features is None else list(features)
    contents.left_out, contents.metric = list(source.left_out), source.metric
    return contents.offer(request, list(vectors), vectors.__getitem__)
