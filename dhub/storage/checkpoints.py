"""Checkpoints: named sets of arrays, each written whole or not at all, and checksummed."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from dhub.arrays import Arrays
from dhub.errors import StorageError
from dhub.storage import array_file, files
from dhub.storage.locations import is_local, redact
from dhub.storage.source import Source
from dhub.storage.subset import stack

_SMALL_BYTES = 2**22


class DamagedCheckpointError(StorageError):
    """Raised with a message, and the stage that the checkpoint belongs to: its name up to the first dot."""

    def __str__(self) -> str:
        return self.args[0]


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
        files.write_whole(files.child(self.url, name), array_file.encoded(arrays), self.durable)

    def load(self, name: str, prefix: str = "", endings: tuple[str, ...] = ("",), rows: range | None = None) -> Arrays:
        """The arrays whose names start with `prefix`, without it, and have one of the endings: whole, or `rows`."""
        fs, path = files.locate(files.child(self.url, name))
        fs.invalidate_cache()
        try:
            with fs.open(path, "rb", cache_type="none") as file:
                # On an object store each seek is a request, which costs more than a small checkpoint does.
                whole = not is_local(self.url) and file.size <= _SMALL_BYTES
                source = io.BytesIO(file.read()) if whole else file
                found = array_file.read(source, lambda key: key.startswith(prefix) and key.endswith(endings), rows)
        except (FileNotFoundError, array_file.DamagedArraysError) as error:
            raise DamagedCheckpointError(
                f"The checkpoint {name} in {redact(self.url)} is missing or damaged. "
                "Run again with --overwrite (overwrite=True) to redo the lost work.",
                name.partition(".")[0],
            ) from error
        return {key.removeprefix(prefix): array for key, array in found.items()}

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

    read_overhead = 3 * 2**20

    def __init__(self, table: CheckpointTable, field: str, width: int = 1, dtype: DTypeLike = np.float64) -> None:
        self._table, self._field = table, field
        self.name, self.shape, self.dtype = field, (table.rows, width), np.dtype(dtype)

    def first(self, width: int) -> Field:
        return Field(self._table, self._field, width, self.dtype)

    def read(self, start: int, stop: int) -> np.ndarray:
        values = self._table.read(self._field, start, stop).reshape(stop - start, -1)
        return np.ascontiguousarray(values[:, : self.shape[1]], self.dtype)
