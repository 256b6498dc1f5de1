"""The accuracy of all rows' votes, from the lists of a sample."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dhub.analyses.hubness import tally
from dhub.analyses.hubness.labels import NO_CLASS
from dhub.engine.session import Session
from dhub.search.graph import Graph
from dhub.stats import bounded_mean
from dhub.stats.sampling import CONFIDENCE
from dhub.storage.subset import take


def estimate_accuracy(session: Session, graph: Graph, picked: np.ndarray, classes: tally.Classes) -> dict[str, Any]:
    """`graph` has a list for each `picked` row. Those that have a label are a random sample of all that do."""
    codes = take(classes.corpus, range(graph.n_corpus))[:, 0]
    of_sample = replace(classes, queries=session.store("classes.sample", codes[picked]))
    correct = tally.correct_votes(session, graph, of_sample)
    if not len(correct):
        session.warn("No sampled row has a label, so there is no accuracy. Raise --sample (sample=).")
        return {}
    interval = bounded_mean.interval(correct.astype(np.float64), int((codes != NO_CLASS).sum()), CONFIDENCE)
    return {"accuracy": correct.mean(), "accuracy_interval": interval}
