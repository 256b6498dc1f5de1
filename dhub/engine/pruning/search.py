"""The stages of an ordered search. Each leaves checkpoints, and the last puts the lists back in the users' order."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import Side
from dhub.engine.passes import describe
from dhub.engine.pruning import pilot, shuffle
from dhub.engine.pruning.centres import nearest_centre
from dhub.engine.pruning.forecast import Forecast
from dhub.engine.pruning.regions import Regions
from dhub.engine.pruning.visits import Ordered, Visits
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.search import Nearest
from dhub.metrics.triangle import Triangle
from dhub.storage.blobs import Table
from dhub.storage.source import Source
from dhub.storage.subset import numbers, take


def search(session: Session, name: str, title: str, fold: Nearest, space: Space, rows: Side, columns: Side) -> Table:
    """What `session.run` gives, bit for bit, but without the pairs that bounds rule out where a pilot finds it pays."""
    if f"{name}.done" in session.saved:
        blocks = session.blocks(f"{name}.lists", (rows.count, 1))
        return Table(session.blobs, [f"{name}.lists.{at}" for at in range(len(blocks))], blocks.count, blocks.step)
    rows, columns = session.stored(name, rows, columns)
    forecast = Forecast(describe(title, fold, [space], rows, columns), space, session.resources)
    is_new = session.saved.isdisjoint([f"{name}.plan", f"{name}.centres"])
    if is_new and not session.cards and _has_bounds(fold, space, rows, columns):
        if session.orderable is not None:
            session.orderable[len(session.plans)] = space
        elif found := pilot.promising_centres(session, forecast, columns, fold.ranking.k):
            session.remember(f"{name}.centres", lambda: found)
    if f"{name}.centres" not in session.saved:
        return session.run(name, title, fold, space, rows, columns)
    table = _in_order(session, name, forecast, fold, rows, columns)
    session.remember(f"{name}.done", dict)
    kept = {f"{name}.done", f"{name}.lists.plan", *table.names}
    session.discard([each for each in session.saved if each.startswith(f"{name}.") and each not in kept])
    return table


def _has_bounds(fold: Nearest, space: Space, *sides: Side) -> bool:
    metric, bare = space.metric, not any(side.attached or side.images or side.partners for side in sides)
    obeys = metric.triangle is not None and not metric.can_overflow(space.frame.magnitude, space.width or 1)
    return fold.has_bounds and bare and obeys and not space.sparse


def _in_order(session: Session, name: str, forecast: Forecast, fold: Nearest, rows: Side, columns: Side) -> Table:
    found, work, space = session.load(f"{name}.centres"), forecast.work, forecast.space
    forecast = replace(forecast, share=float(found["share"]))
    centres = session.store(f"{name}.centres", found["values"])
    order, left = _ordered(session, f"{name}.rows", space, rows, centres)
    right = left if work.twin else _ordered(session, f"{name}.columns", space, columns, centres)[1]
    plan = session.plan(f"{name}.runs", forecast.visiting(centres.shape[0]))
    # Each task's needs hold its share of the shelf.
    pages = forecast.page_bytes * min(plan.at_once, plan.grid.tasks)
    plan = replace(plan, left_rows=min(plan.left_rows, forecast.panel_rows), shelf_bytes=pages)
    visits = Visits(os.urandom(8).hex(), plan, fold, space, left, right, f"{name}.centres")
    runs = session.perform(f"{name}.runs", plan, visits.token, visits.perform)
    return shuffle.merged(session, f"{name}.lists", "Restoring the order", runs, order, work.needs.kept)


def _run_of(space: Space, side: Side, line: np.dtype, places: Source, part: range) -> Arrays:
    rows, lines = side.rows(part), np.empty(len(part), line)
    lines["values"], lines["number"], lines["place"] = space.read(side.source, rows), numbers(rows), numbers(part)
    if side.statistics:
        lines["statistics"] = take(side.statistics, rows)
    return shuffle.as_run({"lines": lines}, take(places, part)[:, 0])


def _ordered(session: Session, name: str, space: Space, side: Side, centres: Source) -> tuple[np.ndarray, Ordered]:
    """The side's rows by region, and a copy of them in that order."""
    nearest = session.run(f"{name}.nearest", "Finding regions", nearest_centre(space), space, side, Side(centres))
    labels = nearest.read("0/indices")[:, 0].astype(np.min_scalar_type(centres.shape[0]))
    # Copies of a row share a region, and lists need them in the order of their numbers.
    order = np.argsort(labels, kind="stable").astype(np.int32)

    def regions() -> Arrays:
        lengths = Triangle(space.metric, centres.shape[1]).lengths(nearest.read("0/values")[order, 0])
        statistics = take(side.statistics, side.rows(range(side.count)))[order] if side.statistics else None
        return Regions.of(np.bincount(labels, minlength=centres.shape[0]), lengths, statistics).arrays

    session.remember(f"{name}.regions", regions)
    places = np.empty_like(order)
    places[order] = np.arange(side.count)
    statistics = ("statistics", np.float64, (side.statistics.shape[1] if side.statistics else 0,))
    line = np.dtype([statistics, ("values", space.dtype, centres.shape[1:]), ("number", np.int32), ("place", np.int32)])
    compute = partial(_run_of, space, side, line, session.store(f"{name}.places", places))
    runs = session.table(
        f"{name}.runs", "Sorting the rows", shuffle.shape_for(side.count, line.itemsize), compute, space.overhead
    )
    table = shuffle.merged(session, f"{name}.copy", "Joining the regions", runs, places, line.itemsize)
    session.bytes_read += int(side.extent([space]).read_bytes(range(side.count))) + side.count * line.itemsize
    return order, Ordered(table, line, f"{name}.regions")
