"""These tests run on a card where there is one, and else in Triton's interpreter.

They import PyTorch only once they run, and they run last, since it swells a process whose size other tests budget for.
"""

import os
from dataclasses import replace
from functools import partial

import pytest


@pytest.fixture(scope="session", autouse=True)
def device():
    torch = pytest.importorskip("torch", reason="the gpu extra is not installed")
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
        torch.set_num_threads(1)
    pytest.importorskip("triton", reason="the gpu extra is not installed")
    from dhub.gpu.backend import opened

    device = opened(0)
    if device.torch_device.type == "cpu":
        hurry_the_interpreter()
    return device


def hurry_the_interpreter():
    """Half its time goes on sums that only a debugger reads, and on setting itself up again in each inner call."""
    from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)
    InterpretedFunction.__call__ = lambda self, *arguments, **named: self.rewrite()(*arguments, **named)


@pytest.fixture
def launches(monkeypatch):
    """The arguments of every call of each kernel."""
    from dhub.gpu import launch

    seen = {"pack": [], "screen": [], "measure": []}

    def noting(name, function, *arguments):
        seen[name].append(arguments)
        return function(*arguments)

    for name in seen:
        monkeypatch.setattr(launch, name, partial(noting, name, getattr(launch, name)))
    return seen
