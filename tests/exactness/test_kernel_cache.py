"""The cache of compiled kernels is never stale, and whatever goes wrong with it costs only time."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from filelock import FileLock

from dhub import DhubError
from dhub.kernels import cache, cache_key, canonical, compiler, lists

COMPILE = "from dhub.kernels import canonical; canonical.{}"
USE_BOTH = """
import numpy as np, scipy.sparse, dhub
from tests import reference

rng = np.random.default_rng(0)
x = rng.lognormal(size=(200, 90)) * (rng.random((200, 90)) < 0.02)
x[1] = x[3]  # a distance of 0 takes the path on which dense and sparse rows differ
for data in (x, scipy.sparse.csr_array(x)):
    found = dhub.pairwise_distances(data[:3], data[3:], p=0.5).compute()
    np.testing.assert_array_equal(found, reference.distances(x[:3], x[3:], p=0.5))
"""


def test_closures_compiled_by_different_processes_do_not_replace_each_other(tmp_path, pytestconfig):
    environment = os.environ | {"DHUB_CACHE_DIR": str(tmp_path)}
    for program in (COMPILE.format("dense('quarters', 8)"), COMPILE.format("sparse('quarters')"), USE_BOTH):
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DHUB_CACHE_DIR", str(tmp_path))
    return tmp_path


def start_again():
    """Run a kernel as a new process would, and tell whether it came from the cache."""
    kernel, out = compiler.kernel(canonical.sum_squares.py_func), np.zeros(1)
    kernel(np.array([3.0, 4.0]), np.array([0, 2]), out)
    assert out[0] == 25
    return bool(kernel.stats.cache_hits)


def test_a_kernel_is_compiled_once_and_again_after_damage(folder):
    assert [start_again(), start_again()] == [False, True]
    next(folder.glob("*/*.nbc")).write_bytes(b"cut short")
    assert [start_again(), start_again(), start_again()] == [False, False, True]


def test_a_lock_that_is_never_released_is_waited_for_once(folder, monkeypatch):
    start_again()
    (code := next(folder.glob("*/*.nbc"))).unlink()
    with FileLock(code.parent / "compile.lock"):
        monkeypatch.setattr(cache, "WAIT_SECONDS", 0.05)
        assert not start_again()
        monkeypatch.setattr(cache, "WAIT_SECONDS", 10**6)
        assert start_again()


def test_a_cache_that_cannot_be_written(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("DHUB_CACHE_DIR", str(folder / "file"))
    assert not start_again()


def test_without_the_compiler_the_setting_is_named(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(DhubError, match="NUMBA_DISABLE_JIT"):
        compiler.kernel(abs)(1)


def test_a_key_follows_imports_and_closures(monkeypatch, request):
    def key(function, edited=None):
        cache_key._read.cache_clear()
        monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == edited))
        return cache_key.cache_key(function)

    request.addfinalizer(cache_key._read.cache_clear)
    read, plain = Path.read_bytes, canonical.sum_squares
    assert key(plain) == key(plain, "lists.py") is not None
    assert len({key(plain, name) for name in (None, "canonical.py", "memory.py", "compiler.py")}) == 4
    assert key(canonical.scalar_step("max")) != key(canonical.scalar_step("l1"))
    assert key((plain, lists.mix)) != key((plain, lists.mix), "lists.py")
    assert key(start_again) is None
    monkeypatch.setitem(cache_key._MODIFIED, Path(canonical.__file__), 0)
    assert key(plain) is None
