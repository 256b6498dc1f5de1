"""A bank that would flatter a remedy, because it holds the scored queries or is their other half."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs
from dhub.search.reductions.bank import only
from dhub.search.repeats import sameness
from dhub.storage.source import Source
from dhub.storage.subset import take

#: A bank that was split off reaches the scored answers about half as often as other documents, and a true one at least
#: as often. It is called split below this ratio, and by so many standard errors.
_SPLIT_RATIO, _SPLIT_ERRORS = 0.8, 3


def _beyond(distances: Source, least: float, rows: range) -> np.ndarray:
    return rows.start + np.flatnonzero(take(distances, rows)[:, 0] > least)


def bank_without(session: Session, bank: Data, queries: Data, metric: Metric, needed: int) -> Data:
    """A remedy that has seen the queries that score it would be flattered."""
    measure, least = sameness(metric)
    sides = {"X": replace(queries, role="scored"), "queries": replace(bank, role="bank")}
    nearest = Graphs(session, sides, 1).get(measure, 1).distances
    kept = np.concatenate(session.scan(nearest.shape, partial(_beyond, nearest, least)))
    if len(kept) == bank.n:
        return bank
    found = f"{bank.n - len(kept):,} of the bank's {bank.n:,} rows equal a scored query"
    if len(kept) < needed:
        raise InputError(
            f"{found}, which leaves too few. A remedy must be fitted on other queries than it is scored on."
        )
    session.warn(f"{found}, and are left out of it.")
    return only(bank, kept)


def split_off(graphs: Graphs, metric: Metric, documents: np.ndarray | None, answers: np.ndarray) -> str | None:
    """Why the bank seems to be the other half of the judged queries, if it does.

    Such a bank asks for just those documents that no scored query asks for. Pushing them down looks like a gain.
    """
    firsts = graphs.plain([metric], 1, graphs.reference, graphs.corpus)[0].indices.read(0, graphs.reference.n)[:, 0]
    count = graphs.corpus.n if documents is None else documents.max() + 1
    reached = np.bincount(firsts if documents is None else documents[firsts], minlength=count)
    is_answer = np.isin(np.arange(count), answers)
    ours, others = reached[is_answer], reached[~is_answer]
    if not len(ours) or not len(others) or ours.mean() >= _SPLIT_RATIO * others.mean():
        return None
    # Under chance the answers are a random draw from the documents.
    if others.mean() - ours.mean() <= _SPLIT_ERRORS * reached.std() * np.sqrt(1 / len(ours) + 1 / len(others)):
        return None
    return (
        f"The bank's queries find the scored queries' answers only {ours.mean() / others.mean():.2f} times as often as "
        "other documents, as when one set of queries is split in two. A remedy fitted on it would show a gain that "
        "new queries do not get"
    )
