"""Named arrays as one checksummed file, from which some rows of some arrays can be read alone.

The file has the length and the CRC-32C of a JSON header, that header, and then each array's bytes. The header gives
each array's type, shape and offset, and a CRC-32C for each piece of it. Reading goes straight into the result, which
makes it several times as fast as NumPy's zip files.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import google_crc32c
import numpy as np

from dhub.arrays import Arrays

#: A piece has a checksum of its own, so reading one of its rows reads them all.
PIECE_BYTES = 2**16
_START, _LONGEST_HEADER = struct.Struct("<II"), 2**26


class DamagedArraysError(Exception):
    pass


class _File(Protocol):
    def seek(self, offset: int, /) -> object: ...
    def read(self, size: int, /) -> bytes: ...
    def readinto(self, buffer: memoryview, /) -> int: ...


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _checksums(raw: np.ndarray, piece: int) -> list[int]:
    return [google_crc32c.value(raw[at : at + piece]) for at in range(0, len(raw), max(piece, 1))]


def encoded(arrays: Mapping[str, np.ndarray]) -> list[bytes | memoryview]:
    """The file's content in parts, most of which are the arrays' own memory."""
    entries, parts, offset = dict[str, Any](), list[bytes | memoryview](), 0
    for key, given in arrays.items():
        array = np.asarray(given, order="C")
        raw, row_bytes = _bytes_of(array), array.itemsize * math.prod(array.shape[1:])
        step, kind = max(PIECE_BYTES // max(row_bytes, 1), 1), np.lib.format.dtype_to_descr(array.dtype)
        entries[key] = kind, array.shape, offset, step, _checksums(raw, step * row_bytes)
        parts.append(raw.data)
        offset += len(raw)
    header = json.dumps(entries).encode()
    return [_START.pack(len(header), google_crc32c.value(header)), header, *parts]


def _header(file: _File) -> bytes:
    if len(start := file.read(_START.size)) < _START.size:
        raise DamagedArraysError
    length, checksum = _START.unpack(start)
    if not 0 < length < _LONGEST_HEADER or google_crc32c.value(header := file.read(length)) != checksum:
        raise DamagedArraysError
    return header


def read(file: _File, wanted: Callable[[str], bool], rows: range | None) -> Arrays:
    """The `wanted` arrays, whole or those of the `rows` that they have."""
    header, found = _header(file), {}
    for key, (kind, shape, offset, step, checksums) in json.loads(header).items():
        if not wanted(key):
            continue
        count, dtype = shape[0] if shape else 1, np.lib.format.descr_to_dtype(kind)
        start, stop = (min(max(end, 0), count) for end in ((rows.start, rows.stop) if rows else (0, count)))
        first, last, row_bytes = start // step, -(-stop // step), dtype.itemsize * math.prod(shape[1:])
        array = np.empty((min(last * step, count) - first * step, *shape[1:]), dtype)
        file.seek(_START.size + len(header) + offset + first * step * row_bytes)
        raw = _bytes_of(array)
        if file.readinto(raw.data) < len(raw) or _checksums(raw, step * row_bytes) != checksums[first:last]:
            raise DamagedArraysError
        found[key] = array[start - first * step : stop - first * step] if shape else array.reshape(())
    return found
