"""The kernels compile for real cards, and the check tells tensor cores that keep the bound from those that do not."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dhub.errors import DeviceError
from dhub.gpu.cache import DeviceCache


def test_they_compile_to_the_matrix_instructions_of_ampere_and_hopper():
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command, root = [sys.executable, "-m", "tests.gpu.compile", "80", "90"], Path(__file__).parents[2]
    done = subprocess.run(command, env=env, cwd=root, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for capability, instruction in {"80": "mma.sync.aligned.m16n8k16", "90": "wgmma.mma_async"}.items():
        kernels = json.loads(done.stdout)[capability]
        half, double = (each["ptx"] for each in kernels if each["name"] == "screen")
        assert {each["name"] for each in kernels if each["size"]} == {"pack", "screen", "measure"}
        assert instruction in half
        assert ".f32.f16.f16" in half, "float16 products must be summed in float32"
        assert "cp.async" in half, "loads must run ahead of the products"
        assert ".f64.f64.f64.f64" in double
        assert not any(".ftz" in each["ptx"] for each in kernels if each["name"] != "screen")
        assert max(each["shared"] for each in kernels) <= 99 * 1024, "the least that such a card offers"


def tensor_cores(monkeypatch, bits, block):
    """Sum as NVIDIA's do: align each block of products and the sum so far to the largest, and cut off the rest."""
    from triton.runtime.interpreter import InterpreterBuilder

    plain = InterpreterBuilder.create_dot

    def cut(values, largest):
        unit = np.ldexp(1.0, np.frexp(largest)[1] - bits)
        return np.trunc(values / unit) * unit

    def create_dot(self, a, b, start, *others):
        result = plain(self, a, b, start, *others)
        if a.data.dtype == np.float16:
            # The check reads only the diagonal.
            products, total = a.data.astype(float) * b.data.T, start.data.diagonal()
            for at in range(0, products.shape[1], block):
                terms = np.column_stack([total, products[:, at : at + block]])
                total = cut(terms, abs(terms).max(axis=1, keepdims=True)).sum(axis=1)
                total = cut(total, total)
            np.fill_diagonal(result.data, total)
        return result

    monkeypatch.setattr(InterpreterBuilder, "create_dot", create_dot)


@pytest.mark.parametrize(("bits", "block", "passes"), [(24, 4, True), (22, 16, False)])
def test_the_check_refuses_tensor_cores_that_lose_more_than_the_bound(device, monkeypatch, bits, block, passes):
    from dhub.gpu import check, launch

    if not launch.INTERPRETED:
        pytest.skip("only the interpreter's sums can be replaced")
    tensor_cores(monkeypatch, bits, block)
    monkeypatch.setattr(check, "_keys_hold", lambda *_: True)
    if passes:
        check.check(device)
    else:
        with pytest.raises(DeviceError, match=r"failed dhub's check: its sums of \d+ float16 products"):
            check.check(device)


def test_the_check_refuses_a_device_whose_float64_is_not(device, monkeypatch):
    from dhub.gpu import check, launch

    measure = launch.measure
    monkeypatch.setattr(launch, "measure", lambda *arguments: measure(*arguments).float().double())
    monkeypatch.setattr(check, "_DEPTHS", ())
    with pytest.raises(DeviceError, match="its euclidean distances are off"):
        check.check(device)


def test_the_cache_keeps_what_fits_while_its_owner_lives():
    class Owner:
        pass

    cache, owner, loaded = DeviceCache(), Owner(), []

    def holding(name):
        return cache.holding(owner, name, 1, 2, lambda: loaded.append(name) or name)

    with holding("in use"):
        for name in ("a", "a", "b", "a", "in use"):
            with holding(name) as found:
                assert found == name
    assert loaded == ["in use", "a", "b", "a"]
    owner = None
    assert not cache._entries
