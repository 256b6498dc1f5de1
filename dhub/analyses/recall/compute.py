"""Another tool's neighbour lists against the exact ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.hubness import foreign, tally
from dhub.analyses.hubness.summary import describe, id_of, largest
from dhub.checks import MAX_K
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search import requests
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.search.listed import listed_distances
from dhub.stats import bounded_mean
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import Subset, take

_NAMED_ROWS, _CONFIDENCE = 10, 0.95
_ADDED = ("skewness", "antihub_occurrence", "hub_occurrence", "robin_hood", "gini", "atkinson", "groupie_ratio")
#: A recall below this more likely comes from a mix-up than from a poor index.
_SUSPECT = 0.05
#: Two k-occurrences with their differences, or a query's hits.
_ROW_BYTES = 96


def _hits(found: Source, exact: Graph, distances: Source | None, rows: range) -> np.ndarray:
    """For each list: its entries that are right, those that the exact list holds too, and its empty slots."""
    entries = take(found, rows)
    both = np.sort(np.hstack([entries, take(exact.indices, rows)]), axis=1)
    right = shared = ((both[:, 1:] == both[:, :-1]) & (both[:, 1:] >= 0)).sum(axis=1)
    if distances:
        right = ((take(distances, rows) <= take(exact.distances, rows)[:, -1:]) & (entries >= 0)).sum(axis=1)
    return np.column_stack([right, shared, (entries < 0).sum(axis=1)]).astype(np.int16)


def _of_rows(found: np.ndarray, exact: np.ndarray, never: np.ndarray, ids: np.ndarray | None) -> dict[str, Any]:
    """What the two k-occurrences of the corpus's rows tell. `never` marks those that no list of found holds."""

    def named(scores: np.ndarray) -> list[dict[str, Any]]:
        rows = largest(scores, _NAMED_ROWS).tolist()
        return [{"row": row, "id": id_of(ids, row), "exact": exact[row], "found": found[row]} for row in rows]

    # Rows by their exact k-occurrence: 1, 2 to 3, 4 to 7 and so on.
    bands = np.frexp(exact[exact > 0])[1] - 1
    rows, lost = np.bincount(bands), np.bincount(bands, never[exact > 0]).astype(np.int64)
    summary = {"top_lost": named(np.where(never, exact, 0)), "top_gained": named(found - exact)}
    return summary | {"lost_by_occurrence": {"least": 2 ** np.arange(len(rows)), "rows": rows, "lost": lost}}


@dataclass(frozen=True)
class ListCheck:
    k: int | None
    metric: Metric
    sample: int | None
    seed: int

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        foreign.check_lists(datasets["found"], "found")
        requests.check_search({role: datasets[role] for role in datasets.keys() - {"found"}}, self.metric, self.k or 1)
        lists, wanted = (
            datasets[role].source.shape[0] for role in ("found", "queries" if "queries" in datasets else "X")
        )
        if lists != wanted:
            whose = (
                "queries" if "queries" in datasets else "rows of X. For lists of other queries, give those (--queries)"
            )
            raise InputError(f"found has {lists:,} lists, and there are {wanted:,} {whose}.")

    def _lists(self, session: Session, source: Source, n: int, self_join: bool) -> Source:
        seen = foreign.inspect(session, source, "found")
        if seen.largest >= n:
            raise InputError(
                f"Row {seen.largest_row} of found holds {seen.largest}, but X has {n:,} rows. "
                "The lists must hold row numbers, counted from 0, and not ids."
            )
        if seen.repeating:
            session.warn(f"{seen.repeating:,} lists hold a row twice, first list {seen.repeating_row}. It counts once.")
        drop_own = self_join and seen.own > 0
        longest = source.shape[1] - 1 if drop_own else source.shape[1]
        if not 1 <= (k := self.k or min(longest, n - 1 if self_join else n, MAX_K)) <= longest:
            own = " beside the row itself. Search for one more" if drop_own else ""
            raise InputError(f"k={k or 1} exceeds the {longest} neighbours that each list holds{own}.")
        return foreign.ForeignLists(source, k, drop_own, bool(seen.repeating))

    def _exact(self, graphs: Graphs, k: int, picked: np.ndarray | None) -> Graph:
        if picked is None:
            return graphs.get(self.metric, k)
        if graphs.queries is graphs.corpus:
            return graphs.sampled(self.metric, k, picked)
        few = replace(graphs.queries, source=Subset(graphs.queries.source, picked))
        return graphs.plain([self.metric], k, few)[0]

    def compute(self, session: Session, data: Mapping[str, Data]) -> Part:
        graphs = Graphs(session, data, 1)
        corpus, queries = graphs.corpus, graphs.queries
        session.reserve((rows := corpus.n + queries.n) * _ROW_BYTES, f"the counts for {rows:,} rows and queries")
        every_list = self._lists(session, data["found"].source, corpus.n, queries is corpus)
        found, k, picked = every_list, every_list.shape[1], None
        if self.sample and self.sample < queries.n:
            picked = np.sort(np.random.default_rng(self.seed).choice(queries.n, self.sample, replace=False))
            found = Subset(every_list, picked)
        exact, distances = self._exact(graphs, k, picked), None
        # Without a tie at place k, only the exact list's own entries are near enough.
        if tie_share := tally.ties(session, exact)[0]:
            sides = queries.source, corpus.source, found, picked
            distances = listed_distances(session, "found", graphs.space(self.metric), *sides)
        right, shared, empty = np.concatenate(session.scan(found.shape, partial(_hits, found, exact, distances))).T
        summary = {"n_corpus": corpus.n, "n_queries": queries.n, "k": k, "self_join": queries is corpus}
        part = Part(summary | self.metric.to_dict() | {"tie_share": tie_share})
        self._add_recall(part, right, queries, picked)
        part.summary |= {"recall_by_row": shared.mean() / k, "empty_share": empty.mean() / k}
        if part.summary["recall"] < _SUSPECT:
            session.warn(
                "Hardly any entry is right. Do the lists come from these rows, in this order, under the "
                f"{self.metric.label} distance, and do they count rows from 0?"
            )
        _add_hubness(graphs, part, {"hubness": found, "exact_hubness": exact.indices}, every_list, picked)
        return part.with_ids(corpus.ids)

    def trial(self, session: Session, data: Mapping[str, Data]) -> Part:
        lists = foreign.any_lists(data.get("queries", data["X"]).n, data["found"].source.shape[1], data["X"].n)
        return self.compute(session, {**data, "found": replace(data["found"], source=lists)})

    def _add_recall(self, part: Part, right: np.ndarray, queries: Data, picked: np.ndarray | None) -> None:
        k, recalls = part.summary["k"], np.full(queries.n, np.nan)
        recalls[slice(None) if picked is None else picked] = right / k
        worst = largest(np.nan_to_num(1 - recalls), _NAMED_ROWS).tolist()
        part.arrays["point_recall"] = recalls
        part.summary |= {
            "recall": right.mean() / k,
            "sample": self.sample and len(right),
            "recall_interval": self.sample and bounded_mean.interval(right / k, queries.n, _CONFIDENCE),
            "histogram": dict(zip(("right", "lists"), np.unique(right, return_counts=True), strict=True)),
            "worst_queries": [{"row": row, "id": id_of(queries.ids, row), "recall": recalls[row]} for row in worst],
        }


def _add_hubness(
    graphs: Graphs, part: Part, both: Mapping[str, Source], every_list: Source, picked: np.ndarray | None
) -> None:
    """With a sample, both sides' hubness is that of the sampled lists, and a row is lost if no list at all holds it."""
    session, corpus, queries, counts = graphs.session, graphs.corpus, graphs.queries, []
    for name, lists in both.items():
        found = describe(session, lists, corpus.n, queries is corpus and picked is None, ids=(corpus.ids, None))
        for lister in (each for hub in found.summary["most_found"] for each in hub["listed_by"]):
            row = lister["row"] if picked is None else int(picked[lister["row"]])
            lister |= {"row": row, "id": id_of(queries.ids, row)}
        part.include(name, found)
        counts.append(np.asarray(found.arrays["k_occurrence"]))
    returned = counts[0] if picked is None else tally.occurrences(session, every_list, corpus.n, None)[0]
    part.arrays["lost"] = lost = np.flatnonzero((counts[1] > 0) & (returned == 0))
    added = {name: part.summary["hubness"][name] - part.summary["exact_hubness"][name] for name in _ADDED}
    part.summary |= {"n_lost": len(lost), "added_hubness": added}
    part.summary |= _of_rows(counts[0], counts[1], returned == 0, corpus.ids)
