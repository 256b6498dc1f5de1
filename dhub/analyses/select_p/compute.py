"""Choose the ℓp norm by hub analysis, after Flexer and Schnitzer (2015)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub import checks, defaults
from dhub.analyses.hubness import tally
from dhub.analyses.hubness.summary import brief
from dhub.errors import InputError
from dhub.metrics.metric import EUCLIDEAN, Metric, resolve
from dhub.search.graphs import Graphs
from dhub.stats.significance import holm, paired_p_value

CRITERIA = {"antihubs": "antihub_occurrence", "hubs": "hub_occurrence"}
_MOST_PS = 256
_SIGNIFICANCE = 0.05


def norms_of(ps: Iterable[float] | None) -> list[Metric]:
    values = defaults.PS if ps is None else np.ravel(np.array(checks.one_or_many(ps), object)).tolist()
    if not 1 <= len(values) <= _MOST_PS or None in values:
        raise InputError(f"ps must hold 1 to {_MOST_PS} numbers, not {ps!r}.")
    return sorted({resolve(None, p) for p in values}, key=lambda metric: metric.p or 0)


@dataclass(frozen=True)
class NormChoice:
    summary: dict[str, Any]
    #: Per norm, whether each row's vote is right.
    correct: dict[Metric, np.ndarray]


def _beats_euclidean(correct: dict[Metric, np.ndarray], euclidean: np.ndarray, p: float) -> bool:
    """By McNemar's test, with Holm's correction for having picked the most accurate of all."""
    tests = {str(norm.p): paired_p_value(euclidean, votes) for norm, votes in correct.items() if norm != EUCLIDEAN}
    gains = correct[resolve(None, p)].sum() > euclidean.sum()
    return bool(gains and holm(tests)[str(resolve(None, p).p)] < _SIGNIFICANCE)


def choose_norm(
    graphs: Graphs, norms: Sequence[Metric], k: int, by: str, classes: tally.Classes | None, vote_k: int
) -> NormChoice:
    session, correct = graphs.session, {}
    table: list[dict[str, Any]] = []
    for norm, graph in zip(norms, graphs.plain(norms, max(k, vote_k if classes else k)), strict=True):
        if classes:
            correct[norm] = tally.correct_votes(session, graph.first(vote_k), classes)
        accuracy = float(correct[norm].mean()) if classes else None
        table.append({"p": norm.p, **brief(session, graph.first(k)), "accuracy": accuracy})

    def best(measure: str, sign: int = 1) -> float:
        return float(min(table, key=lambda row: (sign * row[measure], abs(row["p"] - 2), row["p"]))["p"])

    choices = {f"p_by_{criterion}": best(measure) for criterion, measure in CRITERIA.items()}
    summary = {"k": k, "by": by, "best_p": choices[f"p_by_{by}"], "chosen_by": "hubness", **choices}
    summary |= {"p_by_accuracy": None, "rows": table}
    if classes:
        euclidean, most_accurate = correct.get(EUCLIDEAN), best("accuracy", -1)
        if euclidean is None:
            euclidean = tally.correct_votes(session, graphs.get(EUCLIDEAN, vote_k), classes)
        best_p = most_accurate if _beats_euclidean(correct, euclidean, most_accurate) else 2.0
        summary |= {"best_p": best_p, "chosen_by": "accuracy", "p_by_accuracy": most_accurate}
    return NormChoice(summary, correct)
