"""The planner, the schedule and the shelf, and the bytes that a dry run predicts."""

import itertools
import threading
import time
from collections import Counter
from unittest import mock

import dask
import numpy as np
import pytest
import scipy.sparse
import zarr
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import dhub
from dhub.cli.commands import dhub as cli
from dhub.declaration import analysis
from dhub.engine.cache import PanelCache
from dhub.engine.estimate import estimate
from dhub.engine.grid import Blocks, Grid
from dhub.engine.panels import Loader
from dhub.engine.schedule import Merge, Schedule, Visit
from dhub.storage.inputs import ArraySource
from dhub.storage.inputs.store import StoreSource
from tests.support import examples

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


@st.composite
def grids(draw):
    rows, symmetric = Blocks(draw(st.integers(1, 60)), draw(st.integers(2, 9))), draw(st.booleans())
    columns = rows if symmetric else Blocks(draw(st.integers(1, 60)), draw(st.integers(2, 9)))
    return Grid(rows, columns, symmetric, draw(st.integers(1, 20)), draw(st.integers(1, 4)))


def drive(grid, storage, rng, most_steps):
    """Ends steps in random order. A blob is, per block that it serves, the count of each block that it has met."""
    schedule, running = Schedule("pass", grid, False, set(storage)), []
    for _ in most_steps:
        while len(running) < grid.slots and (step := schedule.take(f"worker {rng.integers(3)}")):
            running.append(step)
        if not running:
            break
        step = running.pop(rng.integers(len(running)))
        if isinstance(step, Visit):
            assert all(name in storage for name in step.earlier if name)
            storage[step.name] = [Counter([other]) for other in step.cell[::-1]]
        else:
            earlier = storage[step.earlier] if step.earlier else Counter()
            storage[step.name] = sum((storage[name][plane] for name, plane in step.partials), earlier)
        schedule.done(step)
        while schedule.obsolete:
            storage.pop(schedule.obsolete.pop(), None)
    return schedule


@examples(150)
@given(grids(), st.integers(0, 2**32))
def test_each_block_meets_each_other_once_in_any_order_and_across_a_kill(grid, seed):
    rng, storage = np.random.default_rng(seed), {}
    drive(grid, storage, rng, range(rng.integers(2 * grid.tasks)))
    schedule = drive(grid, storage, rng, itertools.count())
    assert [storage[name] for name in schedule.results] == [Counter(range(len(grid.columns)))] * len(grid.rows)


def test_a_slow_task_holds_up_only_the_merges_of_its_own_blocks():
    blocks = Blocks(40, 1)
    grid = Grid(blocks, blocks, True, 8)
    schedule, steps = Schedule("pass", grid, False), []
    slow = schedule.take("worker")
    while step := schedule.take("worker"):
        steps.append(step)
        schedule.done(step)
    assert sum(isinstance(step, Visit) for step in steps) == grid.tasks - 1
    finished = {step.block for step in steps if isinstance(step, Merge) and step.name in schedule.results}
    assert set(range(40)) - finished == set(slow.cell)


def test_threads_load_a_shared_panel_once_and_the_oldest_makes_room():
    cache, loads = PanelCache(2), []

    def get(key):
        return cache.get(key, 1, lambda: loads.append(key) or time.sleep(0.02) or key)

    threads = [threading.Thread(target=get, args="a") for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [get(key) for key in "bacab"] == list("bacab")
    assert loads == list("abcb")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "x.zarr"
    values = np.random.default_rng(0).standard_normal((9000, 512), np.float32)
    zarr.create_array(path, data=values, chunks=(250, 512), compressors=None)
    return path


def test_more_cores_or_more_memory_never_turn_a_run_into_a_refusal(stored):
    X, lists = zarr.open_array(stored)[:500], []
    for threads, memory in itertools.product((1, 16, 64), ("30MB", "1GB", "3GB")):
        with dask.config.set(num_workers=threads):
            lists.append(dhub.knn(X, 5, memory=memory).indices.compute())
    assert all(np.array_equal(each, lists[0]) for each in lists)


@pytest.mark.parametrize(
    ("threads", "call"),
    [
        (2, lambda X: dhub.knn(X, 5, memory="100MB")),
        (4, lambda X: dhub.knn(X, 5, queries=np.ones((50, 512)), memory="1GB")),
    ],
    ids=["rows are read again and again", "queries"],
)
def test_a_dry_run_predicts_the_bytes_that_the_store_gives(threads, call, stored):
    get, execute, sizes, predicted = zarr.storage.LocalStore.get, analysis.execute, [], []

    async def counted(store, *more, **named):
        found = await get(store, *more, **named)
        sizes.append(len(found) if found and stored.name in str(store.root) else 0)
        return found

    def after_a_dry_run(job, settings):
        predicted.append(estimate(job, settings)["bytes_read"])
        with mock.patch.object(zarr.storage.LocalStore, "get", counted):
            return execute(job, settings)

    with dask.config.set(num_workers=threads), mock.patch.object(analysis, "execute", after_a_dry_run):
        call(stored)
    assert predicted[0] == pytest.approx(sum(sizes), rel=0.1)


@pytest.mark.parametrize("dense", [False, True])
def test_heavy_queries_neither_make_a_corpus_dense_nor_have_it_read_again(dense):
    rng = np.random.default_rng(0)
    light, heavy = (
        scipy.sparse.random_array((count, 2000), density=values / 2000, format="csr", rng=rng)
        for count, values in ((5000, 5), (20, 1000))
    )
    X, loaded, load = scipy.sparse.vstack([light, heavy], "csr"), [], Loader.load
    with mock.patch.object(Loader, "load", lambda *given: loaded.append(load(*given)) or loaded[-1]):
        graph = dhub.knn(X, 3, queries=heavy.toarray() if dense else heavy, memory="500MB")
    assert all(panel.points.sparse for panel in loaded)
    assert sum(len(panel.numbers) for panel in loaded) < 1.1 * X.shape[0]
    expected = np.sort(cdist(heavy.toarray(), X.toarray()), axis=1)[:, :3]
    np.testing.assert_allclose(graph.distances.compute(), expected, atol=1e-12)


def test_one_long_sparse_row_does_not_shorten_every_read(tmp_path):
    X = scipy.sparse.vstack([scipy.sparse.eye_array(50_000), np.ones((1, 50_000))], "csr")
    scipy.sparse.save_npz(tmp_path / "x.npz", X)
    CliRunner().invoke(cli, ["convert", str(tmp_path / "x.npz"), "--out", str(tmp_path / "x.zarr")])
    for source in (ArraySource(X), StoreSource(str(tmp_path / "x.zarr"), "x")):
        assert list(source.spans(7, 50_001)) == [(7, 50_001)]
