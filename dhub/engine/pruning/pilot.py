"""Whether ordering the rows will repay a search, judged in steps that each cost a small share of the plain pass."""

from __future__ import annotations

import contextlib
import logging
import math
from dataclasses import replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.pruning import centres as centring
from dhub.engine.pruning.forecast import SAMPLE_PER_REGION, Forecast
from dhub.engine.pruning.regions import Regions
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.metrics.triangle import Triangle
from dhub.storage.subset import numbers

#: The share of the plain pass's time that the ordered search must get under.
_WORTH_IT = 0.7
_FEWEST_REGIONS = 16
#: The stretches of the sample that try their bounds, and the rows of each.
_PROBES, _PROBE_ROWS = 8, 32
#: Where fewer of validation's rows would be close to another, they say nothing.
_FEWEST_CLOSE = 6

log = logging.getLogger("dhub")


def could_pay(forecast: Forecast) -> bool:
    """Whether the job's sizes leave room for a gain, on the best of data."""
    count = forecast.regions
    return count >= _FEWEST_REGIONS and forecast.nanoseconds(count) < _WORTH_IT * forecast.work.nanoseconds


def looks_promising(space: Space, regions: int) -> bool:
    """Whether validation's few rows are as often close to each other as they would be in so many clusters."""
    rows = space.sample.astype(space.dtype)
    if (expected := -len(rows) * math.expm1(-len(rows) / regions)) < _FEWEST_CLOSE:
        return True
    lengths = Triangle(space.metric, rows.shape[1]).lengths(centring.pairing(space, rows, rows).matrix())
    lengths.sort()
    return bool((2 * lengths[:, 1] < lengths[:, len(rows) // 2]).sum() >= expected)


def _some_of(space: Space, row_set: RowSet, share: float, rows: range) -> np.ndarray:
    picked = numbers(row_set.rows(rows))[np.random.default_rng(rows.start).random(len(rows)) < share]
    return space.read(row_set.source, picked) if len(picked) else np.empty((0, row_set.source.shape[1]), space.dtype)


def _share_left(forecast: Forecast, sample: np.ndarray, centres: np.ndarray, k: int) -> float:
    """The share of the sample that the bounds leave to a panel, with thresholds taken from the sample itself."""
    work, space = forecast.work, forecast.space
    triangle, (labels, distances) = Triangle(space.metric, sample.shape[1]), centring.assigned(space, sample, centres)
    order, lengths = np.argsort(labels), triangle.lengths(distances)
    regions = Regions.of(np.bincount(labels, minlength=len(centres)), lengths[order])
    rank = min(math.ceil(k * len(sample) / work.columns.count), len(sample) - 1)
    stretch, shares = min(math.ceil(forecast.panel_rows / work.rows.count * len(sample)), len(sample)), []
    for start in np.linspace(0, len(sample) - stretch, _PROBES).astype(int):
        probe = order[start : start + stretch : -(-stretch // _PROBE_ROWS)]
        apart = triangle.lengths(centring.pairing(space, sample[probe], centres).matrix())
        lower_bounds = triangle.lower_bounds(apart, regions.radii, lengths[probe, None], np.zeros(1))
        nearby = order[max(start - rank - stretch, 0) : start + 2 * stretch + rank + 1]
        thresholds = np.partition(centring.pairing(space, sample[probe], sample[nearby]).matrix(), rank)[:, rank]
        # Between all that the panel reads and what a row needs, since only rows that need a region meet it.
        wanted = np.where(lower_bounds <= thresholds[:, None], regions.sizes, 0)
        shares.append((wanted.max(axis=0).sum() + wanted.sum(axis=1).mean()) / 2 / len(sample))
    return float(np.mean(shares))


def promising_centres(session: Session, forecast: Forecast, row_set: RowSet, k: int) -> Arrays | None:
    """Centres for the columns' `row_set` as "values", and the "share" of the pairs that they leave, if that is few."""
    work, space, count = forecast.work, forecast.space, forecast.regions
    if not could_pay(forecast) or not looks_promising(space, count):
        return None
    some = partial(_some_of, space, row_set, count * SAMPLE_PER_REGION / row_set.count)
    sample = np.random.default_rng(0).permutation(
        np.concatenate(session.scan((row_set.count, 1), some, space.overhead))
    )
    session.bytes_read += int(work.columns.read_bytes(range(row_set.count)))
    centres = centring.fitted(space, sample, count)
    forecast = replace(forecast, share=_share_left(forecast, sample, centres, k))
    if forecast.nanoseconds(len(centres)) >= _WORTH_IT * work.nanoseconds:
        return None
    with contextlib.suppress(InputError):  # the plain pass needs less memory
        if forecast.reads_little(len(centres)):
            return {"values": centres, "share": np.array(forecast.share)}
    log.info("%s: all pairs are compared, since skipping regions needs a larger --memory (memory=).", work.title)
    return None
