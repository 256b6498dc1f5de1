"""Join another tool's results to the scored queries and to the documents."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dhub.analyses.evaluate.documents import Chunking
from dhub.analyses.evaluate.judgements import NamedRows
from dhub.analyses.evaluate.runs import Run
from dhub.errors import InputError
from dhub.stats.relevance import first_distinct

#: Of several ways to read the same numbers, one must find this many times as much of the exact lists as any other.
_CLEAR_LEAD, _LEAST_EVIDENCE, _COMPARED_QUERIES = 3, 5, 500
_LEAST_REVERSED = 20


@dataclass(frozen=True)
class JoinedRun:
    name: str
    #: A list for each scored query, as indices of the run's results.
    entries: np.ndarray
    #: For each way to read those results, such as "rows", their documents. The last one is −1, for an empty place.
    readings: dict[str, np.ndarray]
    paired_by: str

    def lists(self, exact: np.ndarray, own: np.ndarray | None, n_documents: int) -> tuple[np.ndarray, str]:
        """Lists of documents like the `exact` ones, and what the results were read as."""
        (count, k), lists = exact.shape, {}
        for way, documents in self.readings.items():
            # Only a dry run, which has the first rows alone, lacks a document.
            known = np.where(documents < n_documents, documents, -1)
            lists[way] = first_distinct(known[self.entries[:count]], k, own)[0]
        step = -(-count // _COMPARED_QUERIES)
        shared = {
            way: sum(np.isin(*pair).sum() for pair in zip(exact[::step], each[::step], strict=True))
            for way, each in lists.items()
        }
        best = max(shared, key=shared.__getitem__)
        for way, each in lists.items():
            if not np.array_equal(each, lists[best]) and shared[best] < max(_CLEAR_LEAD * shared[way], _LEAST_EVIDENCE):
                raise InputError(
                    f"The numbers in {self.name} could be {best} or {way}, and the exact lists do not tell which. "
                    "Check that it belongs to these queries, or use ids that are not numbers."
                )
        self._check_order(exact[:, 0], self.readings[best][self.entries[:count]])
        return lists[best], best

    def _check_order(self, nearest: np.ndarray, lists: np.ndarray) -> None:
        """Refuse lists that mostly hold the nearest document in their second half."""
        queries, places = np.nonzero(lists == nearest[:, None])
        queries, firsts = np.unique(queries, return_index=True)
        middles = ((lists[queries] >= 0).sum(axis=1) - 1) / 2
        early, late = (places[firsts] < middles).sum(), (places[firsts] > middles).sum()
        if late >= max(_CLEAR_LEAD * early, _LEAST_REVERSED):
            raise InputError(
                f"In {late:,} lists of {self.name} the nearest document stands near the end, so they seem to start "
                "with the worst. If their scores are distances, negate them, so that the best has the highest."
            )


def queries_of(run: Run, queries: NamedRows, join: str | None) -> NamedRows:
    """The queries as the run names them: by id, or by row number."""
    meanings = queries.meanings(set(run.queries), join) if run.queries else [queries]
    if len(meanings) > 1:
        raise InputError(
            f"The query numbers in {run.name} fit both as ids and as row numbers, which name different queries. "
            "Pass --join id if they are ids, or --join position if they are row numbers."
        )
    return meanings[0]


def _of_queries(run: Run, queries: NamedRows, scored: np.ndarray) -> np.ndarray:
    """For each scored query, its list's place in the run, or −1."""
    if run.queries is None:
        if len(run.entries) != queries.count:
            raise InputError(f"{run.name} has {len(run.entries):,} lists for {queries.count:,} queries.")
        return scored
    rows = queries.find(set(run.queries))
    places = np.full(queries.count, -1)
    for at, query in enumerate(run.queries):
        if query in rows:
            places[rows[query]] = at
    if (places[scored] < 0).all():
        raise queries.unmatched(run.queries, run.name)
    # Lists that name no query beside queries that have no list: the two sides number their queries differently.
    if (places[scored] < 0).any() and (strangers := [query for query in run.queries if query not in rows]):
        raise InputError(
            f"The query ids in {run.name} match only in part: {len(strangers):,} are not among the queries, such as "
            f"{strangers[0][:40]!r}, and {(places[scored] < 0).sum():,} scored queries have no list."
        )
    return places[scored]


def join_run(
    run: Run,
    queries: NamedRows,
    scored: np.ndarray,
    rows: NamedRows,
    chunks: tuple[NamedRows, Chunking] | None,
    k: int,
    warn: Callable[[str], None],
) -> JoinedRun:
    """`rows` are those of the corpus. `chunks` are its documents, if its rows are only parts of them."""
    places = _of_queries(run, queries, scored)
    if run.entries.shape[1] < k:
        raise InputError(f"The lists in {run.name} have at most {run.entries.shape[1]:,} results, and k is {k:,}.")
    ways = {"documents": chunks[0]} if chunks else {}
    ways |= ({} if rows.ids is None else {"ids": rows}) | {"rows": rows.numbered()}
    readings, partial = dict[str, np.ndarray](), []
    for way, named in ways.items():
        if readings and way == "ids" and len(np.unique(rows.ids[:])) < rows.count:  # type: ignore[index]
            continue  # each chunk has its document's id
        found = named.find(set(run.results))
        if lacking := [each for each in run.results if each not in found]:
            partial.append((len(lacking), way, lacking[0]))
            continue
        numbers = np.array([found[each] for each in run.results])
        readings[way] = np.append(chunks[1].of_rows[numbers] if chunks and way != "documents" else numbers, -1)
    if not readings:
        count, way, example = min(partial)
        if count == len(run.results):
            raise next(iter(ways.values())).unmatched(run.results, run.name)
        raise InputError(
            f"{count:,} of the {len(run.results):,} results in {run.name} are not among the corpus's {way}, such as "
            f"{example[:40]!r}. The run must come from a search of this corpus."
        )
    if unanswered := int((places < 0).sum()):
        warn(f"{run.name} has no results for {unanswered:,} of the {len(scored):,} scored queries, which score 0.")
    entries = np.where(places[:, None] < 0, -1, run.entries[places])
    return JoinedRun(run.name, entries, readings, "position" if run.queries is None else "id")
