import contextlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from dhub.storage.results import open_stored
from tests.operations.processes import Site


@pytest.fixture(scope="session")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    X = np.random.default_rng(0).normal(size=(600, 12)).astype(np.float32)
    x, y = folder / "x.npy", folder / "y.npy"
    np.save(x, X)
    np.save(y, X[:, :5])
    return {
        "knn": ("knn", x),
        "mp": ("knn", x, "--reduction", "mp"),
        "select-p": ("select-p", x, "--ps", "0.5,1,2,3"),
        "distortion": ("distortion", x, y),
        "sampled distortion": ("distortion", x, y, "--measures", "local", "--sample", "200"),
        "audit": ("audit", x),
    }


@pytest.fixture
def site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("site"))) as site:
        yield site


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("cluster"))) as site:
        yield site.start_cluster(2)


@pytest.fixture
def cluster(_shared):
    _shared.journal.reset()
    _shared.fill(2)
    return _shared


def assert_alike(found, expected):
    if isinstance(expected, dict) and "inputs" in expected:  # the same values may come from another place
        found, expected = (
            {key: each[key] for key in each.keys() - {"inputs", "warnings"}} for each in (found, expected)
        )
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_alike(found[key], expected[key])
    else:
        assert found == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


@dataclass
class Undisturbed:
    summary: dict
    out: Path
    checkpoints: int

    def check(self, job, out):
        assert_alike(job.result(), self.summary)
        found, expected = open_stored(str(out)), open_stored(str(self.out))
        for name in expected.manifest["arrays"]:
            tolerance = 1e-5 if "sigma" in name else 0
            np.testing.assert_allclose(found.whole(name), expected.whole(name), rtol=tolerance)
        assert not (out / "checkpoints").exists()


@pytest.fixture(scope="session")
def undisturbed(_shared, commands, tmp_path_factory):
    @cache
    def run(name):
        out = tmp_path_factory.mktemp("undisturbed") / "out"
        _shared.journal.reset()
        _shared.fill(2)
        summary = _shared.on_cluster(*commands[name], "--out", out).result()
        return Undisturbed(summary, out, len(_shared.journal["saved"]))

    return run
