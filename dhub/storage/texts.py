"""A text for each row, such as its id, as joined UTF-8 and the places where each text starts."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias

import numpy as np

#: Gives the elements [start, stop) of a stored array.
ByteReader: TypeAlias = Callable[[int, int], np.ndarray]
#: Up to this size, counting Python's 64 bytes for each, texts are simply held in memory.
HELD_BYTES = 2**23
_BLOCK_BYTES, _BLOCK_ROWS = 2**22, 2**15


class Texts:
    """Texts that stay in storage, and are indexed like an array of `str` objects."""

    dtype, ndim = np.dtype(object), 1

    def __init__(self, offsets: np.ndarray, utf8: ByteReader) -> None:
        self._offsets, self._utf8, self.shape = offsets, utf8, (len(offsets) - 1,)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, start: int, stop: int) -> np.ndarray:
        return decoded(self._offsets[start : stop + 1], self._utf8)

    def utf8(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each of these texts starts and the last one ends, and their joined bytes."""
        offsets = self._offsets[start : stop + 1]
        return offsets - offsets[0], self._utf8(int(offsets[0]), int(offsets[-1]))

    def spans(self) -> Iterator[tuple[int, int]]:
        start = 0
        while start < len(self):
            fitting = int(np.searchsorted(self._offsets, self._offsets[start] + _BLOCK_BYTES, "right")) - 1
            yield start, (stop := min(max(fitting, start + 1), start + _BLOCK_ROWS))
            start = stop

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self.read(row := range(len(self))[index], row + 1)[0]
        if isinstance(index, slice) and (rows := range(len(self))[index]).step == 1:
            return held_if_small(Texts(self._offsets[rows.start : max(rows.start, rows.stop) + 1], self._utf8))
        wanted = np.arange(len(self))[index]
        order, found = np.argsort(wanted, axis=None), np.empty(wanted.size, object)
        ranked = wanted.reshape(-1)[order]
        for span in self.spans():
            low, high = np.searchsorted(ranked, span)
            if high > low:
                found[order[low:high]] = self.read(ranked[low], ranked[high - 1] + 1)[ranked[low:high] - ranked[low]]
        return found.reshape(wanted.shape)

    def each_of(self, rows: np.ndarray) -> Iterator[str]:
        """Any rows in any order, each by a read of its own."""
        for _, block in blocks(rows):
            for start, stop in zip(self._offsets[block].tolist(), self._offsets[block + 1].tolist(), strict=True):
                yield self._utf8(start, stop).tobytes().decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.read(*span) for span in self.spans())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.tolist(), object)  # other processes cannot see a temporary file

    def tolist(self) -> list[str]:
        return list(self)

    def lengths(self) -> np.ndarray:
        """In bytes."""
        return np.diff(self._offsets)


def held_if_small(texts: Texts) -> Any:
    small = 64 * len(texts) <= HELD_BYTES and 64 * len(texts) + texts.lengths().sum() <= HELD_BYTES
    return np.asarray(texts) if small else texts


def decoded(offsets: np.ndarray, utf8: ByteReader) -> np.ndarray:
    raw = utf8(int(offsets[0]), int(offsets[-1])).tobytes()
    spans = pairwise((offsets - offsets[0]).tolist())
    return np.array([raw[low:high].decode(errors="surrogatepass") for low, high in spans], object)


def encoded(texts: Iterable[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block, the length of each text and their joined bytes."""
    if isinstance(texts, Texts):
        yield from ((np.diff(offsets), utf8) for offsets, utf8 in (texts.utf8(*span) for span in texts.spans()))
        return
    items, rows = iter(texts), 16
    while block := [text.encode(errors="surrogatepass") for text in islice(items, rows)]:
        utf8 = np.frombuffer(b"".join(block), np.uint8)
        yield np.fromiter(map(len, block), np.int64, len(block)), utf8
        rows = _next_rows(len(block), len(utf8))


def _next_rows(rows: int, size: int) -> int:
    """How many texts to take after `rows` of them had `size` bytes."""
    return max(1, min(_BLOCK_ROWS, 4 * rows, _BLOCK_BYTES * rows // (size + 1)))


class TextSpool:
    """Collects texts in a temporary file, which lasts as long as they are referenced."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES, prefix="dhub-texts-")  # noqa: SIM115
        self._lengths, self._lock = [np.zeros(1, np.int64)], threading.Lock()
        weakref.finalize(self, self._file.close)
        self.extend(texts)

    def extend(self, texts: Iterable[str]) -> None:
        for lengths, utf8 in encoded(texts):
            self.extend_encoded(lengths, utf8)

    def extend_encoded(self, lengths: np.ndarray, utf8: np.ndarray) -> None:
        self._lengths.append(lengths)
        self._file.write(utf8.data)

    def added(self, texts: Iterable[str]) -> Texts:
        """Extend it by one of many parts, such as a shard's texts, which thus takes no memory or file of its own."""
        start, first = self._file.seek(0, os.SEEK_END), len(self._lengths)
        self.extend(texts)
        return Texts(np.cumsum(np.concatenate([[start], *self._lengths[first:]])), self._read)

    def _read(self, start: int, stop: int) -> np.ndarray:
        with self._lock:
            self._file.seek(start)
            return np.frombuffer(self._file.read(stop - start), np.uint8)

    def finish(self) -> Any:
        """An array of objects if they are few, and else `Texts`."""
        offsets, self._lengths = np.concatenate(self._lengths), []
        return held_if_small(Texts(np.cumsum(offsets, out=offsets), self._read))


def spooled(read: ByteReader, count: int) -> Any:
    """The `count` values of a stored array of strings or bytes, as `TextSpool` gives them. None becomes empty."""
    spool, start, rows = TextSpool(), 0, 16
    while start < count:
        block = read(start, min(start + rows, count)).ravel().tolist()
        block = [each.decode(errors="backslashreplace") if isinstance(each, bytes) else each or "" for each in block]
        spool.extend(block)
        start += rows
        rows = _next_rows(rows, sum(map(len, block)))
    return spool.finish()


def digest(texts: Iterable[str]) -> Any:
    """The SHA-256 of the `repr` of their list, without making the list."""
    found, items, before = hashlib.sha256(b"["), iter(texts), ""
    while block := list(islice(items, 256)):
        found.update((before + repr(block)[1:-1]).encode())
        before = ", "
    found.update(b"]")
    return found


def blocks(values: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Numbers or texts, a few megabytes at a time, each block with its first row."""
    if isinstance(values, Texts):
        return ((start, values.read(start, stop)) for start, stop in values.spans())
    return ((start, values[start : start + _BLOCK_ROWS]) for start in range(0, len(values), _BLOCK_ROWS))


def hashes(values: Any) -> np.ndarray:
    """A 64-bit hash of each value as text, so that 7 and "7" are the same id."""
    from pandas.util import hash_array

    found = np.empty(len(values), np.uint64)
    for start, block in blocks(values):
        as_text = block if block.dtype == object else block.astype(str).astype(object)
        found[start : start + len(block)] = hash_array(as_text, categorize=False)
    return found


def few_distinct(texts: Any) -> set[str] | None:
    """The different texts, or None if they stay in storage and are too many to hold."""
    found: set[str] = set()
    for _, block in blocks(texts):
        found.update(block)
        if isinstance(texts, Texts) and 64 * len(found) + sum(map(len, found)) > HELD_BYTES:
            return None
    return found


def shared(texts: Texts) -> Any:
    """Labels with one string for each class instead of one for each row, unless the classes are too many."""
    if (distinct := few_distinct(texts)) is None:
        return texts
    return np.fromiter(map({text: text for text in distinct}.get, texts), object, len(texts))
