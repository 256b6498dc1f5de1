"""Join relevance judgements to the rows of the queries and the corpus."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dhub.errors import InputError
from dhub.metrics.points import fingerprint
from dhub.stats.relevance import Relevant
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.ids import HASHED, IdIndex, examples, id_text, keys_of
from dhub.storage.inputs.joins import join_rows
from dhub.storage.inputs.qrels import Qrels
from dhub.storage.source import SPAN_BYTES
from dhub.storage.subset import take


@dataclass(frozen=True)
class NamedRows:
    """The queries or the corpus, as judgements name them."""

    what: str
    flag: str
    count: int
    ids: np.ndarray | None
    #: False if the input only carries its ids, so that the user may not have thought of them.
    has_named_ids: bool = True
    #: The input, where its rows are those that are named.
    dataset: Dataset | None = None

    @classmethod
    def of(cls, what: str, flag: str, dataset: Dataset) -> NamedRows:
        return cls(what, flag, dataset.source.shape[0], dataset.ids, dataset.has_named_ids, dataset)

    def numbered(self) -> NamedRows:
        return replace(self, ids=None)

    def meanings(self, wanted: Collection[str], way: str | None) -> list[NamedRows]:
        """By id, by row number, or both if they fit equally well and differ."""
        if self.ids is None or (self.has_named_ids and way != "position") or way == "id":
            return [self]
        by_id, by_number = self.find(wanted), self.numbered().find(wanted)
        if way == "position" or len(by_number) > len(by_id):
            return [self.numbered()] if by_number else [self]
        return [self, self.numbered()] if len(by_number) == len(by_id) and by_number != by_id else [self]

    def note(self, name: str) -> None:
        if self.dataset:
            how = "row number" if self.ids is None else "id"
            self.dataset.joins.append(
                f"the {self.what} of each judgement in {name} to {self.dataset.source.name} by {how}"
            )

    def find(self, wanted: Collection[str]) -> dict[str, int]:
        """The row of each wanted id that exists."""
        if self.ids is None:
            numbers = {text: int(text) for text in wanted if text.isdecimal() and len(text) < 19}
            return {text: row for text, row in numbers.items() if row < self.count and str(row) == text}
        found: dict[str, int] = {}
        # Ids that are written as 7.0 have another key than the 7 that judgements call them.
        keys = keys_of(np.array([*wanted, *(f"{text}.0" for text in wanted if text.isdecimal())], object))
        rows = np.flatnonzero(np.isin(keys_of(self.ids), keys))
        for row, text in zip(rows.tolist(), map(id_text, self.ids[rows].tolist()), strict=True):
            if text in wanted and found.setdefault(text, row) != row:
                raise InputError(
                    f"The judged {self.what} {text!r} is the id of both rows {found[text]:,} and {row:,}. "
                    "Give each row an id of its own."
                )
        return found

    def unmatched(self, wanted: Iterable[str], name: str) -> InputError:
        if self.ids is None:
            ours = f"without {self.flag}, ids are the row numbers 0 to {self.count - 1:,}"
        else:
            ours = f"{self.flag} has {examples(self.ids[:3])}"
        return InputError(f"No {self.what} id in {name} matches: it has {examples(wanted)}, and {ours}.")


@dataclass(frozen=True)
class Judged:
    #: The queries that have a relevant document, ascending. `relevant` numbers them from 0.
    rows: np.ndarray
    relevant: Relevant
    warnings: list[str]
    #: For each of `rows`, the row of the corpus that is the query itself and must not be found, or -1.
    own: np.ndarray | None = None

    def of_first(self, queries: int, documents: int) -> Judged:
        """For the first rows of each input, which is what a dry run tries."""
        rows = self.rows[self.rows < queries]
        part = self.relevant.of(range(len(rows)))
        if not len(rows):
            raise InputError("None of the first queries is judged.")
        relevant = Relevant(part.queries, np.where(part.documents < documents, part.documents, -1), part.grades)
        own = None if self.own is None else np.where(self.own < documents, self.own, -1)[: len(rows)]
        return Judged(rows, relevant, [], own)


def join(qrels: Qrels, queries: NamedRows, corpus: NamedRows) -> Judged:
    judged = _from_graded(qrels, queries, corpus) if qrels.answers is None else _from_answers(qrels, queries, corpus)
    return replace(judged, own=_own_rows(judged, queries, corpus))


def _in_doubt(name: str, what: str) -> InputError:
    return InputError(
        f"The numbers in {name} fit both as {what} ids and as row numbers, which name different rows. "
        "Pass --join id if they are ids, or --join position if they are row numbers."
    )


def _from_graded(qrels: Qrels, queries: NamedRows, corpus: NamedRows) -> Judged:
    graded = qrels.graded or {}
    documents = {document for grades in graded.values() for document in grades}
    sides = queries.meanings(graded, qrels.join), corpus.meanings(documents, qrels.join)
    # Judgements name both sides in one way, so a side that can only be meant by id speaks for the other.
    by_id = any(
        len(meanings) == 1
        and meanings[0].ids is not None
        and meanings[0].find(wanted) != meanings[0].numbered().find(wanted)
        for meanings, wanted in zip(sides, (graded, documents), strict=True)
        if max(map(len, sides)) > 1
    )
    for meanings in sides:
        if len(meanings) > 1 and not by_id:
            raise _in_doubt(qrels.name, meanings[0].what)
        meanings[0].note(qrels.name)
    return _by_ids(graded, qrels.name, sides[0][0], sides[1][0])


def _from_answers(qrels: Qrels, queries: NamedRows, corpus: NamedRows) -> Judged:
    answers, name = qrels.answers, qrels.name
    assert answers is not None
    if queries.dataset:
        match = join_rows(queries.dataset.names, qrels.names, (queries.dataset.source.name, name), qrels.join)
        answers = answers if match.order is None else answers[match.order]
        queries.dataset.joins.append(f"{name} to {queries.dataset.source.name} {match.how}")
    if len(answers) != queries.count:
        raise InputError(
            f"{name} has {len(answers):,} entries for {queries.count:,} queries. "
            "Give one corpus row for each query, or judgements by id."
        )
    named = {row: id_text(answer) for row, answer in enumerate(answers.tolist()) if answer != -1}
    if answers.dtype != object:
        meanings = replace(corpus, has_named_ids=False).meanings(set(named.values()), qrels.join)
        if len(meanings) > 1:
            raise _in_doubt(name, corpus.what)
        corpus = meanings[0]
    corpus.note(name)
    if answers.dtype != object and corpus.ids is None:
        return _by_rows(answers, name, corpus)
    return _by_ids({str(row): {answer: 1.0} for row, answer in named.items()}, name, queries.numbered(), corpus)


def _own_rows(judged: Judged, queries: NamedRows, corpus: NamedRows) -> np.ndarray | None:
    """As in BEIR, a query does not find the document that has its id, unless that is judged relevant to it."""
    if queries.ids is None or corpus.ids is None:
        return None
    keys = keys_of(queries.ids)[judged.rows]
    own = IdIndex(keys_of(corpus.ids)).rows_of(keys).astype(np.int64)
    relevant = judged.relevant
    own[relevant.queries[relevant.documents == own[relevant.queries]]] = -1
    # Numbers are often counted separately on the two sides, so they are one id only if the vectors are equal too.
    if len(numbered := np.flatnonzero((own >= 0) & (keys < HASHED))):
        if queries.dataset and corpus.dataset:
            asked, found = (
                _row_hashes(queries.dataset, judged.rows[numbered]),
                _row_hashes(corpus.dataset, own[numbered]),
            )
            numbered = numbered[(asked != found).any(axis=1)]
        own[numbered] = -1
    if not (count := int((own >= 0).sum())):
        return None
    if queries.dataset:
        queries.dataset.joins.append(f"{count:,} queries to the documents with their own ids, which they do not find")
    return own


def _row_hashes(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    ascending, places = np.unique(rows, return_inverse=True)
    parts = np.array_split(ascending, -(-len(ascending) * dataset.source.longest_row_bytes // SPAN_BYTES))
    return np.concatenate([fingerprint(take(dataset.source, part))[0] for part in parts if len(part)])[places]


def _by_rows(answers: np.ndarray, name: str, corpus: NamedRows) -> Judged:
    wrong = (answers < -1) | (answers >= corpus.count) | (answers % 1 != 0) | (answers.dtype == bool)
    if wrong.any():
        raise InputError(
            f"{name} gives {answers[wrong][0]} for query {wrong.argmax():,}, which is no row of X: those are 0 to "
            f"{corpus.count - 1:,}, and -1 means none. If it is an id, give the corpus's with {corpus.flag}."
        )
    rows = np.flatnonzero(answers >= 0)
    if not len(rows):
        raise InputError(f"{name} gives no query a relevant document.")
    return Judged(rows, Relevant(np.arange(len(rows)), answers[rows].astype(np.int64), np.ones(len(rows))), [])


def _by_ids(graded: Mapping[str, Mapping[str, float]], name: str, queries: NamedRows, corpus: NamedRows) -> Judged:
    query_rows = queries.find(graded)
    if not query_rows:
        raise queries.unmatched(graded, name)
    entries = [
        (row, document, grade)
        for query, row in sorted(query_rows.items(), key=lambda item: item[1])
        for document, grade in sorted(graded[query].items())
        if grade > 0
    ]
    if not entries:
        raise InputError(f"{name} gives none of the queries a relevant document, which takes a grade above 0.")
    owners, documents, grades = zip(*entries, strict=True)
    wanted, warnings = dict.fromkeys(documents), []
    if not (corpus_rows := corpus.find(wanted)):
        raise corpus.unmatched(wanted, name)
    if absent := [query for query in graded if query not in query_rows]:
        warnings.append(
            f"{len(absent):,} of the {len(graded):,} queries in {name} are not among the queries, "
            f"such as {examples(absent)}. They are ignored."
        )
    if missing := [document for document in wanted if document not in corpus_rows]:
        warnings.append(
            f"{len(missing):,} of the {len(wanted):,} relevant documents in {name} are not in X, such as "
            f"{examples(missing)}. They count as relevant and never found."
        )
    rows, numbers = np.unique(owners, return_inverse=True)
    found = np.array([corpus_rows.get(document, -1) for document in documents])
    return Judged(rows, Relevant(numbers, found, np.array(grades, np.float64)), warnings)
