"""`min_recall`: which searches it serves, and the searches of a job that was given one."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from dhub import defaults
from dhub.engine.panels import RowSet
from dhub.engine.passes import describe
from dhub.engine.probing import search as probing
from dhub.engine.probing.forecast import ProbingCost
from dhub.engine.probing.samples import Approximation
from dhub.engine.progress import clock
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.folds.search import Nearest
from dhub.metrics.metric import METRICS, Metric
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import Reduction, Rescaled, names_where
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.inputs import Dataset

_EXACT = "Leave min_recall out for the exact search."
#: An exact search of more seconds than this says what `min_recall` would save.
_LONG = 120

log = logging.getLogger("dhub")


def _rests_on_lists(reduction: Reduction) -> bool:
    return not isinstance(reduction, Rescaled) or reduction.least_neighbors is None


def _has_statistics(choice: ReductionChoice) -> bool:
    return choice.fitted is not None and isinstance(choice.reduction, Rescaled) and choice.reduction.corpus_only


def _obstacle(metric: Metric, choice: ReductionChoice | None, others: Mapping[str, object]) -> str | None:
    if not metric.is_product:
        served = ", ".join(name for name, each in METRICS.items() if each.is_product)
        return f"min_recall serves the metrics {served}, not {metric.label}."
    if choice and not _rests_on_lists(choice.reduction) and not _has_statistics(choice):
        served, name = names_where(_rests_on_lists), choice.reduction.name
        return f"min_recall serves the reductions {served}. {name} takes its statistics from all pairs."
    given = [name for name, value in others.items() if value is not None and value is not False]
    return f"min_recall does not combine with {given[0]}." if given else None


@dataclass(frozen=True)
class RecallGoal:
    """Of a job that takes `min_recall`. Without one, its searches are exact, and the long ones suggest it."""

    min_recall: float | None
    seed: int
    #: The length of the lists that the job publishes.
    k: int

    @classmethod
    def of(
        cls,
        min_recall: float | None,
        seed: int,
        k: int,
        metric: Metric,
        choice: ReductionChoice | None,
        since: object = None,
        **others: object,
    ) -> RecallGoal | None:
        """None for a job that `min_recall` would not serve, as with any of the `others`, which are arguments."""
        obstacle = _obstacle(metric, choice, others)
        if obstacle and min_recall:
            raise InputError(f"{obstacle} {_EXACT}")
        is_quick = since is not None and not min_recall
        return None if obstacle or is_quick else cls(min_recall, seed, k)

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        sparse = [each.source.name for each in datasets.values() if each.source.nnz is not None]
        if self.min_recall and sparse:
            raise InputError(f"min_recall serves dense rows, and {sparse[0]} is sparse. {_EXACT}")

    def search(
        self,
        session: Session,
        name: str,
        title: str,
        fold: Nearest,
        space: Space,
        rows: RowSet,
        columns: RowSet,
        k: int,
    ) -> tuple[CheckpointTable, Approximation] | None:
        """Lists whose first `k` entries reach the goal. None if the exact search should follow."""
        if space.sparse:
            return None
        if session.probable is not None:
            session.probable[title, rows.count, columns.count] = (space, fold.ranking.k, self.min_recall)
            return None
        if not self.min_recall:
            _suggest(session, title, fold, space, *session.stored(name, rows, columns))
            return None
        goal = probing.Goal(self.min_recall, self.seed, tuple(dict.fromkeys([min(self.k, k), k])))
        return probing.search(session, f"{name}-probed", title, fold, space, rows, columns, goal)


def _suggest(session: Session, title: str, fold: Nearest, space: Space, rows: RowSet, columns: RowSet) -> None:
    cost = ProbingCost(
        describe(title, fold, [space], rows, columns), space.width, fold.ranking.k, defaults.USUAL_RECALL
    )
    exact, usual = (each * 1e-9 / session.resources.slots for each in (cost.exact, cost.usual))
    if exact > _LONG and usual < exact / 2 and not session.devices:
        log.info(
            "%s: comparing all pairs takes roughly %s, or less if the rows are clustered. "
            "On real embeddings, --min-recall %g (min_recall=) takes roughly %s.",
            *(title, clock(exact), defaults.USUAL_RECALL, clock(usual)),
        )
