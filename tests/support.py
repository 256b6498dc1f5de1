"""Awkward data, and ways to make small data run through many blocks and panels."""

import contextlib
import math
import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from dhub.engine import lazy_matrix, plan
from dhub.folds import search

KINDS = (
    "gaussian",
    "small integers",
    "copies",
    "far clusters",
    "log-normal rows",
    "mixed features",
    "wild rows",
    "near copies",
    "mostly zeros",
    "constant magnitude",
    "clump and outlier feature",
)


def awkward(kind, n, d, seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, d))
    if kind == "small integers":
        x = rng.integers(0, 3, (n, d))
    elif kind == "copies":
        x = x[np.where(rng.random(n) < 0.6, rng.integers(0, 3, n), np.arange(n))]
    elif kind == "far clusters":
        x = x * 1e-2 + 1e4 * rng.standard_normal((3, d))[rng.integers(0, 3, n)] + 1e5
    elif kind == "log-normal rows":
        x *= rng.lognormal(size=(n, 1))
    elif kind == "mixed features":
        x *= 10.0 ** rng.integers(-6, 7, d)
    elif kind == "wild rows":
        x *= 10.0 ** rng.choice([-14, 0, 0, 0, 12], (n, 1))
    elif kind == "near copies":
        x = x[rng.integers(0, 4, n)] * (1 + 3e-7 * rng.standard_normal((n, d)))
    elif kind == "mostly zeros":
        x = np.round(x * 3) * (rng.random((n, d)) < 0.04)
    elif kind == "constant magnitude":
        x = np.sign(x) * 0.1
    elif kind == "clump and outlier feature":
        x = np.where(rng.random((n, 1)) < 0.2, x[0] + 0.01 * x, x)
        x[:, -1] *= 10.0 ** rng.integers(0, 5)
    return x.astype(dtype)


@st.composite
def datasets(draw, most=420, kinds=KINDS):
    # Sizes are drawn through the seed, because Hypothesis favours small ones.
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    n, d = int(rng.integers(30, most)), int(rng.choice([1, 2, 7, 8, 33, 64, 131]))
    return awkward(draw(st.sampled_from(kinds)), n, d, seed, draw(st.sampled_from([np.float32, np.float64])))


def examples(count):
    """DHUB_TEST_EFFORT multiplies the examples and makes them random; DHUB_TEST_SHARE takes only the first."""
    effort = float(os.environ.get("DHUB_TEST_EFFORT", 0))
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck), "phases": ["generate"]}
    return settings(
        max_examples=math.ceil(count * (effort or 1) * float(os.environ.get("DHUB_TEST_SHARE", 1))),
        derandomize=not effort,
        report_multiple_bugs=False,
        **quiet,
    )


#: Blocks per side, rows per panel, and whether a self-join uses symmetry.
layouts = st.sampled_from(
    [(1, 10**6), (1, 10**6), (1, 150), (3, 10**6), (4, 37), (5, 10**6), (1, 10**6, False), (3, 150, False)]
)


@contextlib.contextmanager
def cut_into(blocks, panel_rows, symmetric=True):
    """Self-joins use symmetry as told. Under 100 rows, panels are not shared and the left ones are longer."""
    chosen = plan.plan

    def capped(work, resources, fixed=None):
        found = chosen(work, resources, fixed)
        # Five blocks go in patches, of which the last is cut short.
        grid = replace(found.grid, super_block=2) if blocks == 5 and not fixed else found.grid
        found = replace(found, grid=grid, cached=(False, False) if panel_rows < 100 else found.cached)
        left_rows = panel_rows * (1 if all(found.cached) else 2)
        return replace(found, left_rows=min(found.left_rows, left_rows), right_rows=min(found.right_rows, panel_rows))

    with (
        mock.patch.multiple(plan, task_count=lambda *_: blocks * (blocks + 1) // 2, plan=capped),
        mock.patch.object(lazy_matrix, "LONGEST_SIDE", panel_rows),
        mock.patch.multiple(search, _LONG_LIST=0, _REFILL_NANOSECONDS=0 if symmetric else 1e12),
    ):
        yield


def public_data(name):
    if not (folder := os.environ.get("DHUB_TEST_DATA")):
        pytest.skip("DHUB_TEST_DATA does not name the folder of public data")
    return Path(folder, name)


def assert_same_result(found, expected):
    """Every number and array. The runner-up that a basis keeps may be any of the rows that tie for its place."""
    mine, theirs = found._stored, expected._stored
    summaries = dict(mine.manifest["summary"]), dict(theirs.manifest["summary"])
    # A sum over tasks, whose last digits follow the number of workers.
    dimensions = [each.pop("intrinsic_dimension", None) or 0 for each in summaries]
    assert dimensions[0] == pytest.approx(dimensions[1], rel=1e-12)
    np.testing.assert_equal(*summaries)
    assert mine.manifest["arrays"].keys() == theirs.manifest["arrays"].keys()
    for name in theirs.manifest["arrays"]:
        arrays = mine.whole(name), theirs.whole(name)
        if name.startswith("basis.") and name.endswith(("indices", "primaries")):
            arrays = [each[:, :-1] for each in arrays]
        np.testing.assert_array_equal(*arrays, err_msg=name, strict=True)


def contents(folder):
    """Each file's bytes and the time that it was written."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
