"""Ids as 64-bit keys, so that millions of them can be compared and looked up without holding their text."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from dhub.storage import texts

#: Whole numbers below this are their own keys, however they are written. The key of any other id lies above it.
HASHED = 10**18
_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_PADDED_BYTES = 2**23


def id_text(value: Any) -> str:
    """What ids are compared by, so that 7, 7.0, "7" and "7.0" are one."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    written = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return written[:-2] if written.endswith((".0", ",0")) and written[:-2].isdecimal() else written


def examples(ids: Iterable[Any]) -> str:
    return ", ".join(repr(id_text(each)[:40]) for each in islice(ids, 3))


def keys_of(ids: Any) -> np.ndarray:
    """For an array of any shape, or `Texts`."""
    if isinstance(ids, texts.Texts):
        keys = np.empty(len(ids), np.int64)
        for start, stop in ids.spans():
            keys[start:stop] = _keys_of_utf8(*ids.utf8(start, stop))
        return keys
    small = ids.dtype.kind in "biuf" and ids.min(initial=0).item() > -HASHED and ids.max(initial=0).item() < HASHED
    if small and (ids.dtype.kind != "f" or (ids == np.round(ids)).all()):
        return ids.astype(np.int64, copy=False)
    written = ids.flat if ids.dtype == object else map(id_text, ids.flat)
    parts = [_keys_of_utf8(np.r_[0, np.cumsum(lengths)], utf8) for lengths, utf8 in texts.encoded(written)]
    return np.concatenate([np.empty(0, np.int64), *parts]).reshape(ids.shape)


def _keys_of_utf8(offsets: np.ndarray, utf8: np.ndarray) -> np.ndarray:
    import pyarrow as pa

    return keys_of_text(pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(utf8)))


def keys_of_text(cells: Any) -> np.ndarray:
    """For an Arrow array of text without nulls."""
    import pyarrow.compute as pc

    if any(pc.ends_with(cells, ending).true_count for ending in (".0", ",0")):
        cells = pc.replace_substring_regex(cells, r"^([0-9]+)[.,]0$", r"\1")
    width = -(-(pc.max(pc.binary_length(cells)).as_py() or 1) // 8) * 8
    if len(cells) > 1 and len(cells) * width > _PADDED_BYTES:
        half = len(cells) // 2
        return np.concatenate([keys_of_text(cells[:half]), keys_of_text(cells[half:])])
    padded = pc.ascii_rpad(cells, width, "\0").buffers()[2]
    words = np.frombuffer(padded, np.uint64, len(cells) * width // 8).reshape(-1, width // 8)
    # Mixing keeps 0 at 0, so a key does not depend on the padding.
    mixed: Any = words * (np.arange(1, width // 4, 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(factor)
    keys = (mixed.sum(axis=1) >> np.uint64(1)).astype(np.int64)
    keys[keys < HASHED] += HASHED
    if pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-")).true_count:
        whole = pc.match_substring_regex(cells, _INTEGER)
        keys[whole.to_numpy(False)] = cells.filter(whole).cast("int64")
    return keys


def repeated(keys: np.ndarray) -> np.ndarray:
    """The keys that occur more than once."""
    ordered = np.sort(keys)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def counts_from_zero(keys: np.ndarray) -> bool:
    """Whether they only number the rows, be it anew in each shard or partition."""
    return bool(keys[0] == 0 and ((np.diff(keys) == 1) | (keys[1:] == 0)).all())


class IdIndex:
    """Finds rows by the keys of their ids."""

    def __init__(self, keys: np.ndarray) -> None:
        self._rows = np.argsort(keys).astype(np.int32)
        self._keys = keys[self._rows]

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """-1 stands for an id that no row has."""
        flat = keys.reshape(-1)
        rows = np.empty(len(flat), np.int32)
        for start in range(0, len(flat), 2**20):
            order = start + np.argsort(flat[start : start + 2**20])  # sorted keys are found several times faster
            wanted = flat[order]
            places = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
            rows[order] = np.where(self._keys[places] == wanted, self._rows[places], -1)
        return rows.reshape(keys.shape)
