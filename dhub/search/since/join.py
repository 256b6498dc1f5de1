"""Which row of one audit is which row of the other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.storage import texts
from dhub.storage.stored_ids import StoredIds

#: Of two results: a row's hashes or its count, its partner in the other result, and sorting these.
MATCHING_BYTES = 72


@dataclass(frozen=True)
class RowPairing:
    by: Literal["id", "row"]
    #: For each row after, its row before, and the reverse. -1 where there is none.
    earlier: np.ndarray
    later: np.ndarray


def _hashes(ids: StoredIds) -> np.ndarray:
    return np.concatenate([texts.hashes(ids.read(*span)) for span in ids.spans(0, ids.shape[0])])


def distinct(hashes: np.ndarray) -> tuple[np.ndarray, int]:
    """The hashes, where a repeat also hashes its turn, and how many repeat an earlier one."""
    keys, ordered = hashes.copy(), np.sort(hashes)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    if len(repeats):  # a stable order takes many times as long
        turns = repeats - np.searchsorted(ordered, ordered[repeats])
        keys[np.argsort(hashes, kind="stable")[repeats]] += turns.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return keys, len(repeats)


def partners(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, int]:
    """For each hash after, the place of the same one before, or -1. Repeats are joined in their order, and counted."""
    (old, old_repeats), (new, new_repeats) = distinct(before), distinct(after)
    # Searching in ascending order keeps to the cache.
    old_order, new_order, nearest = np.argsort(old), np.argsort(new), np.empty(len(new), np.int64)
    nearest[new_order] = old_order[np.searchsorted(old[old_order], new[new_order]).clip(max=len(old) - 1)]
    return np.where(old[nearest] == new, nearest, -1), max(old_repeats, new_repeats)


def _by_id(before: StoredIds, after: StoredIds) -> np.ndarray:
    hashes = _hashes(before), _hashes(after)
    for place, ids, own in zip(("first", "second"), (before, after), hashes, strict=True):
        if len(repeats := np.flatnonzero(distinct(own)[0] != own)):
            raise InputError(
                f"{len(repeats):,} rows of the {place} audit repeat an earlier row's id, "
                f"such as {_example(ids, repeats)}, so the audits cannot be joined. Give each row its own id."
            )
    earlier = partners(*hashes)[0]
    if (earlier < 0).all():
        first, second = (_example(ids, np.arange(1)) for ids in (before, after))
        raise InputError(
            f"The audits have no id in common. The first has ids such as {first}, and the second {second}."
        )
    return earlier


def _example(ids: StoredIds, rows: np.ndarray) -> str:
    return repr(ids.take(rows[:1]).tolist()[0])


def join(session: Session, sizes: tuple[int, int], before: StoredIds | None, after: StoredIds | None) -> RowPairing:
    if before and after:
        earlier = _by_id(before, after)
    else:
        earlier = np.arange(sizes[1])
        earlier[sizes[0] :] = -1
        if before or after:
            session.warn("Only one of the audits has ids, so their rows are joined by number.")
    later, kept = np.full(sizes[0], -1), np.flatnonzero(earlier >= 0)
    later[earlier[kept]] = kept
    return RowPairing("id" if before and after else "row", earlier, later)
