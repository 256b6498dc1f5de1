"""The stages of an ordered search. Each leaves checkpoints, and the last puts the lists back in the users' order."""

from __future__ import annotations

import logging
import os
from dataclasses import replace

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.passes import describe
from dhub.engine.pruning import pilot, shuffle
from dhub.engine.pruning.centres import nearest_centre
from dhub.engine.pruning.forecast import Forecast
from dhub.engine.pruning.ordering import Ordered, by_region, ordered
from dhub.engine.pruning.regions import Regions
from dhub.engine.pruning.visits import Visits
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.search import Nearest
from dhub.gpu import backend
from dhub.metrics.triangle import Triangle
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.source import Source
from dhub.storage.subset import take

#: A memory budget that stands in no search's way.
_AMPLE_BYTES = 2**50

log = logging.getLogger("dhub")


def search(
    session: Session, name: str, title: str, fold: Nearest, space: Space, rows: RowSet, columns: RowSet
) -> CheckpointTable:
    """What `session.run` gives, bit for bit, but without the pairs that bounds rule out where a pilot finds it pays."""
    if table := session.finished(f"{name}.lists", rows.count):
        return table
    rows, columns = session.stored(name, rows, columns)
    forecast = Forecast(describe(title, fold, [space], rows, columns), space, session.resources)
    is_new = session.saved.isdisjoint([f"{name}.plan", f"{name}.centres"])
    if is_new and has_bounds(fold, space, rows, columns):
        if obstacle := _obstacle(session, forecast, fold):
            log.info("%s: all pairs are compared, even if the rows are clustered, since %s.", title, obstacle)
        elif session.orderable is not None:
            session.orderable[len(session.plans)] = space
        elif found := pilot.promising_centres(session, forecast, columns, fold.ranking.k):
            session.remember(f"{name}.centres", lambda: found)
    if f"{name}.centres" not in session.saved:
        return session.run(name, title, fold, space, rows, columns)
    table = _in_order(session, name, forecast, fold, rows, columns)
    session.discard_stages(name, [f"{name}.lists.plan", *table.names])
    return table


def _obstacle(session: Session, forecast: Forecast, fold: Nearest) -> str | None:
    """What keeps a search from skipping regions, where that might have paid."""
    space = forecast.space
    ample = replace(forecast, resources=replace(session.resources, pool_bytes=_AMPLE_BYTES, driver_bytes=_AMPLE_BYTES))
    if not pilot.could_pay(ample):
        return None
    if session.devices and not backend.obstacle(fold.metrics, space.frame, space.sparse, fold.rescaling):
        return "a GPU skips no regions. For few features, --device cpu may be faster"
    if not pilot.could_pay(forecast) and pilot.looks_promising(space, ample.regions):
        return "the memory budget has no room to order them. A larger --memory (memory=) may be much faster"
    return None


def has_bounds(fold: Nearest, space: Space, *row_sets: RowSet) -> bool:
    metric, bare = space.metric, not any(row_set.attached or row_set.images or row_set.partners for row_set in row_sets)
    obeys = metric.triangle is not None and not metric.can_overflow(space.frame.magnitude, space.width or 1)
    return fold.has_bounds and bare and obeys and not space.sparse


def _in_order(
    session: Session, name: str, forecast: Forecast, fold: Nearest, rows: RowSet, columns: RowSet
) -> CheckpointTable:
    found, work, space = session.load(f"{name}.centres"), forecast.work, forecast.space
    forecast = replace(forecast, share=float(found["share"]))
    centres = session.store(f"{name}.centres", found["values"])
    order, left = _ordered(session, f"{name}.rows", space, rows, centres)
    right = left if work.self_join else _ordered(session, f"{name}.columns", space, columns, centres)[1]
    plan = session.plan(f"{name}.runs", forecast.visiting(centres.shape[0]))
    # Each task's needs hold its share of the cache.
    pages = forecast.page_bytes * min(plan.at_once, plan.grid.tasks)
    plan = replace(plan, left_rows=min(plan.left_rows, forecast.panel_rows), cache_bytes=pages)
    visits = Visits(os.urandom(8).hex(), plan, fold, space, left, right, f"{name}.centres")
    runs = session.perform(f"{name}.runs", plan, visits.token, visits.perform)
    return shuffle.merged(session, f"{name}.lists", "Restoring the order", runs, order, work.cost.kept)


def _ordered(session: Session, name: str, space: Space, row_set: RowSet, centres: Source) -> tuple[np.ndarray, Ordered]:
    """The row set's rows by region, and a copy of them in that order."""
    nearest = session.run(f"{name}.nearest", "Finding regions", nearest_centre(space), space, row_set, RowSet(centres))
    labels = nearest.read("0/indices")[:, 0].astype(np.min_scalar_type(centres.shape[0]))
    order, places = by_region(labels)

    def regions() -> Arrays:
        lengths = Triangle(space.metric, centres.shape[1]).lengths(nearest.read("0/values")[order, 0])
        statistics = take(row_set.statistics, row_set.rows(range(row_set.count)))[order] if row_set.statistics else None
        return Regions.of(np.bincount(labels, minlength=centres.shape[0]), lengths, statistics).arrays

    session.remember(f"{name}.regions", regions)
    return order, ordered(session, name, space, row_set, places)
