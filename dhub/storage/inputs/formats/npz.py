"""NumPy's .npz archives, and SciPy's sparse matrices in them. Members are streamed, never unpickled."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import decoding, matrix_shape, number_type, rows_of
from dhub.storage.inputs.contents import Contents, Request, choose_key, other_arrays
from dhub.storage.inputs.formats import npy
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.sources import blocks_of


@contextmanager
def _archive(request: Request) -> Iterator[zipfile.ZipFile]:
    with files.open_binary(request.url) as file, decoding(request.name), zipfile.ZipFile(file) as archive:
        yield archive


class _Member:
    """An array in the archive. Reads are cheap while they go forward."""

    def __init__(self, stack: ExitStack, archive: zipfile.ZipFile, key: str, name: str) -> None:
        self._file = stack.enter_context(archive.open(f"{key}.npy"))
        self.shape, self.fortran, self.dtype = npy.read_header(self._file, name)
        self._offset = self._file.tell()

    def read(self, start: int, stop: int) -> np.ndarray:
        position = self._offset + start * self.dtype.itemsize
        if position != self._file.tell():
            self._file.seek(position)
        return np.frombuffer(self._file.read((stop - start) * self.dtype.itemsize), self.dtype, stop - start)


def read_member(request: Request, key: str) -> np.ndarray:
    with _archive(request) as archive, archive.open(f"{key}.npy") as file:
        return npy.read_whole(file, f"{key} in {request.name}")


def read(request: Request) -> Contents:
    with _archive(request) as archive, ExitStack() as stack:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        members = {key: _Member(stack, archive, key, request.name) for key in keys}
    if {"format", "shape", "data"} <= set(keys):
        return Contents("sparse npz", _sparse_blocks(request))
    numeric = {key: m.shape for key, m in members.items() if m.dtype.kind not in "SU" and m.shape}
    key = choose_key(request, numeric)
    npy.refuse_pickles(f"{key} in {request.name}", members[key].dtype)
    number_type(request.name, members[key].dtype)
    shape = matrix_shape(request.name, members[key].shape)
    blocks = _unpacked_blocks(request, key) if members[key].fortran else _dense_blocks(request, key, shape)
    vectors = [name for name, member in members.items() if len(member.shape) == 1 or member.shape[1:] == (1,)]
    contents = Contents("npz", blocks, key, other_arrays(request, numeric, key))
    for name in (name for name in vectors if name in ("id", "ids") and members[name].shape[0] == shape[0]):
        if name != key and not members[name].dtype.hasobject:
            contents.vectors[CARRIED + "id"] = [read_member(request, name)]
    return contents.offer(request, vectors, lambda name: read_member(request, name))


def _dense_blocks(request: Request, key: str, shape: tuple[int, int]) -> Iterator[Rows]:
    rows, features = shape
    with _archive(request) as archive, ExitStack() as stack:
        member = _Member(stack, archive, key, request.name)
        step = request.block_rows(features * member.dtype.itemsize)
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            with decoding(rows_of(request.name, start, stop)):
                block = member.read(start * features, stop * features)
            yield block.reshape(-1, features)


def _unpacked_blocks(request: Request, key: str) -> Iterator[Rows]:
    """Rows of a column-major member lie all over it, so it is unpacked first."""
    with tempfile.TemporaryDirectory(prefix="dhub-npz-") as folder:
        path = Path(folder, "member.npy")
        with _archive(request) as archive, archive.open(f"{key}.npy") as member, path.open("wb") as copy:
            shutil.copyfileobj(member, copy)
        yield from blocks_of(npy.read(replace(request, url=str(path))).rows, request.block_bytes)


def _sparse_blocks(request: Request) -> Iterator[Rows]:
    from dhub.storage.inputs.sparse import Triplets, compressed_blocks, sorted_blocks

    with _archive(request) as archive, ExitStack() as stack:
        layout = read_member(request, "format").astype(str).item()
        shape = matrix_shape(request.name, read_member(request, "shape").tolist(), sparse=True)
        if layout not in ("csr", "csc", "coo"):
            raise InputError(f"{request.name} holds a sparse matrix in {layout} form. Save matrix.tocsr().")
        data = _Member(stack, archive, "data", request.name)
        npy.refuse_pickles(request.name, data.dtype)
        if layout != "coo":
            indptr, indices = read_member(request, "indptr"), _Member(stack, archive, "indices", request.name)
            yield from compressed_blocks(request, layout, shape, indptr, indices.read, data.read)
            return
        rows, columns = (_Member(stack, archive, key, request.name) for key in ("row", "col"))

        def triplets() -> Triplets:
            step = request.block_bytes // 16
            for start in range(0, data.shape[0], step):
                stop = min(start + step, data.shape[0])
                yield rows.read(start, stop), columns.read(start, stop), data.read(start, stop)

        yield from sorted_blocks(request, shape, triplets)
