"""Checkpoints: named sets of arrays, each written whole or not at all, and checksummed by its zip file."""

from __future__ import annotations

import contextlib
import errno
import io
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import tenacity
from numpy.typing import DTypeLike

from dhub.arrays import Arrays
from dhub.errors import StorageError
from dhub.storage import files
from dhub.storage.locations import is_local, redact
from dhub.storage.source import Source
from dhub.storage.subset import stack

_SMALL_BYTES = 2**22
#: A long array is kept in members of about this size, named "key@first-last", so that some rows can be read alone.
PIECE_BYTES = 2**20
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, ValueError, RuntimeError, SyntaxError)


class DamagedCheckpointError(StorageError):
    """Raised with a message, and the stage that the checkpoint belongs to: its name up to the first dot."""

    def __str__(self) -> str:
        return self.args[0]


def piece_rows(row_bytes: int) -> int:
    """The rows in each piece of a long array. Reading one of them reads them all."""
    return max(1, PIECE_BYTES // row_bytes)


def _pieces(key: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if array.nbytes <= PIECE_BYTES:
        yield key, array
        return
    step = piece_rows(array.nbytes // len(array))
    for first in range(0, len(array), step):
        yield f"{key}@{first}-{first + step}", array[first : first + step]


def _names_checksum(archive: zipfile.ZipFile) -> bytes:
    """Zip checksums its members but not their names, and a changed name would hide an array."""
    return b"%08x" % zlib.crc32(repr(archive.namelist()).encode())


# NumPy parses headers with `ast`, which raises at random in some releases of Python 3.11 when two threads use it.
@tenacity.retry(retry=tenacity.retry_if_exception_type(SystemError), stop=tenacity.stop_after_attempt(10), reraise=True)
def _read_arrays(file: IO[bytes], prefix: str, endings: tuple[str, ...], rows: range | None) -> Arrays:
    pieces: dict[str, list[np.ndarray]] = {}
    with zipfile.ZipFile(file) as archive:
        if archive.comment != _names_checksum(archive):
            raise zipfile.BadZipFile
        for name in archive.namelist():
            key, _, extent = name.partition("@")
            first, last = map(int, extent.split("-")) if extent else (0, sys.maxsize)
            if (
                key.startswith(prefix)
                and key.endswith(endings)
                and (not rows or (first < rows.stop and rows.start < last))
            ):
                with archive.open(name) as member:
                    piece = np.lib.format.read_array(member, allow_pickle=False)
                    if member.read(1):  # the checksum is compared only at a member's end
                        raise zipfile.BadZipFile
                kept = piece[max(rows.start - first, 0) : rows.stop - first] if rows else piece
                pieces.setdefault(key.removeprefix(prefix), []).append(kept)
    return {key: stack(pieces.pop(key)) for key in list(pieces)}


@dataclass(frozen=True)
class Checkpoints:
    url: str
    #: Whether a checkpoint must outlive the machine that writes it.
    durable: bool = False

    def create(self) -> None:
        fs, path = files.locate(self.url)
        if is_local(self.url):
            fs.makedirs(path, exist_ok=True)
        self.save("marker", {})

    def save(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for key, array in arrays.items():
                for piece, values in _pieces(key, np.asarray(array)):
                    with archive.open(piece, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, values, allow_pickle=False)
            archive.comment = _names_checksum(archive)
        files.write_whole(files.child(self.url, name), buffer.getbuffer(), self.durable)

    def load(self, name: str, prefix: str = "", endings: tuple[str, ...] = ("",), rows: range | None = None) -> Arrays:
        """The arrays whose names start with `prefix`, without it, and have one of the endings: whole, or `rows`."""
        fs, path = files.locate(files.child(self.url, name))
        fs.invalidate_cache()
        try:
            with fs.open(path, "rb") as file:
                # On an object store each seek is a request, which costs more than a small checkpoint does.
                whole = not is_local(self.url) and file.size <= _SMALL_BYTES
                return _read_arrays(io.BytesIO(file.read()) if whole else file, prefix, endings, rows)
        except (OSError, *_DAMAGE) as error:
            # A damaged offset makes a seek fail with EINVAL. Other storage errors may pass on a retry.
            if not isinstance(error, (FileNotFoundError, *_DAMAGE)) and getattr(error, "errno", 0) != errno.EINVAL:
                raise
            raise DamagedCheckpointError(
                f"The checkpoint {name} in {redact(self.url)} is missing or damaged. "
                "Run again with --overwrite (overwrite=True) to redo the lost work.",
                name.partition(".")[0],
            ) from error

    def discard(self, names: Iterable[str]) -> None:
        fs, path = files.locate(self.url)
        if paths := [f"{path}/{name}" for name in names]:
            with contextlib.suppress(FileNotFoundError):
                fs.rm(paths)


@dataclass(frozen=True)
class CheckpointTable:
    """Per-row arrays, kept as one checkpoint per `step` rows."""

    checkpoints: Checkpoints
    names: Sequence[str]
    rows: int
    step: int

    def read_rows(self, rows: range, prefix: str = "", endings: tuple[str, ...] = ("",)) -> Arrays:
        """Some rows of the fields that `Checkpoints.load` would give."""
        parts = [
            self.checkpoints.load(
                self.names[top // self.step], prefix, endings, range(rows.start - top, rows.stop - top)
            )
            for top in range(rows.start - rows.start % self.step, rows.stop, self.step)
        ]
        return {name: stack([part.pop(name) for part in parts]) for name in list(parts[0])}

    def read(self, field: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self.read_rows(range(start, self.rows if stop is None else stop), field, (field,))[""]


class Field(Source):
    """The first `width` values of each row of one of a table's fields."""

    read_overhead = 3 * PIECE_BYTES

    def __init__(self, table: CheckpointTable, field: str, width: int = 1, dtype: DTypeLike = np.float64) -> None:
        self._table, self._field = table, field
        self.name, self.shape, self.dtype = field, (table.rows, width), np.dtype(dtype)

    def first(self, width: int) -> Field:
        return Field(self._table, self._field, width, self.dtype)

    def read(self, start: int, stop: int) -> np.ndarray:
        values = self._table.read(self._field, start, stop).reshape(stop - start, -1)
        return np.ascontiguousarray(values[:, : self.shape[1]], self.dtype)
