"""Neighbour search on one card, from a store on disk to the finished graph, against PyTorch and against the CPUs.

PyTorch is timed on a slice of the queries, with its data already on the card, and scaled up. At full size the
stores take 45 GB of disk (DHUB_BENCH_DIR says where), and the runs on the CPUs most of the time.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import torch

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, row
from dhub.errors import DhubError
from dhub.gpu.backend import opened
from dhub.gpu.device import Device
from dhub.gpu.launch import INTERPRETED

WIDTH, K = 768, 10


def gaussian(rows: int, width: int = WIDTH) -> da.Array:
    return da.random.default_rng(0).standard_normal((rows, width), chunks=(2**14, width), dtype=np.float32)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def compare(work: str, ours: float, peer: str, theirs: float, target: float) -> None:
    verdict = "not a card" if INTERPRETED else against(theirs / ours, target)
    row([work, ours, peer, theirs, theirs / ours, verdict])


def matmul_with_top_k(device: Device, x: np.ndarray, dtype: torch.dtype) -> float:
    """The usual inexact search. It finds the row itself too, so it gets k + 1."""
    rows = device.upload(x)
    halves, rows, step = (rows.square().sum(1) / 2).to(dtype), rows.to(dtype), max(2**30 // len(x), 1)

    def search(queries: Any) -> None:
        for part in queries.split(step):
            torch.addmm(-halves, part, rows.T).topk(K + 1)
        device.finish()

    return timing.on_a_slice(search, rows, step)


def float16_rate(device: Device, size: int) -> float:
    """Multiply-adds a second in large square products."""
    a = torch.randn((size, size), device=device.device).half()

    def multiply() -> None:
        for _ in range(20):
            a @ a.T
        device.finish()

    return 20 * size**3 / best_of(multiply)


def against_cpus(work: str, call: Callable[..., Any], store: str, arrays: Callable[[Any], Any], **how: Any) -> float:
    """Also makes sure that both devices give the same."""
    for device in ("cpu", "cuda"):
        call(gaussian(300).compute(), device=device, **how)
    (ours, mine), (theirs, expected) = (timed(partial(call, store, device=each, **how)) for each in ("cuda", "cpu"))
    np.testing.assert_equal(arrays(mine), arrays(expected))
    compare(work, ours, f"dhub on {timing.CORES} CPUs", theirs, 10)
    return ours


def lists(graph: Any) -> Any:
    return dask.compute(graph.indices, graph.distances)


def search(device: Device, scale: float) -> None:
    x = gaussian(int(1e6 * scale))
    work = f"{len(x):,} × {WIDTH}, k = {K}"
    with data.stored(x) as store:
        ours = against_cpus(work, dhub.knn, store, lists, k=K)
    for dtype, target in ((torch.float32, 10), (torch.float16, 2)):
        compare(work, ours, f"{dtype} matmul with top-k", matmul_with_top_k(device, x.compute(), dtype), target)


def rate(device: Device, scale: float) -> None:
    """A self-join needs the product of each pair once."""
    x = gaussian(int(3e6 * scale))
    with data.stored(x) as store:
        ours = timed(partial(dhub.knn, store, K, device="cuda"))[0]
    products = len(x) ** 2 / 2 * WIDTH / float16_rate(device, 256 if INTERPRETED else 8192)
    compare(f"{len(x):,} × {WIDTH}", ours, "its products at the float16 matmul rate", products, 0.4)


def norms(device: Device, scale: float) -> None:
    x = gaussian(int(2e5 * scale), 256)
    with data.stored(x) as store:
        against_cpus(f"select_p, {len(x):,} × 256", dhub.select_p, store, lambda found: found.table.to_numpy())


def mutual(device: Device, scale: float) -> None:
    x = gaussian(int(2e5 * scale))
    with data.stored(x) as store:
        against_cpus(f"mp, {len(x):,} × {WIDTH}", dhub.knn, store, lists, k=K, reduction="mp")


def streamed(device: Device, scale: float) -> None:
    """The corpus is as large as can stay on the card, where a value takes six bytes."""
    x = gaussian(int(min(1e7 * scale, 0.6 * device.free_bytes() / (6 * WIDTH))))
    budget = max(x.nbytes // 4, 2**24)
    with data.stored(x) as store:
        call = partial(dhub.knn, store, K, device="cuda")
        whole = timed(call)[0]
        with dask.config.set({"dhub.card-memory": budget}):
            ours = timed(call)[0]
    compare(f"{len(x):,} × {WIDTH} through {budget / 1e9:.2g} GB", ours, "dhub with the whole card", whole, 0.7)


WORK = {each.__name__: each for each in (search, rate, norms, mutual, streamed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(WORK), default=list(WORK))
    parser.add_argument("--scale", type=float, default=1, help="a factor on every number of rows")
    options = parser.parse_args()
    try:
        first = opened(0)
    except DhubError as error:
        raise SystemExit(str(error)) from None
    dhub.knn(gaussian(300).compute(), K, device="cuda")
    print(f"{first.name}, {first.free_bytes() / 1e9:.0f} GB free; {timing.CORES} CPUs; PyTorch {torch.__version__}")
    timing.header("work", "dhub, s", "peer", "peer, s", "peer / dhub", "target")
    for name in options.only:
        WORK[name](first, options.scale)
