"""Which vectors changed under their ids, and how far the lists moved."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.analyses.diff.snapshot import Snapshot
from dhub.engine.session import Session
from dhub.search.since.basis import gathered
from dhub.search.since.join import RowPairing, partners
from dhub.storage.subset import take

_EXAMPLES = 5


def changed_vectors(before: Snapshot, after: Snapshot, joined: RowPairing) -> tuple[np.ndarray | None, dict[str, Any]]:
    """Marks the later rows whose vector changed, and counts them. Nothing if an audit has no hashes of its rows."""
    then, now = before.hashes("X"), after.hashes("X")
    if then is None or now is None:
        return None, {}
    changed = (joined.earlier >= 0) & (then[joined.earlier] != now)
    # A vector has moved only if its earlier row no longer has it. Otherwise the row has merely become a copy.
    vacated = (joined.later < 0) | changed[joined.later]
    moved = changed & np.isin(now, then[vacated])
    rows = np.flatnonzero(moved if moved.any() else changed)[:_EXAMPLES]
    examples = [{"row": row, "id": id_} for row, id_ in zip(rows.tolist(), after.ids_of(rows), strict=True)]
    earlier: list[dict[str, Any]] = [{} for _ in rows]
    before.add_texts(earlier, joined.earlier[rows].tolist())
    for example, old in zip(examples, earlier, strict=True):
        example |= {"text_before": old["text"]} if old else {}
    after.add_texts(examples, rows.tolist())
    return changed, {"n_changed": changed.sum(), "n_moved": moved.sum(), "changed": examples}


def _earlier_lists(before: Snapshot, after: Snapshot, joined: RowPairing) -> np.ndarray | None:
    """For each later list, the earlier one of the same row or query, or -1. Queries are known by their vectors."""
    if after.self_join:
        return joined.earlier
    then, now = before.hashes("queries"), after.hashes("queries")
    return None if then is None or now is None else partners(then, now)[0]


def moved_lists(session: Session, before: Snapshot, after: Snapshot, joined: RowPairing) -> dict[str, float]:
    """The mean share of a kept list that is the same, and the share that added and removed rows do not account for."""
    if (earlier := _earlier_lists(before, after, joined)) is None or not (kept := int((earlier >= 0).sum())):
        return {}
    (count, k), same, displaced, to_added = after.lists.shape, 0, 0, 0
    for span in session.spans((count, 2 * k)):
        rows = earlier[span.start : span.stop]
        new, old = take(after.lists, span)[rows >= 0], joined.later[gathered(before.lists, rows[rows >= 0])]
        both = np.sort(np.hstack([old, new]), axis=1)
        shared = ((both[:, 1:] == both[:, :-1]) & (both[:, 1:] >= 0)).sum(axis=1)
        added = (joined.earlier[new] < 0).sum(axis=1)
        turnover, to_added = np.maximum((old < 0).sum(axis=1), added), to_added + int(added.sum())
        same, displaced = same + int(shared.sum()), displaced + int((k - shared - turnover).sum())
    found = {"list_overlap": same / kept / k, "displaced_share": displaced / kept / k}
    return found | {"places_of_added": to_added / kept / k} if after.self_join else found
