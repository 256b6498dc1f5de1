"""Compile the kernels as real launches would for the compute capabilities named, and print them as JSON."""

import json
import sys
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from dhub.gpu import kernels, launch


def launches():
    """Between them, these take every branch of every kernel."""
    rows = launch.Operand(torch.zeros((200, 768)), torch.ones(200).double(), torch.zeros(768).double())
    halves = rows._replace(values=launch.pack(rows)[0])
    for side, precision, form in [(halves, torch.float32, kernels.CAP), (rows, torch.float64, kernels.ROOT_LINE)]:
        terms = launch.terms(torch.zeros((6, 200)), precision)
        launch.screen(side, side, (terms, terms), range(200), range(32, 200), form, True)
        launch.measure(rows, rows, torch.arange(200), torch.arange(200), side is rows)


def compiled_for(capability):
    found = []
    target = GPUTarget("cuda", capability, 32)
    answers = {"get_current_device": lambda: capability, "get_current_stream": lambda _: 0}
    driver.set_active(SimpleNamespace(get_current_target=lambda: target, **answers))
    launch._launch = lambda kernel, _, *arguments, **sizes: found.append(kernel.warmup(*arguments, grid=(1,), **sizes))
    launches()
    return found


if __name__ == "__main__":
    described = {
        capability: [
            {"name": each.name, "shared": each.metadata.shared, "ptx": each.asm["ptx"], "size": len(each.asm["cubin"])}
            for each in compiled_for(int(capability))
        ]
        for capability in sys.argv[1:]
    }
    json.dump(described, sys.stdout)
