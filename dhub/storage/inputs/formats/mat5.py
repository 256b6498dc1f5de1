"""MATLAB's .mat files up to version 7.

SciPy reads a variable whole. That does for cells, structs and text; matrices are located here and streamed.
"""

from __future__ import annotations

import re
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import decoding, matrix_shape
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.formats.mat import MAX_VIEWS, Variable
from dhub.storage.inputs.raw import ColumnMajorSource
from dhub.storage.inputs.sources import ArraySource, blocks_of, is_sparse
from dhub.storage.inputs.sparse import compressed_blocks

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8", 16: "u1"}
_COMPRESSED, _COMPLEX, _LOGICAL = 15, 0x800, 0x200
_CELL, _STRUCT, _TEXT, _SPARSE, _NUMBERS, _OBJECT = 1, 2, 4, 5, range(6, 16), 17
_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class _Stored:
    """Where a variable lies in its file."""

    request: Request
    #: "<" or ">".
    order: str
    start: int
    size: int
    compressed: bool

    def pieces(self) -> Iterator[bytes]:
        inflater, left = zlib.decompressobj(), self.size
        with files.open_binary(self.request.url) as file:
            file.seek(self.start)
            while piece := file.read(min(left, _PIECE_BYTES)):
                left -= len(piece)
                while piece and not inflater.eof:
                    yield inflater.decompress(piece, _PIECE_BYTES) if self.compressed else piece
                    piece = inflater.unconsumed_tail
        yield inflater.flush()

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryDirectory(prefix="dhub-mat-") as folder, Path(folder, "variable").open("w+b") as file:
            file.writelines(self.pieces())
            file.seek(0)
            yield file


@dataclass(frozen=True)
class _DataElement:
    """One of the typed arrays of which a variable consists."""

    file: IO[bytes]
    dtype: np.dtype
    offset: int
    size: int

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        count = len(range(self.size // self.dtype.itemsize)[start:stop])
        self.file.seek(self.offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(count * self.dtype.itemsize), self.dtype, count)


def _parts(file: IO[bytes], order: str) -> Iterator[_DataElement]:
    """Flags, dimensions and name, then the values, or for a sparse matrix indices, pointers and values."""
    at = 8
    while True:
        file.seek(at)
        kind, size = struct.unpack(f"{order}II", file.read(8))
        offset, after = at + 8, at + 8 + size + -size % 8
        if kind >> 16:  # up to four bytes lie within the tag
            kind, size, offset, after = kind & 0xFFFF, kind >> 16, at + 4, at + 8
        dtype = np.dtype(order + _TYPES[kind])
        yield _DataElement(file, dtype, offset, size)
        at = after


def variables(request: Request, head: bytes) -> dict[str, Variable]:
    size = files.size_of(request.url)
    if not (order := {b"IM": "<", b"MI": ">"}.get(head[126:])):
        if head[2:4] != b"\0\0" and head[:2] != b"\0\0":  # version 4 starts with a small number
            raise InputError(f"{request.name} is not a MATLAB file. If it is in another format, name its --format.")
        return dict(_loaded(request, None, size))
    found: dict[str, Variable] = {}
    with files.open_binary(request.url) as file, decoding(request.name):
        at = 128
        while at < size:
            file.seek(at)
            kind, length = struct.unpack(f"{order}II", file.read(8))
            if at + 8 + length > size:
                raise ValueError("it ends within a variable")
            place = (at + 8, length, True) if kind == _COMPRESSED else (at, length + 8, False)
            found |= _described(_Stored(request, order, *place))
            at += 8 + length
    return found


def _described(stored: _Stored) -> dict[str, Variable]:
    head = next(stored.pieces())
    parts = _parts(BytesIO(head), stored.order)
    flags = int(next(parts).read()[0])
    kind = flags & 0xFF
    shape = () if kind == _OBJECT else tuple(next(parts).read().tolist())
    if not (name := next(parts).read().tobytes().decode("latin-1")):  # MATLAB's own data on the objects
        return {}
    if kind in (_CELL, _STRUCT, _TEXT):
        return dict(_loaded(stored.request, name, struct.unpack_from(f"{stored.order}I", head, 4)[0]))
    if flags & _COMPLEX or (kind != _SPARSE and kind not in _NUMBERS):
        return {name: Variable()}
    return {name: Variable(shape, partial(_rows, stored, f"{stored.request.name} ({name})", shape, flags))}


def _rows(stored: _Stored, name: str, shape: tuple[int, ...], flags: int) -> Iterator[Rows]:
    request = replace(stored.request, name=name)
    with decoding(name), stored.unpacked() as file:
        parts = _parts(file, stored.order)
        *_, first = (next(parts) for _ in range(4))
        if flags & 0xFF != _SPARSE:
            source = ColumnMajorSource(replace(request, url=file.name), shape, first.dtype, first.offset)
            yield from blocks_of(source, 2 * request.block_bytes)
            return
        pointers, values = next(parts).read(), next(parts)
        if flags & _LOGICAL and values.size < pointers[-1] * values.dtype.itemsize:
            # MATLAB writes a byte for each value, and may call them doubles
            values = replace(values, dtype=np.dtype("u1"))
        shape = matrix_shape(name, shape, sparse=True)
        yield from compressed_blocks(request, "csc", shape, pointers, first.read, values.read)


def _loaded(request: Request, name: str | None, size: int) -> Iterator[tuple[str, Variable]]:
    """What SciPy finds in one variable, or in the whole file. Only the part that is chosen is kept in memory."""
    if size > max(request.memory // 2, 2**24):
        if name is None or name == re.split("[/{]", request.options.key or "")[0]:
            raise InputError(
                f"{request.name} must be read whole for {name or 'its version, 4'}, which takes {size / 1e6:,.0f} MB. "
                "Save the matrix as a variable of its own with -v7, or raise --memory for one `dhub convert`."
            )
        yield name, Variable()
        return

    def leaves() -> dict[str, Any]:
        with files.open_binary(request.url) as file, decoding(request.name, scipy.io.matlab.MatReadError, TypeError):
            found = scipy.io.loadmat(file, variable_names=name and [name])
        return {key: leaf for top in found if not top.startswith("__") for key, leaf in _leaves(top, found[top])}

    def leaf(key: str) -> Any:
        return leaves()[key]

    def source(key: str) -> ArraySource:
        return ArraySource(leaf(key), f"{request.name} ({key})")

    for key, value in leaves().items():
        if value is None:
            yield key, Variable()
        elif value.dtype.kind == "O":
            yield key, Variable(value.shape, texts=partial(leaf, key))
        else:
            yield key, Variable(value.shape, partial(source, key))


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Matrices, lists of text, and None for anything else."""
    if is_sparse(value) or value.dtype.kind in "biuf":
        yield key, value
    elif value.dtype.kind == "U":
        yield key, np.array([text.rstrip(" ") for text in value.ravel().tolist()], object)
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            part = value.flat[0][field]
            yield from _leaves(f"{key}/{field}", part if is_sparse(part) else np.asarray(part))
    elif value.dtype.kind == "O" and all(_is_text(cell) for cell in value.flat):
        texts = [cell.item() if cell.size else None for cell in value.flat]
        yield key, np.array(texts, object).reshape(value.shape)
    elif value.dtype.kind == "O" and value.size <= MAX_VIEWS and all(hasattr(cell, "dtype") for cell in value.flat):
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _leaves(f"{key}{{{number}}}", cell)
    else:
        yield key, None


def _is_text(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and (not cell.size or (cell.dtype.kind == "U" and cell.size == 1))
