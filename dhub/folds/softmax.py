"""Folds over all distances between a bank and a corpus: their spread, and sums of their exponentials.

Neither result depends on how the rows are cut into blocks and panels, to the last bit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.base import BlockFold, Fold, FoldCost
from dhub.folds.estimates import BYTES_PER_ROW, estimates
from dhub.folds.panel import Meeting, Panel
from dhub.kernels import exponentials as kernel
from dhub.kernels.compiler import LANES
from dhub.kernels.memory import aligned

#: The attached values that weigh a side's terms: their logarithms to the base 2, negated.
LOGS = "logs"


@dataclass(frozen=True)
class Spread(Fold):
    """Each row's sums of z = (distance − pivot) / unit and of z², as the field "sums"."""

    pivot: float
    unit: float
    tolerance: float
    self_join: bool
    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost("tight", kept=16, left=BYTES_PER_ROW + 16, nanoseconds=3)

    def start(self, left: Panel) -> Arrays:
        return {"sums": np.zeros((len(left.numbers), 2))}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        for columns, distances in estimates(meeting, self.tolerance, self.pivot if self.self_join else None):
            kernel.add_powers(distances, len(columns), self.pivot, self.unit, state["sums"])


def no_sums(rows: int, temperatures: int) -> np.ndarray:
    sums = np.zeros((rows, temperatures, 1 + kernel.DIGITS))
    sums[..., 0] = kernel.NOTHING
    return sums


def add_sums(sums: np.ndarray, others: np.ndarray) -> None:
    kernel.merge(sums, np.array(others))


def logarithms(sums: np.ndarray) -> np.ndarray:
    kernel.logarithms(sums, logs := np.empty(sums.shape[:2]))
    return logs


@dataclass
class _Sums:
    values: np.ndarray
    is_corpus: bool = False
    #: Whether the bank's are not wanted, or could not all be taken.
    lacking: bool = False


@dataclass(frozen=True)
class Exponentials(BlockFold):
    """Sums of K = 2 ** (−(distance − pivot) × rate), for several rates from one product. The bank is on the left.

    Each term is divided by 2 ** LOGS of the other side, if that has any. The corpus's sums come out as their LOGS,
    and each block's share of the bank's as "rows/sums".
    """

    rates: np.ndarray
    pivot: float
    tolerance: float
    bank_rows: int
    self_join: bool
    for_corpus: bool
    #: "next" divides the bank's terms by the corpus's sums of this same pass, which saves Sinkhorn half its products.
    #: It takes a panel that holds the whole bank, and a block without one has no "rows/sums".
    for_bank: Literal["now", "next"] | None
    layout = "columns"

    @property
    def cost(self) -> FoldCost:
        temperature_count, sides = len(self.rates), 2 if self.for_corpus and self.for_bank else 1
        each = 8 * (1 + kernel.DIGITS) * temperature_count
        return FoldCost(
            "tight", each, left=BYTES_PER_ROW + each, right=each, nanoseconds=2 + 2 * temperature_count * sides
        )

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> _Sums:
        return _Sums(no_sums(len(numbers), len(self.rates)))

    def _weights(self, logs: np.ndarray | None, rows: int) -> np.ndarray:
        weights = np.full((len(self.rates), rows + -rows % LANES), -np.inf)
        weights[:, :rows] = 0 if logs is None else -logs.T
        return weights

    def meet(self, meeting: Meeting, left_state: _Sums, right_state: _Sums) -> None:
        bank, corpus, scratch = meeting.left, meeting.right, aligned((kernel.SCRATCH,), np.float64)
        left_state.lacking |= not self.for_bank or (self.for_bank == "next" and len(bank.numbers) < self.bank_rows)
        right_state.is_corpus = True
        bank_weights, given = self._weights(bank.attached.get(LOGS), len(bank.numbers)), corpus.attached.get(LOGS)
        for columns, distances in estimates(meeting, self.tolerance, np.inf if self.self_join else None):
            sums = right_state.values[corpus.within][columns.start : columns.stop]
            if self.for_corpus:
                kernel.add_columns(distances, self.pivot, self.rates, bank_weights, scratch, sums)
            if not left_state.lacking:
                logs = None if given is None else given[columns.start : columns.stop]
                weights = self._weights(logarithms(sums) if self.for_bank == "next" else logs, len(columns))
                kernel.add_rows(distances, self.pivot, self.rates, weights, scratch, left_state.values[bank.within])

    def close(self, state: _Sums) -> Arrays:
        if state.is_corpus:
            return {LOGS: logarithms(state.values)} if self.for_corpus else {}
        return {} if state.lacking else {"sums": state.values}

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        return next(partials)
