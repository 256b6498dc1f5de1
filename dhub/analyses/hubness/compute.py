"""Hubness as a job, for dhub's own lists or another tool's."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dhub.analyses.grouping import Grouping
from dhub.analyses.hubness import foreign, tally
from dhub.analyses.hubness.summary import describe
from dhub.analyses.quoting import add_values
from dhub.engine.job import Input, Job, vector_digest
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.storage.inputs import Dataset, ReadOptions, read_vector
from dhub.storage.inputs.ids import HASHED
from dhub.storage.inputs.joins import RowNames, join_rows
from dhub.storage.inputs.vectors import check_spelling, read_joined, read_named
from dhub.storage.results import APPROXIMATE, Part, StoredResult
from dhub.storage.source import Source


def _row_numbers(
    session: Session, source: Source, n: int | None, ids: np.ndarray | None, options: ReadOptions, holds_ids: bool
) -> tuple[str, Source]:
    """What the entries are, and the lists as row numbers."""
    rows = source.shape[0]
    if options.first_index is None and ids is None:
        seen = foreign.inspect(session, source)
        if n is None and rows < seen.largest < HASHED:
            raise InputError(
                f"Row {seen.largest_row} of the graph holds the index {seen.largest}, but there are {rows:,} rows. "
                "Give the corpus's size as n_corpus (--n-corpus), or its ids with --ids if the lists hold those."
            )
        if n == rows + 1 and not seen.has_zero and foreign.inspect(session, foreign.from_one(source)).own == rows:
            raise InputError(
                "Each list holds its own row, counted from 1 as in R. Leave n_corpus out, and pass --first-index 1."
            )
    found = foreign.readings(session, source, "the graph", n or rows, ids, options, "--first-index 1")
    if len(found) > 1:
        # A list that starts with its own row shows how rows are named, as does a column called neighbors_id.
        whole = [name for name, lists in found.items() if foreign.inspect(session, lists).own == rows]
        if len(meant := [foreign.IDS] if holds_ids else whole) != 1:
            raise foreign.in_doubt("the graph")
        return meant[0], found[meant[0]]
    return next(iter(found.items()))


def _shape_of_graph(session: Session, source: Source, n: int | None, self_join: bool | None) -> tuple[int, bool, bool]:
    """The corpus's size, whether the graph is a self-join, and whether rows hold their own index."""
    seen, rows = foreign.inspect(session, source), source.shape[0]
    if seen.repeating:
        raise InputError(f"Row {seen.repeating_row} of the graph holds an index twice.")
    if seen.largest < 0:
        raise InputError(f"All {rows:,} lists of the graph are empty.")
    if self_join and n not in (None, rows):
        raise InputError(f"self_join=True needs a list for each of the {n:,} points, and there are {rows:,}.")
    if self_join is None and n in (None, rows) and seen.own:
        raise InputError(
            f"{seen.own:,} rows of this square graph hold their own index. Pass --self-join (self_join=True) to drop "
            f"those, or --no-self-join --n-corpus {rows} (self_join=False) if the rows are separate queries."
        )
    if self_join is False and n is None:
        raise InputError("The rows are separate queries, so give the corpus's size as n_corpus (--n-corpus).")
    self_join = n in (None, rows) if self_join is None else self_join
    return n or rows, self_join, self_join and seen.own > 0


def _digest(values: np.ndarray, names: Sequence[RowNames]) -> str:
    return " ".join(str(vector_digest(each)) for each in (values, *(each.values for each in names)))


def hubness_job(
    lists: Input,
    k: int | None,
    hub_size: float,
    n_corpus: int | None,
    self_join: bool | None,
    vectors: Mapping[str, object],
    own: StoredResult | None,
) -> Job:
    """`vectors` are the labels, ids and groups of the corpus and of the queries. dhub's `own` lists need no reading."""
    options = lists.options
    given = {name: value for name, value in vectors.items() if value is not None}
    if "query_labels" in given and "labels" not in given:
        raise InputError("query_labels needs the corpus's labels too.")
    of_queries = [name for name in given if name.startswith("query_")]
    if of_queries and self_join:
        raise InputError(f"{of_queries[0]} needs separate queries, and this graph is a self-join.")
    named = [RowNames(read_vector(given["ids"], "ids", options=options))] if "ids" in given else []
    first_read = {name: read_named(value, name, None, options, named) for name, value in given.items()}
    asked, self_join = self_join, False if of_queries else self_join
    if n_corpus is None and (
        self_join is False or ("ids" in given and not isinstance(given["ids"], str | os.PathLike))
    ):
        known = next((len(first_read[name][0]) for name in ("ids", "labels", "groups") if name in given), None)
    else:
        known = n_corpus
    holds_ids = False

    def check(datasets: Mapping[str, Dataset]) -> None:
        nonlocal holds_ids
        foreign.check_lists(datasets["graph"], "The graph")
        holds_ids = options.join is None and datasets["graph"].summary.get("key", "").lower().endswith(("id", "ids"))

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        graph, size = data["graph"], known
        source, unordered = graph.source, False
        if source.nnz is not None:
            size = source.shape[1] if n_corpus is None else n_corpus
            source, unordered = foreign.sparse_to_lists(session, source, options)
        if size is None and named and abs(len(named[0].values) - graph.n) > 1:  # one more may be a header
            size = len(named[0].values)
        is_square = self_join is not False and size in (None, graph.n)
        of_corpus, ids = (list(graph.names), graph.ids) if is_square else ([], None)
        if "ids" in given:
            ids = read_vector(given["ids"], "ids", rows=size or graph.n, options=options)
            # The lists of a self-join name their own rows, and the corpus is taken in their order.
            order = join_rows(of_corpus, [RowNames(ids)], (source.name, "the ids"), options.join).order
            ids = ids if order is None else ids[order]
            of_corpus = [RowNames(ids), *of_corpus]
        if own is None:
            listed_ids = ids if graph.source.nnz is None else None
            entries, source = _row_numbers(session, source, size, listed_ids, options, holds_ids)
            graph.joins.append(f"the entries of {graph.source.name} to the corpus as {entries}")
        n, joined, drop_own = _shape_of_graph(session, source, size, self_join)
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
        query_ids = own and replace(own, prefix="").whole("query_ids")
        of_lists = graph.names if query_ids is None else [RowNames(query_ids)]
        read, classes = {}, None
        for name in (name for name in given if name != "ids"):
            rows, names, partner = (
                (graph.n, of_lists, "the lists") if name in of_queries else (n, of_corpus, "the corpus")
            )
            read[name], how = read_joined(given[name], name, rows, options, names, partner)
            graph.joins.append(how)
        check_spelling([read.get("labels"), read.get("query_labels")], options)
        if "labels" in read:
            classes = tally.Classes.of(session, read["labels"], read.get("query_labels", read["labels"]))
        sides = [(read.get("groups"), n), (read.get("query_groups"), source.shape[0])]
        grouping = Grouping.of_sides(session, sides[:1] if joined else sides)
        lists = foreign.ForeignLists(source, k or longest, drop_own)
        part = describe(session, lists, n, joined, classes, (ids, ids if joined else None), hub_size, grouping)
        add_values(part.summary["most_found"], label=read.get("labels"), group=read.get("groups"))
        part.notes |= {APPROXIMATE: own.approximation} if own and own.approximation else {}
        return part.with_ids(ids)

    def trial(session: Session, data: Mapping[str, Data]) -> Part:
        tally.reserve(session, known or 0)
        rows, width = data["graph"].n, data["graph"].source.max_row_nnz or data["graph"].source.shape[1]
        return describe(session, foreign.any_lists(rows, width, rows), rows, False)

    parameters: dict[str, object] = {"n_corpus": n_corpus, "self_join": asked}
    parameters |= dict.fromkeys(("labels", "query_labels", "ids"))
    parameters |= {name: _digest(*found) for name, found in first_read.items()}
    return Job(
        {"graph": foreign.lists_input(lists, lists.data)},
        compute,
        check,
        parameters,
        tuple(given.values()),
        trial=trial,
    )
