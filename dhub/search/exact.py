"""Exact neighbour lists under one or several metrics, from one pass."""

from __future__ import annotations

from collections.abc import Sequence

from dhub.engine.panels import RowSet
from dhub.engine.pruning import search as pruning
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.folds.search import Nearest
from dhub.metrics.base import Metric, joint_nanoseconds
from dhub.rescalings.base import Rescaling
from dhub.storage.checkpoints import CheckpointTable


def search(
    session: Session,
    name: str,
    title: str,
    space: Space,
    metrics: Sequence[Metric],
    queries: RowSet,
    corpus: RowSet,
    ranking: Ranking,
    rescaling: Rescaling | None = None,
) -> CheckpointTable:
    """Lists for each metric, as the fields "0/indices", "0/values", "1/indices" and so on."""
    cost = joint_nanoseconds(metrics, space.width, space.sparse) / space.nanoseconds("screen")
    return pruning.search(session, name, title, Nearest(metrics, ranking, rescaling, cost), space, queries, corpus)
