"""A search with a `min_recall` stays within its budget, resumes, and runs on worker processes."""

import contextlib
import tracemalloc
from unittest import mock

import dask
import numpy as np
import pytest
from distributed import Client

import dhub
from dhub.storage.checkpoints import Checkpoints
from tests.regions import curved, probing

BUDGET = 60 * 10**6


@pytest.fixture(autouse=True)
def _always():
    with probing():
        yield


def assert_same(graph, expected):
    assert graph.recall == expected.recall < 1
    np.testing.assert_array_equal(graph.indices.compute(), expected.indices.compute())


@pytest.mark.parametrize(("shape", "how"), [((30_000, 512), {}), ((20_000, 16), {"k": 100})])
def test_memory_stays_within_the_budget(shape, how):
    x = curved(*shape)
    dhub.knn(x[:1000], min_recall=0.8)  # loads the kernels
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2):
            graph = dhub.knn(x, min_recall=0.9, memory=BUDGET, **how)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not graph.exact
    assert peak <= BUDGET


def test_a_search_resumes_after_any_checkpoint(tmp_path):
    x, save, saved, graph, attempts = curved(1500, inner=12), Checkpoints.save, [], None, 0

    def save_a_few_more(checkpoints, name, arrays):
        if len(saved) > before + 3:
            raise KeyboardInterrupt
        save(checkpoints, name, arrays)
        saved.append(name)

    with mock.patch.object(Checkpoints, "save", save_a_few_more), dask.config.set(num_workers=1):
        while graph is None and attempts < 100:
            before, attempts = len(saved), attempts + 1
            with contextlib.suppress(KeyboardInterrupt):
                graph = dhub.knn(x, min_recall=0.9, out=tmp_path, memory=10**8 * (1 + attempts % 2))
    assert attempts > 10
    assert_same(graph, dhub.knn(x, min_recall=0.9))


def test_worker_processes_share_a_search(cluster):
    x = curved(4000)
    with Client(cluster.address, set_as_default=False) as client:
        graph = dhub.knn(x, min_recall=0.9, client=client)
    assert sum(".round1.found." in name for name in cluster.journal["saved"]) >= 2
    assert_same(graph, dhub.knn(x, min_recall=0.9))
