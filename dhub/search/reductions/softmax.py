"""The biases that come from a softmax over a bank: the inverted softmax, and Sinkhorn's balancing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain

import numpy as np

from dhub import defaults
from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.folds.softmax import LOGS, Exponentials, Spread, add_sums, logarithms, no_sums
from dhub.search.reductions.columns import Scaled
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source

ROUNDS = 10
#: In standard deviations of the distances: the most that one may be off.
_ACCURACY = 9e-4
#: Below the first a lower temperature changes no bias by what matters. Above the second float32 blurs the terms.
_COLDEST, _HOTTEST = 1e-6, 1000
_PILOT_ROWS, _SUMMED_ROWS = 64, 2**14
#: The digits of a sum, in the total and in the share that is added to it.
_SUM_BYTES = 128


class Softmax:
    """All such biases of one corpus and bank. Those that are asked for together share their passes."""

    def __init__(self, session: Session, space: Space, corpus: Data, bank: Data) -> None:
        self._session, self._space, self._corpus, self._bank = session, space, corpus, bank
        self._name = partial(stage_name, "softmax", space.metric, bank.role)
        self._inverted: dict[float, Source] = {}
        self._balanced: dict[float, Source] = {}
        #: By temperature, what Sinkhorn's last round divided each bank row's terms by, as logarithms.
        self.bank_logs: dict[float, np.ndarray] = {}

    @cached_property
    def _spread(self) -> tuple[float, float]:
        """The mean and standard deviation of all distances. The corpus's own give a first guess."""
        corpus, session = self._corpus, self._session
        picked = np.unique(np.linspace(0, corpus.n - 1, _PILOT_ROWS).astype(np.int64))
        pilot = session.meeting([self._space], RowSet(corpus.source, picked=picked)).exact().matrix()
        with np.errstate(all="ignore"):
            mean = float(np.median(pilot))
            deviation = float(np.mean(abs(pilot - mean)))
        for attempt in range(3):
            if not math.isfinite(mean + deviation):
                break
            pivot, guess = mean, deviation
            fold = Spread(pivot, guess or abs(pivot) or 1.0, _ACCURACY * guess, corpus is self._bank)
            row_sets = RowSet(corpus.source), RowSet(self._bank.source)
            table = session.run(self._name(attempt), "Spread of the distances", fold, self._space, *row_sets)
            first, second = (
                _total(table, at) / (corpus.n * (self._bank.n - 1 if fold.self_join else self._bank.n))
                for at in range(2)
            )
            mean, deviation = pivot + first * fold.unit, math.sqrt(max(second - first * first, 0)) * fold.unit
            if deviation >= guess / 10 and abs(mean - pivot) <= 1000 * deviation:
                break
        if not math.isfinite(mean + deviation):
            raise InputError("The distances to the bank overflow float64. Rescale the data, or use a larger p.")
        return mean, deviation

    @property
    def deviation(self) -> float:
        return self._spread[1]

    def temperature(self, given: float | None, deviations: float = defaults.TEMPERATURE) -> float:
        return given or deviations * (self.deviation or 1.0)

    def inverted(self, temperature: float) -> Source:
        """−2 × the bias, as the rescaling takes it."""
        if temperature not in self._inverted:
            self.fit([temperature], inverted=True, balanced=False)
        return self._inverted[temperature]

    def balanced(self, temperature: float) -> Source:
        if temperature not in self._balanced:
            self.fit([temperature], inverted=False, balanced=True)
        return self._balanced[temperature]

    @property
    def pivot(self) -> float:
        """The distance that `bank_logs` are measured from."""
        return self._spread[0]

    def for_new_rows(
        self, temperature: float, spread: tuple[float, float], fitted_rows: int, bank_logs: np.ndarray | None
    ) -> Source:
        """The biases that fit beside an earlier corpus's. With Sinkhorn's `bank_logs`, the bank weighs as it did."""
        self._spread = spread
        if bank_logs is None:
            return self.inverted(temperature)
        (tau,), rounds = self._rounds([temperature], "new rows")
        table = rounds.run("0", "Sinkhorn, new rows", True, None, bank_logs)
        return self._balanced_bias(Field(table, LOGS), 0, tau, fitted_rows)

    def _rounds(self, temperatures: Sequence[float], *purpose: object) -> tuple[list[float], _SinkhornRounds]:
        """The temperatures as they are used, and the passes at them."""
        (mean, deviation), corpus, bank = self._spread, self._corpus, self._bank
        used = np.maximum(temperatures, _COLDEST * deviation + 1e-14 * abs(mean) + 1e-300)
        fold = partial(Exponentials, math.log2(math.e) / used, mean, _ACCURACY * deviation, bank.n, corpus is bank)
        name = self._name(temperatures, *purpose)
        return used.tolist(), _SinkhornRounds(
            self._session, self._space, corpus.source, bank.source, fold, name, len(used)
        )

    def _balanced_bias(self, logs: Source, column: int, tau: float, n: int) -> Source:
        # The rounds leave out the factors 1 / n and 1 / m, which change every bias alike.
        factors = math.log(n) + ROUNDS * math.log(n / self._bank.n)
        return Scaled(logs, -2 * tau * math.log(2), -2 * tau * factors, column)

    def fit(self, temperatures: Sequence[float], *, inverted: bool, balanced: bool) -> None:
        mean, deviation = self._spread
        if 0 < _HOTTEST * deviation < max(temperatures):
            self._session.warn(
                f"The temperature {max(temperatures):g} is over {_HOTTEST:,} times the standard deviation of the "
                f"distances, {deviation:.3g}, so the bias is hardly more than a row's mean distance, and less accurate."
            )
        used, rounds = self._rounds(temperatures, inverted, balanced)
        first = rounds.run("0", "Sinkhorn" if balanced else "Inverted softmax", inverted, "now" if balanced else None)
        last, bank_logs = rounds.balance(first) if balanced else (first, None)
        for at, (temperature, tau) in enumerate(zip(temperatures, used, strict=True)):
            if inverted:
                logs = Field(first, LOGS, len(used))
                self._inverted[temperature] = Scaled(logs, -2 * tau * math.log(2), 2 * mean, at)
            if bank_logs is not None:
                self._balanced[temperature] = self._balanced_bias(Field(last, LOGS, len(used)), at, tau, self._corpus.n)
                self.bank_logs[temperature] = bank_logs[:, [at]]


def _total(table: CheckpointTable, column: int) -> float:
    """Rounded once, and so the same for any blocks."""
    parts = (table.read("sums", at, min(at + _SUMMED_ROWS, table.rows)) for at in range(0, table.rows, _SUMMED_ROWS))
    try:
        return math.fsum(chain.from_iterable(part[:, column].tolist() for part in parts))
    except (OverflowError, ValueError):
        return math.nan


class _SinkhornRounds:
    """Passes that take the corpus's sums, the bank's, or both."""

    def __init__(
        self,
        session: Session,
        space: Space,
        corpus: Source,
        bank: Source,
        fold: Callable[..., Exponentials],
        name: str,
        temperature_count: int,
    ) -> None:
        self._session, self._space, self._corpus, self._bank = session, space, corpus, bank
        self._fold, self._name, self._temperature_count = fold, name, temperature_count

    def run(
        self,
        stage: str,
        title: str,
        for_corpus: bool,
        for_bank: str | None,
        bank: np.ndarray | None = None,
        corpus: Source | None = None,
    ) -> CheckpointTable:
        given = ((self._bank, bank), (self._corpus, corpus))
        row_sets = (RowSet(source, attached={} if logs is None else {LOGS: logs}) for source, logs in given)
        return self._session.run(
            f"{self._name}.{stage}", title, self._fold(for_corpus, for_bank), self._space, *row_sets
        )

    def balance(self, first: CheckpointTable) -> tuple[CheckpointTable, np.ndarray]:
        """The last round's pass, and the bank's sums in it. A resumed run goes on from the latest such sums."""
        session, table = self._session, first
        session.reserve_rows(
            self._bank.shape[0], self._temperature_count * _SUM_BYTES, "the sums of the bank's {:,} rows"
        )
        kept = [f"{self._name}.bank{at}" for at in range(ROUNDS + 1)]
        for at in range(max((at for at in range(ROUNDS + 1) if kept[at] in session.saved), default=1), ROUNDS + 1):
            logs = session.remember(kept[at], partial(self._bank_logs, table, at))[LOGS]
            if table is not first:
                session.discard(table.names)
            table = self.run(str(at), f"Sinkhorn, round {at} of {ROUNDS}", True, "next" if at < ROUNDS else None, logs)
        return table, logs

    def _bank_logs(self, before: CheckpointTable, at: int) -> Arrays:
        if (sums := self._joined(before)) is None:
            logs = Field(before, LOGS, self._temperature_count)
            table = self.run(f"{at}-bank", f"Sinkhorn, round {at} of {ROUNDS}: the bank", False, "now", corpus=logs)
            sums = self._joined(table)
        assert sums is not None
        return {LOGS: logarithms(sums)}

    def _joined(self, table: CheckpointTable) -> np.ndarray | None:
        """The bank's sums, if every block has its share of them."""
        sums = no_sums(self._bank.shape[0], self._temperature_count)
        for name in table.names:
            if not (found := self._session.load(name, "rows/")):
                return None
            add_sums(sums, found["sums"])
        return sums
