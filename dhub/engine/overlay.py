"""Lists in which some rows' are replaced by later ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.session import Session
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source


def _overlay(base: CheckpointTable, patches: Sequence[tuple[Source, CheckpointTable]], rows: range) -> Arrays:
    lists = {name: np.array(values) for name, values in base.read_rows(rows, "0/").items()}
    for replaced_rows, patch in patches:
        numbers = replaced_rows.read(0, patch.rows)[:, 0]
        if inside := range(*np.searchsorted(numbers, [rows.start, rows.stop])):
            for name, values in patch.read_rows(inside, "0/").items():
                lists[name][numbers[inside.start : inside.stop] - rows.start] = values
    return prefixed("0/", lists)


def overlaid(
    session: Session, name: str, base: CheckpointTable, patches: Sequence[CheckpointTable], k: int
) -> CheckpointTable:
    """Each patch has the fields of `base`, for the ascending "rows" that it names. The last one wins."""
    numbered = [(Field(patch, "rows", 1, np.int64), patch) for patch in patches]
    return replaced(session, name, base, numbered, k) if patches else base


def replaced(
    session: Session, name: str, base: CheckpointTable, patches: Sequence[tuple[Source, CheckpointTable]], k: int
) -> CheckpointTable:
    """The same for patches that come with their rows."""
    return session.table(name, "Joining the lists", (base.rows, k), partial(_overlay, base, patches))
