"""Hubness as a job, for dhub's own lists or another tool's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from dhub.analyses.grouping import Grouping
from dhub.analyses.hubness import affinities, foreign, tally
from dhub.analyses.hubness.summary import describe
from dhub.engine.job import Input, Job, vector_digest
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.storage.inputs import Dataset, read_vector
from dhub.storage.results import Part
from dhub.storage.source import Source


def _shape_of_graph(session: Session, source: Source, n: int | None, self_join: bool | None) -> tuple[int, bool, bool]:
    """The corpus's size, whether the graph is a self-join, and whether rows hold their own index."""
    seen, rows = foreign.inspect(session, source, "the graph"), source.shape[0]
    largest, row, own = seen.largest, seen.largest_row, seen.own
    if seen.repeating:
        raise InputError(f"Row {seen.repeating_row} of the graph holds an index twice.")
    if largest < 0:
        raise InputError(f"All {rows:,} lists of the graph are empty.")
    if largest >= (n or rows):
        limit = f"the corpus has {n:,} points" if n else f"there are {rows:,} rows. Give the corpus's size as n_corpus"
        raise InputError(f"Row {row} of the graph holds the index {largest}, but {limit}.")
    if self_join and n not in (None, rows):
        raise InputError(f"self_join=True needs a list for each of the {n:,} points, and there are {rows:,}.")
    if self_join is None and n in (None, rows) and own:
        raise InputError(
            f"{own:,} rows of this square graph hold their own index. Pass self_join=True to drop those, "
            "or self_join=False if the rows are separate queries."
        )
    if self_join is False and n is None:
        session.warn(f"n_corpus is not given, so the corpus is taken to have {rows:,} points, like the queries.")
    self_join = n in (None, rows) if self_join is None else self_join
    return n or rows, self_join, self_join and own > 0


def _read_vectors(given: Mapping[str, Any], n: int, lists: int) -> dict[str, np.ndarray]:
    """Their lengths tell whether a text file starts with a header, so they are read once those are known."""
    rows = {name: lists if name.startswith("query_") else n for name in given}
    return {name: read_vector(value, name, rows=rows[name]) for name, value in given.items()}


def hubness_job(
    lists: Input,
    k: int | None,
    hub_size: float,
    n_corpus: int | None,
    self_join: bool | None,
    vectors: Mapping[str, object],
) -> Job:
    """`vectors` are the labels, ids and groups of the corpus and of the queries."""
    graph = lists.data
    unordered = reversed_order = False
    if hasattr(graph, "tocsr"):
        values = graph.tocsr().data
        unordered = bool((values == values[:1]).all())
        reversed_order = not unordered and affinities.holds_affinities(graph)
        graph, n_corpus = foreign.sparse_to_lists(graph), graph.shape[1] if n_corpus is None else n_corpus
    given = {name: value for name, value in vectors.items() if value is not None}
    if "query_labels" in given and "labels" not in given:
        raise InputError("query_labels needs the corpus's labels too.")
    of_queries = [name for name in given if name.startswith("query_")]
    if of_queries and self_join:
        raise InputError(f"{of_queries[0]} needs separate queries, and this graph is a self-join.")
    first_read = {name: read_vector(value, name) for name, value in given.items()}
    asked, self_join = self_join, False if of_queries else self_join
    if self_join is False and n_corpus is None:
        known = next((len(values) for name, values in first_read.items() if name not in of_queries), None)
    else:
        known = n_corpus

    def check(datasets: Mapping[str, Dataset]) -> None:
        foreign.check_lists(datasets["graph"], "The graph")

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        source = data["graph"].source
        if reversed_order:
            session.warn(affinities.WARNING)
        n, joined, drop_own = _shape_of_graph(session, source, known, self_join)
        longest = source.shape[1] - 1 if drop_own else source.shape[1]
        if not 1 <= (k or longest) <= longest:
            raise InputError(f"k={k or 1} exceeds the {longest} neighbours that each list holds.")
        if unordered and k not in (None, longest):
            raise InputError(
                f"All values of this sparse graph are equal, so it does not tell which k={k} of {longest} neighbours "
                "are nearest. Pass a graph of distances, or leave k out."
            )
        if "labels" in given and not joined and "query_labels" not in given:
            raise InputError("The rows are separate queries, so labels needs query_labels beside it.")
        read, classes = _read_vectors(given, n, source.shape[0]), None
        if "labels" in read:
            classes = tally.Classes.of(session, read["labels"], read.get("query_labels", read["labels"]))
        sides = [(read.get("groups"), n), (read.get("query_groups"), source.shape[0])]
        grouping, ids = Grouping.of_sides(session, sides[:1] if joined else sides), read.get("ids")
        lists = foreign.ForeignLists(source, k or longest, drop_own)
        return describe(
            session, lists, n, joined, classes, (ids, ids if joined else None), hub_size, grouping
        ).with_ids(ids)

    def trial(session: Session, data: Mapping[str, Data]) -> Part:
        rows, width = data["graph"].source.shape
        return describe(session, foreign.any_lists(rows, width, rows), rows, False)

    parameters: dict[str, object] = {"n_corpus": n_corpus, "self_join": asked}
    parameters |= dict.fromkeys(("labels", "query_labels", "ids"))
    parameters |= {name: vector_digest(values) for name, values in first_read.items()}
    return Job(
        {"graph": foreign.lists_input(lists, graph)}, compute, check, parameters, tuple(given.values()), trial=trial
    )
