"""The label that each row's or query's neighbours vote for, and how often that is its own."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.hubness.labels import NO_CLASS
from dhub.analyses.hubness.summary import id_of, largest
from dhub.analyses.hubness.tally import Classes
from dhub.analyses.quoting import add_values, plain_class
from dhub.arrays import Arrays
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.search.graph import Graph
from dhub.stats.significance import majority_vote
from dhub.storage.inputs.vectors import gaps
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import take

_MOST_DISPUTED = 20
#: A row's outcome twice over while the parts are joined, and sorting the classes.
_VOTE_BYTES = 64


def _has_labels(data: Data) -> bool:
    return data.labels is not None and not gaps(data.labels).all()


def classes_of(session: Session, corpus: Data, queries: Data) -> tuple[Classes | None, Classes | None]:
    """The classes to vote with, and the same again if the queries have labels to score the votes by."""
    if corpus.labels is not None and queries is not corpus and not _has_labels(queries):
        return Classes.of_corpus(session, corpus.labels, queries.n), None
    classes = Classes.of_data(session, corpus, queries)
    return classes, classes


def _outcomes(lists: Source, classes: Classes, rows: range) -> Arrays:
    indices, (corpus, own) = take(lists, rows), classes.load(rows)
    cast = corpus[indices]
    winners = majority_vote(cast)
    for_winner = (cast == winners[:, None]) & (cast != NO_CLASS)
    nearest = indices[np.arange(len(rows)), for_winner.argmax(axis=1)]
    votes, voters = for_winner.sum(axis=1), (cast != NO_CLASS).sum(axis=1)
    return {
        "own": own,
        "winner": winners,
        "voter": np.where(votes > 0, nearest, -1).astype(np.int32),
        "votes": votes.astype(np.int8),
        "share": np.where(votes > 0, votes / np.maximum(voters, 1), np.nan),
    }


def _by_class(own: np.ndarray, winners: np.ndarray) -> Arrays:
    """For each class of the scored rows: its first row, its size, the right votes, and all votes that it won."""
    rows = np.flatnonzero(own != NO_CLASS)
    own, winners = own[rows], winners[rows]
    codes, firsts, sizes = np.unique(own, return_index=True, return_counts=True)
    right, won = (np.bincount(each, minlength=codes[-1] + 1) for each in (own[own == winners], winners[winners >= 0]))
    return {"row": rows[firsts], "size": sizes, "right": right[codes], "won": won[codes]}


def _most_disputed(found: Arrays, disagrees: np.ndarray, corpus: Data, queries: Data) -> list[dict[str, Any]]:
    assert corpus.labels is not None
    rows = largest(found["votes"] * disagrees, _MOST_DISPUTED).tolist()
    entries: list[dict[str, Any]] = [{"row": row, "id": id_of(queries.ids, row)} for row in rows]
    add_values(entries, label=queries.labels, text=queries.texts)
    for entry, row in zip(entries, rows, strict=True):
        entry |= {"predicted": plain_class(corpus.labels[found["voter"][row]]), "vote_share": found["share"][row]}
    return entries


def add_votes(session: Session, graph: Graph, classes: Classes, corpus: Data, queries: Data, part: Part) -> None:
    """A prediction is kept as the nearest `voter` for it, so that the classes' names need never be in memory."""
    assert corpus.labels is not None
    session.reserve_rows(queries.n, _VOTE_BYTES, "the predicted labels of {:,} rows")
    parts = session.scan(graph.indices.shape, partial(_outcomes, graph.indices, classes), whole=[classes.corpus])
    found = {name: np.concatenate([each.pop(name) for each in parts]) for name in list(parts[0])}
    own, winners = found["own"], found["winner"]
    arrays = {"labels": corpus.labels, "voter": found["voter"], "share": found["share"]}
    if queries.labels is not None and (own != NO_CLASS).any():
        arrays["disagrees"] = disagrees = (own != winners) & (np.minimum(own, winners) != NO_CLASS)
        table = _by_class(own, winners)
        arrays |= {f"classes.{name}": values for name, values in table.items()}
        arrays |= {} if queries is corpus else {"query_labels": queries.labels}
        part.summary |= {
            "accuracy": table["right"].sum() / table["size"].sum(),
            "balanced_accuracy": round(float((table["right"] / table["size"]).mean()), 12),
            "n_disagreeing": disagrees.sum(),
            "most_disputed": _most_disputed(found, disagrees, corpus, queries),
        }
    part.include("votes", Part({"k": graph.k, "n_unpredicted": (winners == NO_CLASS).sum()}, {**arrays}))
