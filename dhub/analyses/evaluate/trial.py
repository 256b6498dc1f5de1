"""Try remedies on judged queries, and recommend one only if choosing one is shown to help."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.evaluate.scoring import Scorer
from dhub.analyses.hubness.summary import brief
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import REDUCTIONS
from dhub.stats.selection import CONFIDENCE, Gain, held_out_gain

#: Beside csls, which is nnn at 0.5.
STRENGTHS = (0.25, defaults.STRENGTH, 1.0)
#: In standard deviations of the distances.
TEMPERATURES = (0.1, 0.2, defaults.TEMPERATURE, 0.5)
#: A score with its difference from plain search, in the fold that it falls into.
_SCORE_BYTES = 32


def _grid(graphs: Graphs, metric: Metric, q: int) -> list[ReductionChoice]:
    softmax = graphs.softmax(metric)
    temperatures = [softmax.temperature(None, deviations) for deviations in TEMPERATURES]
    softmax.fit(temperatures, inverted=True, balanced=True)
    settings: dict[str | None, Any] = {None: [None], "strength": STRENGTHS, "temperature": temperatures}
    reductions = (REDUCTIONS[name] for name in ("csls", "nnn", "inverted_softmax", "sinkhorn", "ls", "nicdm"))
    return [
        ReductionChoice(reduction, q, **({reduction.setting: value} if reduction.setting else {}))
        for reduction in reductions
        if reduction.suits(metric)
        for value in settings[reduction.setting]
    ]


def _name(choice: ReductionChoice) -> str:
    setting = choice.reduction.setting
    return choice.reduction.name + (f", {setting} {getattr(choice, setting):.3g}" if setting else "")


def _evidence(gain: Gain, measure: str, queries: int) -> str:
    low, high = (f"{100 * end:+.1f}" for end in gain.interval)
    found = (
        f"Choosing a remedy changes {measure} by {100 * gain.mean:+.1f} points on queries that had no part in the "
        f"choice ({CONFIDENCE:.0%} interval {low} to {high}, {queries:,} queries)."
    )
    if gain.interval[0] > 0:
        return found
    return f"{found} That does not show a gain. More judged queries, or a larger bank of distinct, typical ones, might."


def try_on_queries(
    graphs: Graphs, metric: Metric, k: int, q: int, scorer: Scorer, seed: int
) -> tuple[dict[str, Any], ReductionChoice | None]:
    """The evaluation's entries on remedies, and the one that is recommended."""
    choices, measure = [None, *_grid(graphs, metric, q)], f"ndcg@{k}"
    count = len(choices) * graphs.queries.n
    graphs.session.reserve(count * _SCORE_BYTES, f"the {count:,} scores of the queries under each remedy")
    rows, columns = list[dict[str, Any]](), []
    for choice in choices:
        graph = graphs.get(metric, k, choice)
        scores = scorer.scores(graph)
        columns.append(scores[measure])
        row: dict[str, Any] = {
            "name": _name(choice) if choice else "plain",
            "reduction": choice and choice.reduction.name,
        }
        row |= {setting: getattr(choice, setting, None) for setting in ("strength", "temperature")}
        row |= {name: values.mean() for name, values in scores.items()} | {"gain": np.mean(columns[-1] - columns[0])}
        rows.append(row | {"skewness": brief(graphs.session, graph)["skewness"]})
    gain = held_out_gain(np.column_stack(columns), seed)
    best = int(np.argmax([row["gain"] for row in rows])) if gain.interval[0] > 0 else 0
    summary = {
        "rows": [row | {"folds_won": gain.picks.count(at)} for at, row in enumerate(rows)],
        "gain": gain.mean,
        "gain_interval": gain.interval,
        "recommendation": rows[best]["name"] if best else None,
        "evidence": _evidence(gain, measure, graphs.queries.n),
    }
    return summary, choices[best]
