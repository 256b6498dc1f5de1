"""Fitting a remedy: a reduction's statistics of the corpus, kept with what ties them to it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

import numpy as np

from dhub import defaults
from dhub.analyses.fit_remedy import new_rows
from dhub.analyses.fit_remedy.widened import Calibration
from dhub.analyses.hubness.summary import id_of
from dhub.engine.job import Input, Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import COSINE, DOT, Metric
from dhub.metrics.points import Groups
from dhub.search import requests
from dhub.search.approximate import RecallGoal
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice, parameters_of, reads_of
from dhub.search.reductions.columns import Scaled
from dhub.search.reductions.table import MutualProximity, Reduction, Whitening
from dhub.search.repeats import bank_without_repeats
from dhub.storage.inputs import Dataset
from dhub.storage.locations import absolute, redact
from dhub.storage.results import Part, StoredResult
from dhub.storage.source import Source
from dhub.storage.subset import take

_MOST_DEMOTED, _BINS, _MOST_COPIES = 20, 40, 100


def can_be_served(reduction: Reduction, metric: Metric) -> bool:
    """Whether an inner product of other vectors ranks the same."""
    if isinstance(reduction, Whitening):
        return True
    return metric in {"bias": (COSINE, DOT), "scale": (COSINE,), None: ()}[reduction.serves_as]


def _query_columns(reduction: Reduction, metric: Metric, bank: Data) -> list[float]:
    """The first is as long as a query, so that the column that it meets is as large as any other feature."""
    if metric == COSINE:
        return [1.0, 0.0] if reduction.serves_as else []
    with np.errstate(all="ignore"):
        length = np.sqrt(np.square(bank.sample).sum() / len(bank.sample)) if bank.sample.size else bank.magnitude
    return [float(2.0 ** np.round(np.log2(length))) if 1e-30 < length < 1e30 else 1.0]


def _extremes(values: Source, sign: int, rows: range) -> tuple[float, float, np.ndarray, np.ndarray]:
    part = take(values, rows)
    top = np.argsort(-sign * part, kind="stable")[:_MOST_DEMOTED]
    return part.min(), part.max(), top + rows.start, part[top]


def _counts(values: Source, edges: np.ndarray, rows: range) -> np.ndarray:
    return np.histogram(take(values, rows), edges)[0]


def _describe(session: Session, values: Source, sign: int, ids: np.ndarray | None) -> dict[str, Any]:
    """`sign` is that of a value that moves its row down."""
    shape = values.shape[0], 1
    lows, highs, rows, tops = zip(*session.scan(shape, partial(_extremes, values, sign)), strict=True)
    if not np.isfinite([*lows, *highs]).all():
        raise InputError("The distances to the bank overflow float64. Rescale the data, or use a larger p.")
    margin = 1e-6 * max(abs(min(lows)), abs(max(highs))) or 0.5
    edges = np.linspace(min(lows) - margin, max(highs) + margin, _BINS + 1)
    ranked = sorted(zip((-sign * np.concatenate(tops)).tolist(), np.concatenate(rows).tolist(), strict=True))
    return {
        "most_demoted": [
            {"row": row, "id": id_of(ids, row), "value": -sign * key} for key, row in ranked[:_MOST_DEMOTED]
        ],
        "histogram": {"edges": edges, "rows": sum(session.scan(shape, partial(_counts, values, edges)))},
    }


def _earlier_copies(copies: Groups, n: int) -> np.ndarray:
    counts, places = np.zeros(n, np.uint8), np.arange(len(copies.members))
    counts[copies.members] = np.minimum(places - np.repeat(copies.starts[:-1], copies.sizes), _MOST_COPIES)
    return counts


def corpus_record(given: Input, dataset: Dataset) -> dict[str, Any]:
    """How to read the corpus again, from any folder."""
    stored = isinstance(given.data, str | os.PathLike)
    columns = {what: name for what in ("labels", "ids") if isinstance(name := getattr(given, what), str)}
    options = asdict(given.options) | {"key": dataset.summary.get("key")}
    if isinstance(given.groups, str) and given.groups in dataset.summary["left_out"]:
        options["drop"] = (*given.options.drop, given.groups)
    return {
        "location": redact(absolute(given.data)) if stored else None,
        "options": {name: value for name, value in options.items() if value not in (None, ())},
        "columns": {what: name for what, name in columns.items() if name in dataset.summary["left_out"]},
        "feature_names": dataset.feature_names and list(dataset.feature_names),
    }


def values_of(reduction: Reduction, statistics: Source) -> Source:
    """Each row's bias or scale."""
    return Scaled(statistics, -0.5 if reduction.serves_as == "bias" else 1, flat=True)


def _fingerprint(*identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def _fit(graphs: Graphs, metric: Metric, choice: ReductionChoice, keeps_bank: bool) -> Part:
    corpus, bank, reduction = graphs.corpus, graphs.reference, choice.reduction
    arrays: dict[str, Any] = {"statistics": graphs.corpus_statistics(metric, choice)}
    softmax = graphs.softmax(metric) if reduction.setting == "temperature" else None
    temperature = softmax and softmax.temperature(choice.temperature)
    summary = {
        "reduction": reduction.name,
        **metric.to_dict(),
        "reduction_k": choice.k if reduction.least_neighbors is None else None,
        "strength": choice.strength,
        "temperature": temperature,
        "deviation": softmax and softmax.deviation,
        "n": corpus.n,
        "d": corpus.source.shape[1],
        "n_reference": bank.n if bank is not corpus and reduction.takes_reference else None,
        "query_columns": _query_columns(reduction, metric, bank) if can_be_served(reduction, metric) else None,
        "sketched_for": graphs.sketch_form(metric) if isinstance(reduction, MutualProximity) else None,
    }
    summary["fingerprint"] = _fingerprint(summary, corpus.digest, bank.digest, graphs.order)
    summary |= {"n_fitted": corpus.n, "pivot": softmax and softmax.pivot}
    if keeps_bank and reduction.serves_as and bank.source.nnz is None:
        arrays["bank"] = bank.source
        if softmax and temperature and reduction.name == "sinkhorn":
            arrays["bank_logs"] = softmax.bank_logs[temperature]
    return Part(summary, arrays)


def _carried_over(session: Session, remedy: StoredResult, rows: Data) -> Part:
    """A fitted remedy for its own corpus again, or for new rows that are to stand beside it."""
    summary = dict(remedy.summary)
    arrays = {name: array for name in ("statistics", "bank", "bank_logs") if (array := remedy.array(name))}
    if rows.digest == summary["corpus"]["digest"]:
        return Part(summary, dict(arrays))
    statistics = new_rows.statistics(session, remedy, rows)
    summary |= {"n": rows.n, "fingerprint": _fingerprint(summary["fingerprint"], rows.digest), "has_new_rows": True}
    if summary["query_columns"]:
        summary["calibration"] = vars(Calibration.of(remedy))
    return Part(summary, {**arrays, "statistics": statistics})


def remedy_part(
    graphs: Graphs,
    metric: Metric,
    choice: ReductionChoice,
    record: dict[str, Any] | None,
    queries_like_corpus: bool = False,
) -> Part:
    """With a `record` of no location, a remedy that an index can serve keeps a copy of its corpus."""
    corpus, reduction, served = graphs.corpus, choice.reduction, can_be_served(choice.reduction, metric)
    if choice.fitted and choice.fitted.stored:
        part = _carried_over(graphs.session, choice.fitted.stored, corpus)
    else:
        is_own_bank = graphs.reference is corpus
        part = _fit(graphs, metric, choice, record is not None and (queries_like_corpus or not is_own_bank))
        part.summary["needs_bank"] = is_own_bank and reduction.serves_as is not None
    if queries_like_corpus:
        part.summary["needs_bank"] = False
    part.summary |= {"corpus": {"digest": corpus.digest, **(record or {})}, "most_demoted": []}
    if reduction.serves_as:
        part.arrays[reduction.serves_as] = values = values_of(reduction, cast(Source, part.arrays["statistics"]))
        part.summary |= _describe(graphs.session, values, 1 if reduction.serves_as == "bias" else -1, corpus.ids)
        if served and corpus.copies and len(corpus.copies.members):
            part.arrays["earlier_copies"] = _earlier_copies(corpus.copies, corpus.n)
    if served and record and record["location"] is None and corpus.source.nnz is None:
        part.arrays["corpus"] = corpus.source
    return part


def remedy_job(
    inputs: dict[str, Input],
    metric: Metric,
    choice: ReductionChoice,
    ties: str = defaults.TIES,
    seed: int = defaults.SEED,
    for_index: bool = True,
    queries_like_corpus: bool = False,
    goal: RecallGoal | None = None,
) -> Job:
    """A remedy that is not `for_index` keeps nothing by which to find its corpus again."""
    record: dict[str, Any] = {}

    def check(datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, metric, None)
        if choice.fitted and choice.fitted.stored:
            new_rows.check_width(choice.fitted.stored, datasets["X"].source)
        else:
            # As for a search with queries, which is what a remedy is for.
            choice.check({**datasets, "queries": datasets["X"]})
        record.update(corpus_record(inputs["X"], datasets["X"]))

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        if "reference" in data:
            bank = bank_without_repeats(session, data["reference"], data["X"], metric, choice.least_bank)
            data = {**data, "reference": bank}
        graphs = Graphs(session, data, 1, ties, seed, goal=goal)
        part = remedy_part(graphs, metric, choice, record if for_index else None, queries_like_corpus)
        return part.with_ids(data["X"].ids)

    parameters = metric.to_dict() | parameters_of(choice) | {"ties": ties, "seed": seed}
    parameters |= {name: None if choice.fitted else getattr(choice, name) for name in ("strength", "temperature")}
    corpus = replace(
        inputs["X"],
        needs_distances=choice.reduction.needs_distances,
        find_copies=for_index and choice.reduction.serves_as is not None and can_be_served(choice.reduction, metric),
    )
    return Job(inputs | {"X": corpus}, compute, check, parameters, reads_of(choice), kind="fit_remedy")
