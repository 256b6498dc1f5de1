"""An ordered search reads little, stays within its budget, resumes, and runs on worker processes."""

import contextlib
import tracemalloc
from functools import cache
from unittest import mock

import dask
import numpy as np
import pytest
from distributed import Client
from scipy.spatial import cKDTree

import dhub
from dhub.engine import estimate
from dhub.engine.pruning import pilot
from dhub.engine.session import Session
from dhub.storage.checkpoints import Checkpoints
from tests.regions import clustered, in_regions
from tests.support import cut_into

BUDGET = 60 * 10**6


@cache
def rows():
    return clustered("separate", 30_000, 160, 0, np.float32, 30)


def assert_nearest(graph, x, queries):
    distances = np.array([np.linalg.norm(x - row.astype(np.float64), axis=1) for row in queries])
    first = int(graph.self_join)
    expected = np.argsort(distances, axis=1)[:, first : first + graph.k]
    np.testing.assert_array_equal(graph.indices[: len(queries)].compute(), expected)


def watched(call):
    """The result, and for the visits: the bytes read, and the most memory held beside its projection."""
    perform, seen = Session.perform, {}

    def measured(session, name, plan, *more):
        read, (held, peak) = session.bytes_read, tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        table = perform(session, name, plan, *more)
        seen["peak"], seen["session"] = max(seen.get("peak", 0), peak), session
        if name.endswith(".runs"):
            seen["read"], seen["held"] = session.bytes_read - read, tracemalloc.get_traced_memory()[1] - held
            seen["projected"] = plan.process_bytes - plan.cache_bytes
        return table

    with mock.patch.object(Session, "perform", measured), dask.config.set(num_workers=1):
        return call(), seen


def dry_run(x, **options):
    with (
        mock.patch.multiple(estimate, _TRIAL_SECONDS=0, _FIRST_ROWS=300),
        dask.config.set(num_workers=1),
    ):
        return dhub.knn(x, dry_run=True, **options).to_dict()


@mock.patch.object(pilot, "_WORTH_IT", 100)
def test_clusters_are_searched_out_of_core_as_the_dry_run_says():
    x = rows()
    with in_regions(20, 100):
        dhub.knn(x[:300])  # loads the kernels
    tracemalloc.start()
    try:
        graph, seen = watched(lambda: dhub.knn(x, memory=BUDGET))
        peak = max(seen["peak"], tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert_nearest(graph, x, x[:10])
    assert x.nbytes < seen["read"] < 2 * x.nbytes
    assert seen["held"] <= seen["projected"]
    assert peak <= BUDGET
    plan = dry_run(x, memory=BUDGET)
    assert plan["upper_bound"]
    assert seen["session"].bytes_read + x.nbytes <= plan["bytes_read"]


def test_regions_that_are_ruled_out_are_never_read():
    x = rows()
    queries = x[np.linalg.norm(x - x[0], axis=1) < 30] + 0.1
    with in_regions(120, 500):
        graph, seen = watched(lambda: dhub.knn(x, queries=queries))
    assert_nearest(graph, x, queries[:10])
    assert seen["read"] < x.nbytes / 6


@mock.patch.object(pilot, "_WORTH_IT", 100)
def test_noise_is_not_even_sampled():
    x = np.random.default_rng(0).standard_normal(rows().shape, np.float32)
    assert not dry_run(x)["upper_bound"]
    with (
        mock.patch.object(pilot, "_some_of", side_effect=AssertionError),
        mock.patch.object(Session, "run", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        dhub.knn(x)


def test_a_search_resumes_after_every_checkpoint(tmp_path):
    x, save, saved = clustered("separate", 400, 4, 0), Checkpoints.save, []

    def save_one_more(checkpoints, name, arrays):
        if name.startswith("knn") and len(saved) > before:
            raise KeyboardInterrupt
        save(checkpoints, name, arrays)
        saved.extend([name] * name.startswith("knn"))

    graph = None
    with in_regions(20, 100), cut_into(2, 10**6), mock.patch.object(Checkpoints, "save", save_one_more):
        while graph is None:
            before = len(saved)
            with contextlib.suppress(KeyboardInterrupt), dask.config.set(num_workers=1):
                graph = dhub.knn(x, out=tmp_path, memory=10**8 * (1 + before % 2))
            assert len(saved) == len(set(saved))
    assert len(saved) > 20
    assert_nearest(graph, x, x)


def test_worker_processes_share_a_search(cluster):
    x = clustered("separate", 3000, 8, 0, np.float32, 20)
    with Client(cluster.address, set_as_default=False) as client, in_regions(40, 300):
        graph = dhub.knn(x, client=client)
    assert sum(".runs.task" in name for name in cluster.journal["saved"]) >= 2
    np.testing.assert_array_equal(graph.indices.compute(), cKDTree(x).query(x, 11)[1][:, 1:])
