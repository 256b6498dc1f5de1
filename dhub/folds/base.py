"""What a fold is: the part of a pass that says what to keep. The engine does the rest.

`Fold` keeps a state per left panel, and `BlockFold` one per block of rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.panel import TILE_VALUES, Meeting, Panel
from dhub.metrics.base import Accuracy

#: "blocks": any rectangle of pairs is a task, and their results are merged.
#: "symmetric": the same, but a self-join meets each pair once and updates both of its rows.
#: "rows": a task takes some rows against all columns, in order.
#: "columns": a task takes all rows against some columns, and the result has a checkpoint per block of columns.
Layout = Literal["blocks", "symmetric", "rows", "columns"]


@dataclass(frozen=True)
class FoldCost:
    """What a fold adds to the cost of its panels. The planner makes room for it, and tests hold the fold to it."""

    accuracy: Accuracy = "canonical"
    #: Bytes of the result, per row.
    kept: float = 8
    #: Bytes per row of a block while its task runs, if more than the copies of its result on the way to storage.
    state: float = 0
    #: Bytes per row of the left panel, per point of it (its partners are points too), per right row, and per task.
    left: float = 0
    point: float = 0
    right: float = 0
    fixed: float = 32 * TILE_VALUES
    #: Further bytes per right row where the pass is symmetric, so that this row is updated too.
    mirrored: float = 0
    #: Per pair: the time beside its distance, and the multiple of that distance's own.
    nanoseconds: float = 1
    distances: float = 1
    #: What symmetry costs a row, whose state is then built up once per block instead of once.
    refill_nanoseconds: float = 0


class BlockFold(ABC):
    """Keeps a state for a block of rows while a task meets its panels."""

    layout: Layout = "blocks"
    #: Whether a panel holds one point for all its copies of a row.
    groups_copies = False
    #: Whether "symmetric" holds for a precomputed matrix too, whose symmetry the caller has checked.
    trusts_symmetry = False
    #: The endings of the arrays that `open` wants from a block's result so far, to skip what cannot matter.
    prunes_by: tuple[str, ...] = ()

    @property
    @abstractmethod
    def cost(self) -> FoldCost: ...

    @abstractmethod
    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> Any:
        """A state for the rows with these numbers."""

    @abstractmethod
    def meet(self, meeting: Meeting, left_state: Any, right_state: Any) -> None:
        """`right_state` is the right block's state in the layouts "symmetric" and "columns", and else None."""

    @abstractmethod
    def close(self, state: Any) -> Arrays:
        """The task's partial result for one block."""

    @abstractmethod
    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        """The block's result so far, with some partial results added."""


@dataclass
class _BlockState:
    """The finished panels of a block, and the one in hand."""

    finished: list[Arrays] = field(default_factory=list)
    offset: int | None = None
    state: Any = None


class Fold(BlockFold):
    """Keeps a state for a left panel while the right ones pass. Its result is arrays with an entry per row."""

    @abstractmethod
    def start(self, left: Panel) -> Any: ...

    @abstractmethod
    def update(self, state: Any, meeting: Meeting) -> None: ...

    def finish(self, state: Any) -> Arrays:
        return dict(state)

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        """The result for two ranges of columns together. Only the layout "rows" does without."""
        raise NotImplementedError

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> _BlockState:
        return _BlockState()

    def meet(self, meeting: Meeting, left_state: _BlockState, right_state: None) -> None:
        if left_state.offset != meeting.left.offset:
            self._put_by(left_state)
            left_state.offset, left_state.state = meeting.left.offset, self.start(meeting.left)
        self.update(left_state.state, meeting)

    def _put_by(self, progress: _BlockState) -> None:
        if progress.offset is not None:
            progress.finished.append(self.finish(progress.state))
            progress.state = None

    def close(self, state: _BlockState) -> Arrays:
        self._put_by(state)
        return {name: np.concatenate([part.pop(name) for part in state.finished]) for name in list(state.finished[0])}

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        return reduce(self.merge, partials, earlier or next(partials))
