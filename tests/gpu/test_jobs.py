"""Jobs on cards: resuming on the other device, what stays on the CPU, workers, and refusals."""

import contextlib
import logging
import os
import sys
from types import SimpleNamespace

import dask
import numpy as np
import pytest
import scipy.sparse
from distributed import Client

import dhub
from dhub.engine import devices
from dhub.errors import DeviceError, InputError, MissingExtraError
from dhub.folds import nearest, search
from dhub.gpu import backend
from tests import reference, test_docs
from tests.gpu.test_lists import on_both
from tests.operations.processes import Site
from tests.support import awkward, cut_into

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning", "ignore::RuntimeWarning:triton")
X = awkward("small integers", 90, 5, 0, np.float32)
EXPECTED = reference.lists(reference.distances(X), 4, self_join=True)


def meetings(monkeypatch, most=None):
    """The device of each meeting. The one after `most` is interrupted."""
    seen = []
    for name, module in {"cpu": nearest, "cuda": backend}.items():

        def noted(*arguments, name=name, fold=module.fold_nearest):
            if len(seen) == most:
                raise DeviceError("interrupted")
            seen.append(name)
            fold(*arguments)

        monkeypatch.setattr(module, "fold_nearest", noted)
    return seen


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("symmetric", [True, False])
def test_a_run_resumes_on_the_other_device(first, second, symmetric, tmp_path, monkeypatch):
    """For long lists the devices may disagree on whether to use symmetry. The first one's choice stands."""
    with dask.config.set(num_workers=1), cut_into(2, 10**6, symmetric), monkeypatch.context() as patches:
        patches.setattr("dhub.engine.plan._SHORTEST_SLICE", 30)
        meetings(patches, most=2)
        with pytest.raises(DeviceError, match="interrupted"):
            dhub.knn(X, 4, out=tmp_path / "out", device=first)
    seen = meetings(monkeypatch)
    monkeypatch.setattr(search, "_LONG_LIST", 0)
    monkeypatch.setattr(search, "_REFILL_NANOSECONDS", 1e12 * symmetric)
    graph = dhub.knn(X, 4, out=tmp_path / "out", device=second)
    assert seen == [second] * ((6 if symmetric else 3) - 2)
    np.testing.assert_array_equal(graph.indices.compute(), EXPECTED)


def test_refusals_name_their_cause_and_keep_the_checkpoints(tmp_path, monkeypatch):
    import torch

    from dhub.gpu import device, launch

    def refused(error, message):
        with pytest.raises(error, match=message), cut_into(2, 10**6):
            dhub.knn(X, 4, out=tmp_path / "out", device="cuda")
        monkeypatch.undo()
        return sorted((tmp_path / "out").rglob("*"))

    def failing(error):
        def fail(*_, **__):
            raise error

        return fail

    with dask.config.set(num_workers=1):
        meetings(monkeypatch, most=2)
        kept = refused(DeviceError, "interrupted")
    monkeypatch.setitem(sys.modules, "triton", None)
    assert refused(MissingExtraError, r'needs triton.*pip install "\.\[gpu\]"') == kept
    for version, cause in [("13.0", "finds none"), (None, "is built without CUDA")]:
        monkeypatch.setattr(device, "INTERPRETED", False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", version)
        assert refused(DeviceError, f"needs an NVIDIA card, and PyTorch .* {cause}") == kept
    with dask.config.set({"dhub.card-memory": "1MB"}):
        assert refused(DeviceError, r"need \d MB on the card, and dhub has 1 MB") == kept
    monkeypatch.setattr(launch, "pack", failing(torch.OutOfMemoryError()))
    assert refused(DeviceError, "ran out of memory") == kept
    monkeypatch.setattr(launch.kernels.screen, "run", failing(RuntimeError("no C compiler")))
    assert refused(DeviceError, "Triton could not run a kernel: no C compiler") == kept

    seen = meetings(monkeypatch)
    np.testing.assert_array_equal(dhub.knn(X, 4, out=tmp_path / "out").indices.compute(), EXPECTED)
    assert seen == ["cpu"] * (6 - 2)


def test_a_device_is_checked_before_its_first_use(monkeypatch, launches):
    from dhub.gpu import check

    monkeypatch.setattr(backend, "_checked", backend._checked.__wrapped__)
    monkeypatch.setattr(check, "_sums_hold", lambda *_: False)
    monkeypatch.setattr(check, "_keys_hold", lambda *_: True)
    with pytest.raises(DeviceError, match="failed dhub's check"):
        dhub.knn(X, 4, device="cuda")
    assert not launches["screen"]


@pytest.mark.parametrize(("name", "message"), [("gpu", "cpu or cuda, not 'gpu'"), ("cuda:1", "CUDA_VISIBLE_DEVICES")])
def test_other_devices_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        dhub.knn(X, 4, device=name)


@pytest.mark.parametrize(
    ("x", "how", "cause"),
    [
        (scipy.sparse.csr_array(awkward("mostly zeros", 60, 200, 0)), {}, "sparse input"),
        (X, {"p": 1}, "manhattan"),
        (X, {"reduction": "snn"}, "snn"),
        (X, {"reduction": "mp"}, "this pass"),
        (X, {"reduction": "sinkhorn"}, "this pass"),
    ],
    ids=["sparse", "manhattan", "snn", "mp", "sinkhorn"],
)
def test_the_log_names_what_stays_on_the_cpu(x, how, cause, caplog):
    with caplog.at_level(logging.INFO, "dhub"):
        on_both(x, 4, **how)
    assert f"runs on the CPU, as there is no GPU form for {cause}." in caplog.text


def test_the_manuals_example_runs(tmp_path, monkeypatch, launches):
    monkeypatch.chdir(tmp_path)
    np.save("embeddings.npy", X)
    (code,) = test_docs.blocks(test_docs.ROOT / "docs" / "gpu.md", "py")
    exec(code, {})
    assert launches["screen"]


@pytest.mark.parametrize(
    ("seen", "places", "gigabytes"),
    [
        (["ab", "ab"], [0, 1], [8, 8]),
        (["ab", "ba"], [0, 0], [8, 8]),
        (["a", "b"], [0, 0], [8, 8]),
        (["ab", "ab", "ab"], [0, 1, 0], [4, 8, 4]),
    ],
    ids=["one machine", "dask-cuda", "Slurm", "more workers than cards"],
)
def test_each_worker_takes_one_device(seen, places, gigabytes, monkeypatch):
    here = SimpleNamespace(name=None)

    def run(take, receive, title):
        for here.name in range(len(seen)):
            receive(task := take(str(here.name)), task.call())

    monkeypatch.setattr(devices, "current_worker", lambda: here)
    monkeypatch.setattr(backend, "visible", lambda: list(seen[here.name]))
    monkeypatch.setattr(backend, "describe", lambda at: (seen[here.name][at], "card", 10**10))
    seats = devices.Devices(SimpleNamespace(run=run))._assignment
    assert list(seats.places.values()) == places
    assert list(seats.memory.values()) == [each * 10**9 for each in gigabytes]


def libraries():
    return sorted({"torch", "triton"} & set(sys.modules))


def test_only_workers_that_declare_a_device_load_pytorch(tmp_path):
    with contextlib.closing(Site(tmp_path)) as site:
        site.start_cluster(1)
        env = {"TRITON_INTERPRET": os.environ.get("TRITON_INTERPRET", "0"), "OMP_NUM_THREADS": "1"}
        site.add_worker(threads=2, env=env, config={"distributed.worker.resources": {"GPU": 1}})
        with Client(site.address, set_as_default=False) as client, cut_into(2, 10**6):
            for name, loaded in {"cpu": [[], []], "cuda": [[], ["torch", "triton"]]}.items():
                graph = dhub.knn(X, 4, client=client, scratch=tmp_path, device=name)
                np.testing.assert_array_equal(graph.indices.compute(scheduler="sync"), EXPECTED)
                assert sorted(client.run(libraries).values()) == loaded
