"""NumPy's .npy files. Only the header is parsed, so nothing can be unpickled."""

from __future__ import annotations

import math
import tokenize
from collections.abc import Iterator
from typing import IO

import numpy as np

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import decoding
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.ids import keys_of
from dhub.storage.inputs.raw import ColumnMajorSource, RawSource
from dhub.storage.inputs.sources import StackedSource, blocks_of
from dhub.storage.locations import is_local
from dhub.storage.source import Source
from dhub.storage.texts import spooled

_MAGIC = b"\x93NUMPY"


def read_header(file: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, whether the order is Fortran's, and type."""
    with decoding(name, tokenize.TokenError, SyntaxError, TypeError):
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)


def refuse_pickles(name: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which dhub never loads. Save numbers, or text as array.astype(str)."
        )


def read_whole(file: IO[bytes], name: str) -> np.ndarray:
    shape, fortran, dtype = read_header(file, name)
    refuse_pickles(name, dtype)
    with decoding(name):
        if dtype.kind in "SU" and len(shape) == 1:
            size = dtype.itemsize
            return spooled(
                lambda start, stop: np.frombuffer(file.read((stop - start) * size), dtype, stop - start), *shape
            )
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if fortran else "C")


def read(request: Request) -> Contents:
    """Calling `numpy.save` again on an open file appends a further array."""
    parts: list[Source] = []
    with files.open_binary(request.url) as file:
        while not parts or file.read(len(_MAGIC)) == _MAGIC:
            file.seek(file.tell() - len(_MAGIC) if parts else 0)
            shape, fortran, dtype = _header_of_matrix(file, request)
            if request.lists and dtype.kind in "SU" and len(shape) == 2 and not fortran:
                return Contents("npy", _listed_ids(request, shape, dtype, file.tell()))
            kind = ColumnMajorSource if fortran else RawSource
            parts.append(kind(request, shape, dtype, file.tell()))
            file.seek(file.tell() + math.prod(shape) * dtype.itemsize)
            if fortran:
                parts[-1].read_overhead = 2**23
    if len(parts) > 1 and (len({part.shape[1] for part in parts}) > 1 or len(shape) == 1):
        raise InputError(
            f"{request.name} holds {len(parts):,} arrays one after another, which do not make one matrix. "
            "Save the vectors alone, as one 2-D array."
        )
    source = parts[0] if len(parts) == 1 else StackedSource(parts, request.name)
    return Contents(
        "npy", blocks_of(source, 8 * request.block_bytes) if fortran and not is_local(request.url) else source
    )


def _listed_ids(request: Request, shape: tuple[int, ...], dtype: np.dtype, offset: int) -> Iterator[np.ndarray]:
    """Lists of ids as text, by their keys. Empty text is an empty slot."""
    row_bytes = shape[1] * dtype.itemsize
    raw = RawSource(request, (shape[0], row_bytes), np.dtype(np.uint8), offset)
    for block in blocks_of(raw, request.block_bytes):
        ids = np.asarray(block).view(dtype)
        yield np.where(ids == dtype.type(), -1, keys_of(ids))


def _header_of_matrix(file: IO[bytes], request: Request) -> tuple[tuple[int, ...], bool, np.dtype]:
    start = file.tell()
    if not _MAGIC.startswith(file.read(len(_MAGIC))):
        raise InputError(
            f"{request.name} lacks the header of a .npy file, so it is damaged, or numpy.memmap or tofile wrote it. "
            f'Those keep no type or shape, so give them: numpy.save("x.npy", numpy.fromfile({request.name!r}, '
            '"float32").reshape(-1, FEATURES))'
        )
    file.seek(start)
    shape, fortran, dtype = read_header(file, request.name)
    refuse_pickles(request.name, dtype)
    return shape, fortran, np.dtype("u2") if dtype.str == "|V2" and request.options.dtype else dtype
