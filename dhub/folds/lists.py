"""Neighbour lists under construction."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dhub.kernels import lists as kernel
from dhub.kernels.memory import Struct

FIELDS = ("values", "primaries", "indices")


class TieKeys(Protocol):
    """A word for each row of an input, which is hashed in place of its number."""

    @property
    def nbytes(self) -> int: ...

    @property
    def values(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Ranking:
    """How long the lists are and how they are ordered."""

    k: int
    ties: str = "nearest"
    seed: int = 0
    #: Whether a row's number is also its index in the corpus, which its list must not hold.
    skip_self: bool = True
    #: Whether the values are secondary distances, beside which the primary ones must be kept.
    secondary: bool = False
    #: Of the queries and of the corpus, where ties go by their ids.
    keys: tuple[TieKeys | None, TieKeys | None] = field(default=(None, None), repr=False)

    @property
    def key_bytes(self) -> int:
        """What a task holds while it reads the keys."""
        return 2 * max((keys.nbytes for keys in self.keys if keys), default=0)

    @property
    def own_entries(self) -> int:
        """How many of the corpus's rows are the query itself."""
        return 1 if self.skip_self else 0


def _empty(shape: tuple[int, ...], ranking: Ranking) -> dict[str, np.ndarray]:
    kinds = zip(FIELDS, (np.float64, np.float64, np.int32), strict=True)
    return {name: np.empty(shape, kind) for name, kind in kinds if name != "primaries" or ranking.secondary}


def _entries(arrays: dict[str, np.ndarray]) -> Struct:
    return Struct(kernel.ENTRIES, {"primaries": arrays["values"]} | {n: arrays[n] for n in FIELDS if n in arrays})


class Lists:
    """One list per row, best first. `values` are what is ranked, and `primaries` the distances under the metric.

    They take over the arrays of `start`. Its values alone, without indices, still keep worse entries out.
    """

    def __init__(self, ranking: Ranking, ids: np.ndarray, start: dict[str, np.ndarray] | None = None) -> None:
        self.ranking, self.ids = ranking, np.ascontiguousarray(ids, np.int64)
        self.arrays = _empty((len(ids), ranking.k), ranking) | (start or {})
        for name in self.arrays.keys() - (start or {}).keys():
            self.arrays[name].fill(kernel.NOBODY if name == "indices" else np.inf)

    def struct(self) -> Struct:
        ranking = self.ranking
        fields: dict[str, Any] = {"k": ranking.k, "ids": self.ids, "skip_self": ranking.skip_self}
        fields |= {"rule": kernel.TIE_RULES.index(ranking.ties), "seed": ranking.seed}
        of_queries, of_corpus = ranking.keys
        fields["keys"] = of_queries.values[self.ids] if of_queries else self.ids
        fields["corpus_keys"] = of_corpus.values if of_corpus else 0
        room = fields["room"] = max(kernel.RUN, ranking.k)
        fields |= {"places": np.empty(room, np.int64), "marks": np.empty(ranking.k, np.int32)}
        spare = _empty((2 * room + ranking.k,), ranking)
        return Struct(kernel.LISTS, fields | {"entries": _entries(self.arrays), "spare": _entries(spare)})

    def offer(
        self,
        rows: np.ndarray,
        values: np.ndarray,
        primaries: np.ndarray,
        indices: np.ndarray,
        copies: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Each entry offers the (start, count) range of ascending `indices` that `copies` gives it."""
        struct = self.struct()
        kernel.offer_all(struct.array, rows.astype(np.int64), values, primaries, *copies, indices)

    def are_unfilled(self, rows: np.ndarray) -> bool:
        return bool(np.isinf(self.arrays["values"][rows, -1]).all())

    def entries(self) -> dict[str, np.ndarray]:
        """The neighbours that were offered, without the thresholds that the lists began with, for `merge`."""
        found, counts = _empty((self.arrays["values"].size + 1,), self.ranking), np.empty(len(self.ids), np.int32)
        struct, out = self.struct(), _entries(found)
        kernel.collect(struct.array, 0, kernel.NOBODY, out.array, counts)
        return {name: array[: counts.sum()] for name, array in found.items()} | {"counts": counts}

    def merge(self, entries: dict[str, np.ndarray]) -> None:
        struct, new = self.struct(), _entries(entries)
        kernel.merge_all(struct.array, new.array, entries["counts"])
