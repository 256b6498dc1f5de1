"""A panel of rows in the form that canonical distances read, and which of its rows are copies."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from dhub.arrays import Rows
from dhub.kernels import canonical, hashing


def working_type(*dtypes: np.dtype) -> np.dtype:
    """float32 where that holds every value exactly."""
    return np.result_type(np.float32, *dtypes) if max(d.itemsize for d in dtypes) <= 4 else np.dtype(np.float64)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that a kernel compiles once whether or not the caller's array is writable."""
    view = array.view()
    view.flags.writeable = False
    return view


def _flat(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """All values in row order, and where each row starts."""
    if isinstance(rows, np.ndarray):
        values = np.ascontiguousarray(rows, working_type(rows.dtype)).reshape(-1)
        return frozen(values), np.arange(len(rows) + 1) * rows.shape[1]
    return frozen(rows.data.astype(np.float64, copy=False)), rows.indptr.astype(np.int64)


def fingerprint(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's hash as two words, and its largest magnitude, which is NaN or inf if any value is."""
    dense = isinstance(rows, np.ndarray)
    features = np.arange(rows.shape[1]) if isinstance(rows, np.ndarray) else rows.indices.astype(np.int64)
    keys = np.empty((2, len(features)), np.uint64)
    hashing.feature_keys(features, keys)
    hashes, sizes = np.empty((rows.shape[0], 2), np.uint64), np.empty(rows.shape[0], np.int64)
    hashing.hash_rows(*_flat(rows), keys, dense, hashes, sizes)
    return hashes, sizes.view(np.float64)


def _may_repeat(words: np.ndarray) -> np.ndarray:
    """The places of all words that repeat, and of a few others."""
    ordered, buckets = np.sort(words), np.zeros(4 * len(words) + 1, bool)
    buckets[ordered[1:][ordered[1:] == ordered[:-1]] % len(buckets)] = True
    return np.flatnonzero(buckets[words % len(buckets)])


@dataclass(frozen=True)
class Groups:
    """Rows grouped by equal content. Groups are ordered by their first row, and members ascend."""

    starts: np.ndarray
    members: np.ndarray

    @property
    def firsts(self) -> np.ndarray:
        return self.members[self.starts[:-1]]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def only(self, kept: np.ndarray) -> Groups:
        return Groups(np.append(0, np.cumsum(self.sizes[kept])), self.members[np.repeat(kept, self.sizes)])

    def repeated(self) -> Groups:
        return self.only(self.sizes > 1)

    @classmethod
    def singles(cls, count: int) -> Groups:
        return cls(np.arange(count + 1), np.arange(count))

    @classmethod
    def of(cls, hashes: np.ndarray) -> Groups:
        if not len(some := _may_repeat(hashes[:, 0])):
            return cls.singles(len(hashes))
        order = some[np.lexsort(hashes[some].T)]
        opens = np.append(True, np.diff(hashes[order], axis=0).any(axis=1))
        first = np.arange(len(hashes))
        first[order] = order[opens][np.cumsum(opens) - 1]
        members = np.argsort(first, kind="stable")
        return cls(np.append(np.flatnonzero(first[members] == members), len(hashes)), members)


class Packed(dict[str, dict[str, Any]]):
    """One screen's forms of a panel, by role. Unlike a plain dict it can be referred to weakly."""


class Points:
    """Dense rows of one float type, sparse rows of float64, or precomputed distances. Threads may share them."""

    def __init__(self, rows: Rows, *, cosine: bool = False, centred: bool = False, lean: bool = False) -> None:
        self.count: int = rows.shape[0]
        self.sparse = not isinstance(rows, np.ndarray)
        rows = _within_range(rows) if cosine and rows.dtype == np.float64 else rows
        # Whether they are dense follows from `sparse`, which a type checker cannot see.
        self.rows = cast(Any, rows)
        self.cosine, self.centred, self.lean = cosine, centred, lean
        self.lock = threading.Lock()
        self._in_use: weakref.WeakValueDictionary[Hashable, Packed] = weakref.WeakValueDictionary()
        self._latest: Packed | None = None
        self.fields: dict[str, Any] = {"count": self.count, "rows": self.rows}
        if self.sparse:
            self.fields |= {
                "rows": np.append(self.rows.data, 0.0),
                "starts": self.rows.indptr.astype(np.int64),
                "features": np.append(self.rows.indices, 0).astype(np.int32),
            }
        if cosine:
            self.fields["squares"] = np.empty(self.count)
        if centred:
            self.fields["means"] = np.empty(self.count)
            canonical.centre_rows(*_flat(self.rows), rows.shape[1], self.fields["means"], self.fields["squares"])
        elif cosine:
            canonical.sum_squares(*_flat(self.rows), self.fields["squares"])

    @property
    def means(self) -> np.ndarray:
        """What the metric takes off each row's values."""
        return self.fields["means"] if self.centred else np.zeros(self.count)

    def inverse_norms(self) -> np.ndarray:
        """For cosine; 0 for a zero vector."""
        squares = self.fields["squares"]
        return np.divide(1, np.sqrt(squares), out=np.zeros(self.count), where=squares > 0)

    def packed(self, screen: Hashable, role: str, pack: Callable[[Packed], dict[str, Any]]) -> Packed:
        """A screen's forms, with `role` among them. They last while a caller holds them, or until another screen's."""
        with self.lock:
            forms = self._latest = self._in_use.setdefault(screen, Packed())
            if role not in forms:
                forms[role] = pack(forms)
            return forms

    def forget(self) -> None:
        """Let go of the packed forms that no caller holds."""
        self._latest = None

    def only(self, kept: np.ndarray | slice | list[int]) -> Points:
        """The rows that a mask, a slice or their numbers pick."""
        return Points(self.rows[kept], cosine=self.cosine, centred=self.centred, lean=self.lean)

    def sample(self, count: int, offset: float) -> Points:
        return self.only(spread_out(self.count, count, offset))


def spread_out(total: int, count: int, offset: float) -> np.ndarray:
    """At most `count` evenly spaced rows."""
    return np.unique(((np.arange(count) + offset) * (total / count)).astype(np.int64))


def _within_range(rows: Rows) -> Rows:
    """Rescale by a power of two, which changes no cosine, the rows whose squares would leave float64."""
    exponents = np.frexp(fingerprint(rows)[1])[1]
    exponents[abs(exponents) < 200] = 0
    if not exponents.any():
        return rows
    if isinstance(rows, np.ndarray):
        return np.ldexp(rows, -exponents[:, None])
    rows = rows.copy()
    rows.data = np.ldexp(rows.data, -np.repeat(exponents, np.diff(rows.indptr)))
    return rows
