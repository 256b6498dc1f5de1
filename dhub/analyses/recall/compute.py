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
from dhub.storage.inputs import Dataset, ReadOptions
from dhub.storage.inputs.joins import RowNames, join_rows
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import Subset, take

_NAMED_ROWS, _CONFIDENCE = 10, 0.95
_ADDED = ("skewness", "antihub_occurrence", "hub_occurrence", "robin_hood", "gini", "atkinson", "groupie_ratio")
#: A recall below this more likely comes from a mix-up than from a poor index.
_SUSPECT = 0.05
#: Standard errors by which one meaning of the entries must beat the other.
_EVIDENCE = 3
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
    options: ReadOptions
    #: Whether the lists are dhub's own, and the ids of the rows that they count.
    is_own: bool
    listed_ids: np.ndarray | None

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

    def _readings(self, session: Session, found: Data, corpus: Data) -> dict[str, Source]:
        """The lists as rows of the corpus, under each meaning that their entries may have."""
        source, ids, options = found.source, corpus.ids, self.options
        if source.nnz is not None:
            source, ids = foreign.sparse_to_lists(session, source, options)[0], None
        elif self.is_own:
            ids, names = None, [] if self.listed_ids is None else [RowNames(self.listed_ids)]
            if (order := join_rows(corpus.names, names, (corpus.source.name, "found"), options.join).order) is not None:
                ids, options = order, replace(options, join="id")
        readings = foreign.readings(session, source, "found", corpus.n, ids, options, "--found-first-index 1")
        unsettled = list(readings) == [foreign.ROWS] and options.first_index is None and not self.is_own
        if unsettled and source is found.source and not foreign.inspect(session, source).has_zero:
            readings[foreign.FROM_ONE] = foreign.from_one(source)
        return readings

    def _meant(self, graphs: Graphs, readings: Mapping[str, Source], picked: np.ndarray | None) -> str:
        """The meaning under which the lists agree clearly best with the exact ones."""
        session, self_join = graphs.session, graphs.queries is graphs.corpus
        if len(readings) == 1:
            return next(iter(readings))
        width = next(iter(readings.values())).shape[1]
        own = self_join and any(foreign.inspect(session, each).own > each.shape[0] / 2 for each in readings.values())
        k = self.k or max(
            1, min(width - 1 if own else width, graphs.corpus.n - 1 if self_join else graphs.corpus.n, MAX_K)
        )
        exact, hits = self._exact(graphs, k, picked), {}
        for name, source in readings.items():
            lists: Source = foreign.ForeignLists(source, min(k, width), self_join, True)
            lists = lists if picked is None else Subset(lists, picked)
            hits[name] = np.concatenate(session.scan(lists.shape, partial(_hits, lists, exact, None)))[:, 0].astype(int)
        worse, better = sorted(hits, key=lambda name: hits[name].sum())
        gains = hits[better] - hits[worse]
        if gains.sum() > _EVIDENCE * np.linalg.norm(gains) or ((hits[better] == k).all() and gains.any()):
            return better
        if foreign.IDS in readings and gains.any():
            raise foreign.in_doubt("found")
        return foreign.ROWS

    def _lists(self, session: Session, source: Source, n: int, self_join: bool) -> Source:
        seen = foreign.inspect(session, source)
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
        session.reserve_rows(corpus.n + queries.n, _ROW_BYTES, "the counts for {:,} rows and queries")
        picked = None
        if self.sample and self.sample < queries.n:
            picked = np.sort(np.random.default_rng(self.seed).choice(queries.n, self.sample, replace=False))
        readings = self._readings(session, data["found"], corpus)
        entries = self._meant(graphs, readings, picked)
        data["found"].joins.append(f"the entries of {data['found'].source.name} to {corpus.source.name} as {entries}")
        every_list = self._lists(session, readings[entries], corpus.n, queries is corpus)
        found, k = every_list if picked is None else Subset(every_list, picked), every_list.shape[1]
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
        if right.sum() < _SUSPECT * (k * len(right) - empty.sum()):
            self.options.doubt(
                "low-recall",
                f"Hardly any entry is right: the recall is {part.summary['recall']:.1%}. Do the lists come from these "
                f"rows, in this order, under the {self.metric.label} distance? If they hold ids, pass --ids.",
            )
        _add_hubness(graphs, part, {"hubness": found, "exact_hubness": exact.indices}, every_list, picked)
        return part.with_ids(corpus.ids)

    def trial(self, session: Session, data: Mapping[str, Data]) -> Part:
        width = data["found"].source.max_row_nnz or data["found"].source.shape[1]
        lists = foreign.any_lists(data.get("queries", data["X"]).n, width, data["X"].n)
        made_up = replace(self, options=ReadOptions(accept=("low-recall",)), is_own=True, listed_ids=None)
        return made_up.compute(session, {**data, "found": replace(data["found"], source=lists)})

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
