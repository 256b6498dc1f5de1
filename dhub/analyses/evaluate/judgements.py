"""Join relevance judgements to the rows of the queries and the corpus."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dhub.errors import InputError
from dhub.stats.relevance import Relevant
from dhub.storage.inputs.qrels import Qrels, id_text

_ID_BLOCK = 2**16


@dataclass(frozen=True)
class NamedRows:
    """The queries or the corpus, as judgements name them."""

    what: str
    flag: str
    count: int
    ids: np.ndarray | None

    def find(self, wanted: Collection[str]) -> dict[str, int]:
        """The row of each wanted id that exists."""
        if self.ids is None:
            numbers = {text: int(text) for text in wanted if text.isdecimal() and len(text) < 19}
            return {text: row for text, row in numbers.items() if row < self.count and str(row) == text}
        found: dict[str, int] = {}
        for start in range(0, self.count, _ID_BLOCK):
            for row, text in enumerate(map(id_text, self.ids[start : start + _ID_BLOCK].tolist()), start):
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
            ours = f"{self.flag} has {_examples(map(id_text, self.ids[:3].tolist()))}"
        return InputError(f"No {self.what} id in {name} matches: it has {_examples(wanted)}, and {ours}.")


def _examples(ids: Iterable[str]) -> str:
    return ", ".join(repr(text[:40]) for text in islice(ids, 3))


@dataclass(frozen=True)
class Judged:
    #: The queries that have a relevant document, ascending. `relevant` numbers them from 0.
    rows: np.ndarray
    relevant: Relevant
    warnings: list[str]

    def of_first(self, queries: int, documents: int) -> Judged:
        """For the first rows of each input, which is what a dry run tries."""
        rows = self.rows[self.rows < queries]
        part = self.relevant.of(range(len(rows)))
        if not len(rows):
            raise InputError("None of the first queries is judged.")
        return Judged(
            rows, Relevant(part.queries, np.where(part.documents < documents, part.documents, -1), part.grades), []
        )


def join(qrels: Qrels, queries: NamedRows, corpus: NamedRows) -> Judged:
    if qrels.answers is None:
        return _by_ids(qrels.graded or {}, qrels.name, queries, corpus)
    if len(qrels.answers) != queries.count:
        raise InputError(
            f"{qrels.name} has {len(qrels.answers):,} entries for {queries.count:,} queries. "
            "Give one corpus row for each query, or judgements by id."
        )
    if qrels.answers.dtype != object:
        return _by_rows(qrels.answers, qrels.name, corpus)
    graded = {str(row): {answer: 1.0} for row, answer in enumerate(qrels.answers)}
    return _by_ids(graded, qrels.name, NamedRows(queries.what, queries.flag, queries.count, None), corpus)


def _by_rows(answers: np.ndarray, name: str, corpus: NamedRows) -> Judged:
    wrong = (answers < -1) | (answers >= corpus.count) | (answers % 1 != 0) | (answers.dtype == bool)
    if wrong.any():
        raise InputError(
            f"{name} gives {answers[wrong][0]} for query {wrong.argmax():,}, which is no row of X: those are 0 to "
            f"{corpus.count - 1:,}, and -1 means none. To name documents by id, give TREC or BEIR judgements or a dict."
        )
    rows = np.flatnonzero(answers >= 0)
    if not len(rows):
        raise InputError(f"{name} gives no query a relevant document.")
    documents, warnings = answers[rows].astype(np.int64), []
    if corpus.ids is not None and corpus.ids.dtype != object:
        ids = np.asarray(corpus.ids[:])
        if (ids[documents] != documents).any() and np.isin(documents, ids).all():
            warnings.append(
                f"The numbers in {name} are taken as rows of X, although they are ids too. "
                "If they are meant as ids, give TREC or BEIR judgements or a dict."
            )
    return Judged(rows, Relevant(np.arange(len(rows)), documents, np.ones(len(rows))), warnings)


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
            f"such as {_examples(absent)}. They are ignored."
        )
    if missing := [document for document in wanted if document not in corpus_rows]:
        warnings.append(
            f"{len(missing):,} of the {len(wanted):,} relevant documents in {name} are not in X, such as "
            f"{_examples(missing)}. They count as relevant and never found."
        )
    rows, numbers = np.unique(owners, return_inverse=True)
    found = np.array([corpus_rows.get(document, -1) for document in documents])
    return Judged(rows, Relevant(numbers, found, np.array(grades, np.float64)), warnings)
