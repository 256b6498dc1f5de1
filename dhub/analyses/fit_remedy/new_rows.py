"""A fitted remedy's statistics for rows that it was not fitted to. Nothing that the fit found changes."""

from __future__ import annotations

from dhub.engine.session import Session
from dhub.engine.validation import Data, validate
from dhub.errors import InputError
from dhub.metrics.metric import resolve
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import REDUCTIONS, Whitening
from dhub.storage.inputs import Dataset
from dhub.storage.results import StoredResult
from dhub.storage.source import Source


def check_width(remedy: StoredResult, rows: Source) -> None:
    if rows.shape[1] != remedy.summary["d"]:
        raise InputError(
            f"The rows of {rows.name} have {rows.shape[1]:,} features, and the corpus that the remedy was fitted to "
            f"has {remedy.summary['d']:,}. New rows must come from the same model."
        )


def statistics(session: Session, remedy: StoredResult, rows: Data) -> Source:
    known = remedy.summary
    metric, reduction = resolve(known["metric"], known["p"]), REDUCTIONS[known["reduction"]]
    if isinstance(reduction, Whitening) and (fitted := remedy.array("statistics")):
        return fitted
    if (kept := remedy.array("bank")) is None:
        raise InputError(
            f"{rows.source.name} is not the corpus that this remedy was fitted to, and the remedy keeps no bank to "
            "measure new rows against. Those do that were fitted on a dense bank by dhub 1.2 or later, and have a "
            "bias or a scale. Fit the remedy again."
        )
    bank = validate(session, "reference", Dataset(kept, None, None, {}))
    graphs = Graphs(session, {"X": rows, "reference": bank}, 1)
    if reduction.setting == "temperature":
        fit = (known["pivot"], known["deviation"]), known["n_fitted"], remedy.whole("bank_logs")
        return graphs.softmax(metric).for_new_rows(known["temperature"], *fit)
    return graphs.corpus_statistics(metric, ReductionChoice(reduction, known["reduction_k"], known["strength"]))
