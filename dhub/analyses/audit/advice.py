"""Try the norms and the secondary distances against an audit's own metric, and recommend one or none."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.hubness import tally
from dhub.analyses.hubness.summary import brief
from dhub.analyses.select_p.compute import choose_norm, norms_of
from dhub.metrics.metric import COSINE, Metric
from dhub.search.graphs import Graphs
from dhub.search.reductions.table import REDUCTIONS, Whitening
from dhub.stats.significance import balancing_weights, holm, paired_p_value, weighted_p_value

SIGNIFICANCE = 0.05
#: The reductions that are tried over cosine as well. The others would add much time and have a worse record.
_OVER_COSINE = ("ls", "nicdm", "csls", "nnn")
#: What is advised without labels. benchmarks/advice.py keeps its record.
_FIXED_RULE = "nicdm"
_FOR_QUERIES = (
    "More even lists are no evidence of better search. `dhub evaluate --remedies` tests remedies on judged queries."
)
_FOR_UNLABELLED = (
    "The queries have no labels, so no remedy can be tested. Give --query-labels, if only for some of them."
)
_BALANCED = "balanced_accuracy"
#: Two balanced accuracies that agree in these differ only by the order of their sums.
_DIGITS = 12
TableRow = dict[str, Any]


def norms_to_try(base: Metric) -> list[Metric]:
    return [] if base.precomputed else norms_of(None)


def _name(metric: Metric, reduction: str | None, base: Metric) -> str:
    return metric.label if reduction is None else reduction if metric == base else f"{reduction} over {metric.label}"


def try_remedies(
    graphs: Graphs, base: Metric, k: int, reduction_k: int, classes: tally.Classes | None, verdict: str
) -> TableRow:
    session, grid, n = graphs.session, norms_to_try(base), graphs.corpus.n
    vote_k, q = min(defaults.VOTE_K, n - 1), min(reduction_k, n - 1)
    selection = choose_norm(graphs, grid, defaults.CHOOSING_K, defaults.BY, classes, vote_k) if grid else None
    trials: list[tuple[Metric, str | None]] = [(metric, None) for metric in dict.fromkeys([base, *grid])]
    # Those with a temperature are made for a bank, on which `evaluate` tries them. Here they would double the time.
    # Whitening is left to it too, as its cost grows with the cube of the width.
    tried = [each for each in REDUCTIONS.values() if each.setting != "temperature" and not isinstance(each, Whitening)]
    trials += [(base, each.name) for each in tried if each.suits(base)]
    if not base.precomputed and base != COSINE:
        trials += [(COSINE, reduction) for reduction in (None, *_OVER_COSINE)]
    rows, base_votes = list[TableRow](), None
    weights = balancing_weights(classes.scored()) if classes else np.empty(0)
    for metric, reduction in trials:
        graph = graphs.get(metric, max(k, vote_k), reduction, q)
        row: TableRow = {"name": _name(metric, reduction, base), **metric.to_dict(), "reduction": reduction}
        row |= brief(session, graph.first(k)) | dict.fromkeys(("accuracy", "p_value", "adjusted_p_value"))
        row |= dict.fromkeys((_BALANCED, "balanced_p_value"))
        if classes:
            known = selection.correct.get(metric) if selection and not reduction else None
            votes = tally.correct_votes(session, graph.first(vote_k), classes) if known is None else known
            base_votes = votes if base_votes is None else base_votes
            row |= {"accuracy": float(votes.mean()), "p_value": paired_p_value(base_votes, votes)}
            row[_BALANCED] = round(float(weights[votes].sum()), _DIGITS)
            row["balanced_p_value"] = weighted_p_value(base_votes, votes, weights) if rows else None
        rows.append(row)
    own, *others = rows
    if classes:
        for raw, name in (("p_value", "adjusted_p_value"), ("balanced_p_value", "balanced_p_value")):
            adjusted = holm({row["name"]: row[raw] for row in others})
            others = [row | {name: adjusted[row["name"]]} for row in others]
        best, evidence = _by_accuracy(own, others, vote_k)
    elif graphs.queries is graphs.corpus:
        best, evidence = _by_record(own, others, verdict, wide=graphs.corpus.source.shape[1] > n)
    else:
        best, evidence = None, _FOR_QUERIES if graphs.corpus.labels is None else _FOR_UNLABELLED
    return {
        "recommendation": best and best["name"],
        "evidence": ("Hubness is low to begin with. " if classes and verdict == "low" else "") + evidence,
        "arguments": best
        and {"k": k, **_knn_arguments(best, q)} | ({"ties": graphs.order[0]} if best["tie_share"] else {}),
        "rows": [own, *others],
        "norms": selection and selection.summary,
    }


def _knn_arguments(row: TableRow, q: int) -> TableRow:
    chosen = {"p": row["p"]} if row["metric"] == "minkowski" else {"metric": row["metric"]}
    if row["reduction"]:
        chosen |= {"reduction": row["reduction"], **({} if q == defaults.REDUCTION_K else {"reduction_k": q})}
    return chosen


def _by_accuracy(own: TableRow, others: list[TableRow], vote_k: int) -> tuple[TableRow | None, str]:
    """Where the pooled and the balanced accuracy disagree about a remedy, the balanced one decides."""

    def gain(row: TableRow, measure: str) -> float:
        return round(row[measure] - own[measure], _DIGITS)

    def change(row: TableRow, measure: str) -> str:
        return f"from {own[measure]:.1%} to {row[measure]:.1%}"

    def best_by(measure: str, rows: list[TableRow]) -> TableRow:
        return min(rows, key=lambda row: (-gain(row, measure), -row["accuracy"], row["robin_hood"]))

    pooled = [row for row in others if gain(row, "accuracy") > 0 and row["adjusted_p_value"] < SIGNIFICANCE]
    balanced = [row for row in others if gain(row, _BALANCED) > 0 and row["balanced_p_value"] < SIGNIFICANCE]
    better = [row for row in others if row in balanced or (row in pooled and gain(row, _BALANCED) >= 0)]
    if pooled and not better:
        top = best_by("accuracy", pooled)
        return None, (
            f"{top['name']} raises {vote_k}-NN accuracy {change(top, 'accuracy')}, but at the cost of small classes: "
            f"balanced accuracy, which counts every class alike, falls {change(top, _BALANCED)}."
        )
    if not better:
        return None, (
            f"None of the {len(others)} remedies is significantly more accurate than {own['name']} "
            f"({own['accuracy']:.1%} with {vote_k} neighbours; McNemar's test with Holm's correction)."
        )
    best = best_by(_BALANCED, better)
    skewness = f"skewness from {own['skewness']:.2f} to {best['skewness']:.2f}"
    if best in pooled:
        said = (
            f"{best['name']} raises {vote_k}-NN accuracy {change(best, 'accuracy')} "
            f"(p = {best['adjusted_p_value']:.2g} after Holm's correction), and takes balanced accuracy "
            f"{change(best, _BALANCED)} and {skewness}."
        )
    else:
        said = (
            f"{best['name']} raises balanced {vote_k}-NN accuracy, which counts every class alike, "
            f"{change(best, _BALANCED)} (p = {best['balanced_p_value']:.2g} after Holm's correction). It takes "
            f"pooled accuracy {change(best, 'accuracy')}, and {skewness}."
        )
    if pooled and (top := best_by("accuracy", pooled))["accuracy"] > best["accuracy"]:
        said += (
            f" {top['name']} has a higher pooled accuracy ({top['accuracy']:.1%}), but a lower balanced one "
            f"({top[_BALANCED]:.1%})."
        )
    return best, said


def _by_record(own: TableRow, others: list[TableRow], verdict: str, wide: bool) -> tuple[TableRow | None, str]:
    """`wide` data has more features than rows, which are then too few for hubs to show."""
    if verdict == "low" and not wide:
        return None, "Hubness is low, and without labels nothing shows that a change would help."
    rule = [row for row in others if row["reduction"] == _FIXED_RULE][-1]
    if rule["robin_hood"] >= own["robin_hood"]:
        return None, f"{rule['name']}, the usual choice without labels, does not make the lists more even here."
    why = "Hubness is low, but with more features than rows this has still helped. " if verdict == "low" else ""
    return rule, (
        f"{why}This is a fixed rule for votes among a point's neighbours, as in kNN classification, where "
        f"{_FIXED_RULE} has the best record on raw labelled data. It is untested on these data: it takes skewness from "
        f"{own['skewness']:.2f} to {rule['skewness']:.2f}, which does not show better neighbours. Give --labels to "
        "test it. It is not for search, where `dhub evaluate --remedies` tests remedies on judged queries."
    )
