"""Exact lists of random rows, and what they say of the recall of the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from dhub.engine.probing.probes import ProbeChoices
from dhub.engine.session import Session
from dhub.metrics.points import spread_out
from dhub.stats import bounded_mean
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import take

#: The search stops once this interval lies above the goal. Its margin is twice that of the one that is reported,
#: so that a second sample nearly always shows the goal too.
_STOPPING_CONFIDENCE, CONFIDENCE = 0.9999, 0.95
#: So many entries of a list stand for all of them when a round's gain is foreseen.
FORESEEN = 16


def _rows_in(source: Source, wanted: np.ndarray, rows: range) -> np.ndarray:
    inside = wanted[slice(*np.searchsorted(wanted, [rows.start, rows.stop]))]
    return take(source, inside) if len(inside) else np.empty((0, source.shape[1]), source.dtype)


def rows_of(session: Session, source: Source, rows: np.ndarray) -> np.ndarray:
    """A few rows in any order, read by the workers."""
    wanted, back = np.unique(rows, return_inverse=True)
    reading = source.read_overhead + 4 * SPAN_BYTES
    return np.concatenate(session.scan((source.shape[0], 0), partial(_rows_in, source, wanted), reading))[back]


def rank_among(probes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Where each row of `probes` names its one of the `regions`, or its length."""
    return np.column_stack([probes == regions[:, None], np.ones(len(probes), bool)]).argmax(axis=1)


@dataclass(frozen=True)
class Approximation:
    """How lists of length `k` compare with the exact ones of a `sample` of rows."""

    recall: float
    interval: list[float]
    sample: int
    k: int
    #: What was measured: the "lists" themselves, their "search" under scales from other such lists, or the "plain"
    #: lists that a reduction was computed from.
    of: Literal["lists", "search", "plain"] = "lists"


@dataclass(frozen=True)
class Sample:
    #: The sampled rows' numbers and places, and their exact lists.
    numbers: np.ndarray
    places: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    #: The rows that they were drawn from.
    population: int

    def found(self, session: Session, lists: CheckpointTable, field: str, k: int) -> np.ndarray:
        return rows_of(session, Field(lists, f"0/{field}", k), self.places)

    def are_right(self, session: Session, lists: CheckpointTable, k: int) -> np.ndarray:
        """An entry is right if it is no farther than the exact k-th neighbour."""
        return self.found(session, lists, "values", k) <= self.values[:, k - 1, None]

    def recalls(self, session: Session, lists: CheckpointTable, k: int) -> np.ndarray:
        return self.are_right(session, lists, k).mean(axis=1)

    def shows(self, recalls: np.ndarray, min_recall: float) -> bool:
        return bounded_mean.interval(recalls, self.population, _STOPPING_CONFIDENCE)[0] >= min_recall

    def foreseen(
        self,
        session: Session,
        lists: CheckpointTable,
        k: int,
        candidates: ProbeChoices,
        regions: np.ndarray,
        places: np.ndarray | None,
    ) -> np.ndarray:
        """Each row's recall after a round with none of the candidates, with one, and so on.

        `regions` has each corpus row's. So has `places` if the corpus's rows probe too.
        """
        source, columns, now = candidates.source, spread_out(k, FORESEEN, 0.5), self.recalls(session, lists, k)
        exact, found = self.indices[:, columns], self.found(session, lists, "indices", k)
        is_listed = np.column_stack([(found == column[:, None]).any(axis=1) for column in exact.T])
        rows, at = np.nonzero(~is_listed & (now < 1)[:, None])
        gains, missed = np.zeros((len(now), source.shape[1] + 2)), exact[rows, at]
        if len(rows):
            ranks = rank_among(rows_of(session, source, self.places[rows]), regions[missed])
            if places is not None:
                own = regions[self.numbers[rows]]
                ranks = np.minimum(ranks, rank_among(rows_of(session, source, places[missed]), own))
            np.add.at(gains, (rows, ranks + 1), 1 / len(columns))
        return np.minimum(now[:, None] + gains[:, :-1].cumsum(axis=1), 1).T
