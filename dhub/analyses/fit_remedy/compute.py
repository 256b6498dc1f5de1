"""Fitting a remedy: a reduction's statistics of the corpus, kept with what ties them to it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.hubness.summary import id_of
from dhub.engine.job import Input, Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import COSINE, DOT, Metric
from dhub.metrics.points import Groups
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice, parameters_of, reads_of
from dhub.search.reductions.columns import Scaled
from dhub.search.reductions.table import MutualProximity, Reduction
from dhub.storage.inputs import Dataset
from dhub.storage.locations import absolute, redact
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import take

_MOST_DEMOTED, _BINS, _MOST_COPIES = 20, 40, 100


def can_be_served(reduction: Reduction, metric: Metric) -> bool:
    """Whether an inner product of slightly wider vectors ranks the same."""
    return metric in {"bias": (COSINE, DOT), "scale": (COSINE,), None: ()}[reduction.serves_as]


def _query_columns(metric: Metric, bank: Data) -> list[float]:
    """The first is as long as a query, so that the column that it meets is as large as any other feature."""
    if metric == COSINE:
        return [1.0, 0.0]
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
    return {
        "location": redact(absolute(given.data)) if stored else None,
        "options": {name: value for name, value in options.items() if value not in (None, ())},
        "columns": {what: name for what, name in columns.items() if name in dataset.summary["left_out"]},
        "feature_names": dataset.feature_names and list(dataset.feature_names),
    }


def remedy_part(graphs: Graphs, metric: Metric, choice: ReductionChoice, record: dict[str, Any] | None) -> Part:
    """With a `record` of no location, a remedy that an index can serve keeps a copy of its corpus."""
    corpus, bank, reduction = graphs.corpus, graphs.reference, choice.reduction
    statistics, served = graphs.corpus_statistics(metric, choice), can_be_served(reduction, metric)
    if choice.fitted:
        summary = dict(choice.fitted.summary)
    else:
        softmax = graphs.softmax(metric) if reduction.setting == "temperature" else None
        summary = {
            "reduction": reduction.name,
            **metric.to_dict(),
            "reduction_k": choice.k if reduction.least_neighbors is None else None,
            "strength": choice.strength,
            "temperature": softmax and softmax.temperature(choice.temperature),
            "deviation": softmax and softmax.deviation,
            "n": corpus.n,
            "d": corpus.source.shape[1],
            "n_reference": None if bank is corpus else bank.n,
            "query_columns": _query_columns(metric, bank) if served else None,
            "sketched_for": graphs.sketch_form(metric) if isinstance(reduction, MutualProximity) else None,
        }
        identity = summary, corpus.digest, bank.digest, graphs.order
        summary["fingerprint"] = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    part = Part(summary | {"corpus": {"digest": corpus.digest, **(record or {})}, "most_demoted": []})
    part.arrays["statistics"] = statistics
    if reduction.serves_as:
        is_bias = reduction.serves_as == "bias"
        values = Scaled(statistics, -0.5 if is_bias else 1, flat=True)
        part.arrays[reduction.serves_as] = values
        part.summary |= _describe(graphs.session, values, 1 if is_bias else -1, corpus.ids)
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
) -> Job:
    """A remedy that is not `for_index` keeps nothing by which to find its corpus again."""
    record: dict[str, Any] = {}

    def check(datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, metric, None)
        # As for a search with queries, which is what a remedy is for.
        choice.check({**datasets, "queries": datasets["X"]})
        record.update(corpus_record(inputs["X"], datasets["X"]))

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        choice.warn_of_bank(session, data)
        graphs = Graphs(session, data, 1, ties, seed)
        return remedy_part(graphs, metric, choice, record if for_index else None).with_ids(data["X"].ids)

    parameters = metric.to_dict() | parameters_of(choice) | {"ties": ties, "seed": seed}
    parameters |= {name: None if choice.fitted else getattr(choice, name) for name in ("strength", "temperature")}
    corpus = replace(
        inputs["X"],
        needs_distances=choice.reduction.needs_distances,
        find_copies=for_index and can_be_served(choice.reduction, metric),
    )
    return Job(inputs | {"X": corpus}, compute, check, parameters, reads_of(choice), kind="fit_remedy")
