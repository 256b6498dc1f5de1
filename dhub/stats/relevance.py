"""How well ranked lists meet relevance judgements, by trec_eval's definitions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_ROW_BITS = 31


def first_distinct(entries: np.ndarray, k: int, skipped: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first k different entries of each list, without its `skipped` one, and their places. −1 is no entry."""
    entries = np.pad(entries, ((0, 0), (0, max(k - entries.shape[1], 0))), constant_values=-1)
    order = np.argsort(entries, axis=1, kind="stable")
    kept = np.empty(entries.shape, bool)
    np.put_along_axis(kept, order, np.diff(np.take_along_axis(entries, order, 1), axis=1, prepend=-1) > 0, 1)
    if skipped is not None:
        kept &= entries != skipped[:, None]
    places = np.argsort(~kept, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(np.where(kept, entries, -1), places, 1), places


@dataclass(frozen=True)
class Relevant:
    """The relevant documents of consecutive queries, ordered by query. Every query has one."""

    queries: np.ndarray
    #: Corpus rows, or −1 for a document that the corpus lacks.
    documents: np.ndarray
    grades: np.ndarray

    def of(self, queries: range) -> Relevant:
        part = slice(*np.searchsorted(self.queries, [queries.start, queries.stop]))
        return Relevant(self.queries[part] - queries.start, self.documents[part], self.grades[part])

    def grades_of(self, lists: np.ndarray) -> np.ndarray:
        """The grade of each entry of the queries' lists, or 0. An entry of −1 is an empty place."""
        keys = (self.queries << _ROW_BITS) + self.documents % 2**_ROW_BITS
        wanted, order = (np.arange(len(lists))[:, None] << _ROW_BITS) + lists, np.argsort(keys)
        places = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
        return np.where((keys[places] == wanted) & (lists >= 0), self.grades[places], 0)

    def scores(self, lists: np.ndarray) -> dict[str, np.ndarray]:
        """Each query's, with linear gains."""
        grades, k = self.grades_of(lists), lists.shape[1]
        hits, counts, discounts = grades > 0, np.bincount(self.queries), 1 / np.log2(np.arange(k) + 2)
        best = self.grades[np.lexsort((-self.grades, self.queries))]
        places = np.arange(len(best)) - np.searchsorted(self.queries, self.queries)
        ideal = np.bincount(self.queries, best * np.append(discounts, 0)[np.minimum(places, k)])
        return {
            "recall@1": hits[:, 0] / counts,
            f"recall@{k}": hits.sum(axis=1) / counts,
            f"mrr@{k}": hits.any(axis=1) / (hits.argmax(axis=1) + 1),
            f"ndcg@{k}": np.cumsum(grades * discounts, axis=1)[:, -1] / ideal,
        }

    def roles(self, lists: np.ndarray) -> dict[str, np.ndarray]:
        """Masks of the entries that are relevant, that stand above a relevant document, and that do so from the top."""
        hits = self.grades_of(lists) > 0
        findable = np.bincount(self.queries, self.documents >= 0)
        outranks = ~hits & (lists >= 0) & (np.cumsum(hits, axis=1) < findable[:, None])
        return {"relevant": hits, "outranks": outranks, "wrongly_first": outranks & (np.arange(lists.shape[1]) == 0)}
