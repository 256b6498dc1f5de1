"""The library beside Dask's other users: inside tasks, on adaptive clusters, over slow links."""

import contextlib
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import joblib
import numpy as np
from distributed import Client, LocalCluster, get_client
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import dhub
from dhub.engine.runners.cluster import ClusterRunner
from dhub.engine.runners.tasks import Task, in_order
from dhub.sklearn import KNeighborsTransformer
from tests.operations.processes import PATIENCE, until

X = np.random.default_rng(0).normal(size=(90, 12)).astype(np.float32)
NEAREST = np.argsort(((X[:, None].astype(float) - X) ** 2).sum(axis=2), axis=1)[:, 1:4]


def nearest(data, **options):
    return dhub.knn(data, 3, **options).indices.compute(scheduler="synchronous")


def inside(how):
    if how == "persisted":
        return nearest(get_client().persist(da.from_array(X, 30) + 0))
    return nearest(da.from_array(X, 30) + 0) if how == "lazy" else nearest(X, client=get_client())


def test_calls_inside_tasks_that_fill_every_worker(cluster):
    model = make_pipeline(KNeighborsTransformer(n_neighbors=3), KNeighborsClassifier(3, metric="precomputed"))
    expected = cross_val_score(KNeighborsClassifier(3), X, X[:, 0] > 0, cv=4)
    with Client(cluster.address) as client:
        with joblib.parallel_config("dask"):
            np.testing.assert_array_equal(cross_val_score(model, X, X[:, 0] > 0, cv=4, n_jobs=-1), expected)
        for how in ("lazy", "client", "persisted"):
            for future in client.map(inside, [how] * 2, pure=False):
                np.testing.assert_array_equal(future.result(PATIENCE), NEAREST)


def test_a_persisted_array_of_a_client_that_is_not_the_default(cluster):
    with Client(cluster.address, set_as_default=False) as client:
        held = client.persist(da.from_array(X, 30) + 0)
        np.testing.assert_array_equal(nearest(held, client=client), NEAREST)
        np.testing.assert_array_equal(nearest(held[held[:, 0] < 99]), NEAREST)


def test_an_empty_cluster_is_named_and_asked_to_grow(site, caplog):
    site.start_cluster(0).journal.hold_at(0)

    def grow_on_demand(times):
        until(lambda: caplog.text.count("has no workers") == times)
        until(lambda: client.sync(client.scheduler.adaptive_target) > 0)  # what every adaptive cluster asks
        site.add_worker()

    with ThreadPoolExecutor(1) as pool, Client(site.address, set_as_default=False) as client:
        call = pool.submit(nearest, X, client=client)
        grow_on_demand(1)
        until(lambda: site.journal["held"])
        site.workers.pop().kill()
        site.journal.hold_at(None)
        grow_on_demand(2)
        np.testing.assert_array_equal(call.result(PATIENCE), NEAREST)


@contextlib.contextmanager
def slow_link(address, bytes_per_second):
    def relay(near):
        far = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
        with near, far, contextlib.suppress(OSError):
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(2**15):
                time.sleep(len(data) / bytes_per_second)
                (far if ready is near else near).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[server.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


def test_a_result_that_takes_seconds_to_arrive(cluster):
    sizes = []
    with slow_link(cluster.address, 800_000) as address, Client(address, set_as_default=False) as client:
        task = Task(partial(np.random.default_rng(0).bytes, 1_800_000))
        ClusterRunner(client, None, False).run(in_order([task]), lambda _, result: sizes.append(len(result)))
    assert sizes == [1_800_000]


def test_each_pass_has_its_own_name_on_the_dashboard():
    x = np.random.default_rng(0).standard_normal((200, 8))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        dhub.audit(x, reduction="ls", embedding=x[:, :2], client=client)
        names = set(cluster.scheduler.task_prefixes)
    passes = {"Checking X", "Neighbours (euclidean)", "Neighbours in embedding (euclidean)", "Neighbours (ls)"}
    assert (
        passes | {"Distance ratios", "Distances to neighbours", "Distances to neighbours #2", "Scan: occurrences"}
        <= names
    )
