"""Data with clusters, and a way to send small searches through regions."""

import contextlib
from unittest import mock

import numpy as np

from dhub.engine.probing.forecast import ProbingCost
from dhub.engine.pruning import centres, pilot, visits
from dhub.engine.pruning.forecast import Forecast
from dhub.storage.subset import numbers

SHAPES = ("separate", "touching", "lattice", "line", "copies across", "nested")


def clustered(shape, n, d, seed, dtype=np.float64, clusters=6):
    rng = np.random.default_rng(seed)
    x, labels, middles = rng.standard_normal((n, d)), rng.integers(0, clusters, n), rng.standard_normal((clusters, d))
    if shape == "separate":
        x += 20 * middles[labels]
    elif shape == "touching":
        # Unit spheres in a row, and the points where they touch.
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        x[::5] = np.eye(d)[0] * rng.choice([-1, 1], (len(x[::5]), 1))
        x[:, 0] += 2 * labels
    elif shape == "lattice":
        x = rng.integers(-6, 7, (n, d)) * (np.arange(d) < 2) * 0.1
    elif shape == "line":
        # The triangle inequality is an equality, so only rounding separates a bound from a distance.
        x = rng.integers(0, n // 2, (n, 1)) * 0.1 * middles[0] + middles[1]
    elif shape == "copies across":
        x += 20 * middles[labels]
        x[::3] = 10 * (middles[labels] + middles[labels - 1])[::3]
    elif shape == "nested":
        x = x * 10.0 ** -labels[:, None] + middles[0]
    return x.astype(dtype)


@contextlib.contextmanager
def in_regions(count, panel_rows, fitted=True, at_once=32, page_bytes=visits.PAGE_BYTES):
    """Every search with a bound is ordered, whatever it costs. Without `fitted`, the first rows are the centres."""

    def chosen(session, forecast, side, k):
        rows = forecast.space.read(side.source, numbers(side.rows(range(min(side.count, 10 * count)))))
        return {"values": centres.fitted(forecast.space, rows, count) if fitted else rows[:count], "share": np.array(0)}

    with (
        mock.patch.object(pilot, "promising_centres", side_effect=chosen) as asked,
        mock.patch.object(Forecast, "panel_rows", panel_rows),
        mock.patch.object(visits, "_AT_ONCE", at_once),
        mock.patch.object(visits, "PAGE_BYTES", page_bytes),
    ):
        yield asked


def curved(n, d=24, inner=6, seed=0, dtype=np.float32):
    """Rows on a bent sheet of few dimensions, whose neighbours lie mostly in near regions, as embeddings' do."""
    rng = np.random.default_rng(seed)
    bend = np.random.default_rng(0).standard_normal((inner, d)) / inner**0.5
    return (np.sin(rng.standard_normal((n, inner)) @ bend) + 0.02 * rng.standard_normal((n, d))).astype(dtype)


@contextlib.contextmanager
def probing():
    """Every search that has a `min_recall` probes, whatever that costs."""
    with mock.patch.multiple(ProbingCost, exact=1e30, exact_in_regions=lambda *_: 1e30):
        yield
