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
from dhub.metrics.metric import Metric, resolve
from dhub.search.graphs import Graphs

CRITERIA = {"antihubs": "antihub_occurrence", "hubs": "hub_occurrence"}
_MOST_PS = 256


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
    summary = {"k": k, "by": by, "best_p": choices[f"p_by_{by}"], **choices}
    return NormChoice(summary | {"p_by_accuracy": best("accuracy", -1) if classes else None, "rows": table}, correct)
