"""Try remedies on judged queries, and recommend one only if choosing one is shown to help."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dhub import defaults
from dhub.analyses.evaluate.paired import span
from dhub.analyses.evaluate.ranking import Ranker
from dhub.analyses.evaluate.scoring import Scorer
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import COSINE, Metric
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import REDUCTIONS
from dhub.stats.selection import CONFIDENCE, FOLDS, Gain, held_out_gain, once_each
from dhub.storage.source import Source

#: csls is nnn at 0.5. Temperatures are in standard deviations of the distances.
SETTINGS = {
    "nnn": (0.25, defaults.STRENGTH),
    "inverted_softmax": (defaults.TEMPERATURE, 0.5),
    "sinkhorn": (defaults.TEMPERATURE, 0.5),
    "whiten": (0.1, 1.0, 10.0),
}
#: The covariance of wider rows takes minutes and gigabytes, so whiten is then tried only by name.
_WIDEST_USUAL = 4096
#: Rows that were scaled to length 1 and then stored in 16 bits are this close to it.
_UNIT_LENGTH = 5e-3
#: A score with its difference from plain search, in the fold that it falls into.
_SCORE_BYTES = 32


class Candidate(NamedTuple):
    metric: Metric
    choice: ReductionChoice

    @property
    def name(self) -> str:
        reduction, setting = self.choice.reduction, self.choice.reduction.setting
        return reduction.name + (f", {setting} {getattr(self.choice, setting):.3g}" if setting else "")


def usual_names(rows: int, width: int, bank_rows: int) -> list[str]:
    """Those that have won on some task of this shape. `benchmarks.record` also tries the others."""
    if not bank_rows:
        return ["whiten"]
    # Sinkhorn gives each row an equal share of the bank, which a small bank cannot do. It also costs the most by far.
    balanced = ["sinkhorn"] if 2 * bank_rows >= rows else []
    return ["csls", "nnn", *balanced, *(["whiten"] if width <= _WIDEST_USUAL else [])]


def served_metric(metric: Metric, corpus: Data) -> Metric:
    """Among rows of length 1, cosine ranks as Euclidean distance does, and an index can serve remedies over it."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(corpus.sample, axis=1)
    lengths = lengths[lengths > 0]
    return COSINE if metric.is_euclidean and len(lengths) and (abs(lengths - 1) < _UNIT_LENGTH).all() else metric


def candidates(graphs: Graphs, metric: Metric, names: Sequence[str], q: int) -> list[Candidate]:
    found, over = [], served_metric(metric, graphs.corpus)
    for reduction in map(REDUCTIONS.__getitem__, names):
        own = COSINE if reduction.only_under == "cosine" else over if reduction.suits(over) else metric
        values: Sequence[float] = SETTINGS.get(reduction.name, ())
        if reduction.setting == "temperature":
            softmax, is_balanced = graphs.softmax(own), reduction.name == "sinkhorn"
            values = [softmax.temperature(None, deviations) for deviations in values]
            softmax.fit(values, inverted=not is_balanced, balanced=is_balanced)
        settings = [{str(reduction.setting): value} for value in values] or [{}]
        found += [Candidate(own, ReductionChoice.of(reduction.name, q, **each)) for each in settings]
    return found


def _lists(ranker: Ranker, tried: Sequence[Candidate]) -> list[Source]:
    biased = {at: each for at, each in enumerate(tried) if each.choice.reduction.serves_as == "bias"}
    shared: dict[int, Source] = {}
    if len(biased) > 1:
        metrics, choices = zip(*biased.values(), strict=True)
        shared = dict(zip(biased, ranker.biased(metrics[0], choices), strict=True))
    return [shared.get(at) or ranker.lists(*each) for at, each in enumerate(tried)]


def _evidence(gain: Gain, measure: str, queries: int, distinct: int) -> str:
    counted = f"{queries:,} queries" if distinct == queries else f"{distinct:,} distinct queries among {queries:,}"
    found = (
        f"Choosing a remedy changes {measure} by {100 * gain.mean:+.1f} points on queries that had no part in the "
        f"choice ({CONFIDENCE:.0%} interval {span(gain.interval)}, {counted})."
    )
    return found if gain.interval[0] > 0 else f"{found} That does not show a gain."


def try_on_queries(
    ranker: Ranker, scorer: Scorer, plain: Source, tried: Sequence[Candidate], repeats: np.ndarray, seed: int
) -> tuple[dict[str, Any], Candidate | None]:
    """The evaluation's entries on remedies, and the one that is recommended."""
    if (distinct := len(np.unique(repeats))) < FOLDS:
        raise InputError(f"Choosing a remedy takes at least {FOLDS} distinct judged queries, and there are {distinct}.")
    measure, each_query = f"ndcg@{scorer.cutoffs[0]}", (1 + len(tried)) * _SCORE_BYTES
    scorer.session.reserve_rows(len(repeats), each_query, "the scores of {:,} queries under each remedy")
    rows, columns = list[dict[str, Any]](), []
    for each, lists in zip([None, *tried], [plain, *_lists(ranker, tried)], strict=True):
        scores, choice = scorer.scores(lists), each and each.choice
        columns.append(scores[measure])
        row: dict[str, Any] = {"name": each.name if each else "plain", "reduction": choice and choice.reduction.name}
        row |= {setting: getattr(choice, setting, None) for setting in ("strength", "temperature")}
        row |= {name: values.mean() for name, values in scores.items()} | {"gain": np.mean(columns[-1] - columns[0])}
        rows.append(row | {"skewness": scorer.skewness(lists)})
    counted = once_each(np.column_stack(columns), repeats)
    gain = held_out_gain(counted, seed)
    best = int(counted.mean(axis=0).argmax()) if gain.interval[0] > 0 else 0
    summary = {
        "rows": [row | {"folds_won": gain.picks.count(at)} for at, row in enumerate(rows)],
        "gain": gain.mean,
        "gain_interval": gain.interval,
        "recommendation": rows[best]["name"] if best else None,
        "evidence": _evidence(gain, measure, len(repeats), distinct),
    }
    return summary, tried[best - 1] if best else None
