"""What the lists of separate queries tell about the stream that those come from. Repeated queries count once."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.engine.session import Session
from dhub.metrics.points import Groups, fingerprint
from dhub.stats import crowding
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import take

#: Different queries often have the same shorter lists.
_TELLING_LENGTH = 5
#: A list's hash, and sorting those.
_LIST_BYTES = 48


def _hashes(lists: Source, rows: range) -> np.ndarray:
    return fingerprint(take(lists, rows).astype(np.float64))[0][:, 0].copy()


def _read(lists: Source, rows: range) -> tuple[slice, np.ndarray]:
    return slice(rows.start, rows.stop), take(lists, rows)


def _repeats(session: Session, lists: Source, copies: Groups | None) -> np.ndarray:
    repeats = np.zeros(lists.shape[0], bool)
    if copies is not None:
        repeats[copies.members], repeats[copies.firsts] = True, False
    elif lists.shape[1] >= _TELLING_LENGTH:
        firsts = np.unique(np.concatenate(session.scan(lists.shape, partial(_hashes, lists))), return_index=True)[1]
        repeats[:], repeats[firsts] = True, False
    return repeats


def of_stream(session: Session, lists: Source, counts: np.ndarray, copies: Groups | None) -> Part:
    """`copies` are the groups of equal queries. Without them, equal lists are taken for such."""
    session.reserve_rows(lists.shape[0], _LIST_BYTES, "the crowding of {:,} lists")
    repeats, shared, k = _repeats(session, lists, copies), np.zeros(lists.shape[0], np.int64), lists.shape[1]
    arrays = {}

    def take_off_repeats(span: tuple[slice, np.ndarray]) -> None:
        listed = span[1][repeats[span[0]]]
        np.subtract.at(counts, listed[listed >= 0], 1)

    def count_shared(span: tuple[slice, np.ndarray]) -> None:
        shared[span[0]] = (counts[span[1]] - 1).sum(axis=1, where=span[1] >= 0)

    if repeats.any():
        arrays["distinct_occurrence"] = counts = counts.copy()
        session.scan(lists.shape, partial(_read, lists), receive=take_off_repeats)
    session.scan(lists.shape, partial(_read, lists), receive=count_shared)
    interval = crowding.interval(shared[~repeats], k, len(counts))
    summary = {"verdict": crowding.verdict(interval), "n_repeats": int(repeats.sum()), "crowding_interval": interval}
    return Part(summary | {"crowding": crowding.crowding(counts, int((~repeats).sum()), k)}, {**arrays})
