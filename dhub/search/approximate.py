"""`min_recall`: which searches it serves, and what a result records of their recall."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dhub.engine.probing.search import MeasuredRecall
from dhub.errors import InputError
from dhub.metrics.metric import METRICS, Metric
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import Reduction, Rescaled, names_where
from dhub.storage.inputs import Dataset
from dhub.storage.results import APPROXIMATE, Part

_EXACT = "Leave min_recall out for the exact search."


def _rests_on_lists(reduction: Reduction) -> bool:
    return not isinstance(reduction, Rescaled) or reduction.least_neighbors is None


def check_arguments(min_recall: float | None, metric: Metric, choice: ReductionChoice | None) -> None:
    if min_recall is None:
        return
    if not metric.is_product:
        served = ", ".join(name for name, each in METRICS.items() if each.is_product)
        raise InputError(f"min_recall serves the metrics {served}, not {metric.label}. {_EXACT}")
    if choice and not _rests_on_lists(reduction := choice.reduction):
        assert isinstance(reduction, Rescaled)
        if not (choice.fitted and reduction.corpus_only):
            raise InputError(
                f"min_recall serves the reductions {names_where(_rests_on_lists)}. "
                f"{reduction.name} takes its statistics from all pairs. {_EXACT}"
            )


def check_inputs(min_recall: float | None, datasets: Mapping[str, Dataset]) -> None:
    sparse = [each.source.name for each in datasets.values() if each.source.nnz is not None]
    if min_recall is not None and sparse:
        raise InputError(f"min_recall serves dense rows, and {sparse[0]} is sparse. {_EXACT}")


@dataclass(frozen=True)
class Approximation:
    """How some lists fall short of the exact ones."""

    measured: MeasuredRecall
    #: Which lists were measured: "lists" themselves, a "search" under scales from other such lists, or the "plain"
    #: lists, of this length, that a reduction was computed from.
    of: str
    k: int

    def added_to(self, part: Part) -> Part:
        note: dict[str, Any] = vars(self.measured) | {"of": self.of, "k": self.k}
        return replace(part, notes=part.notes | {APPROXIMATE: note})
