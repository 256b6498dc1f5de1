"""Whole commands: peak memory under a budget, scaling over rows and workers, checkpoints and start-up."""

from __future__ import annotations

import subprocess
import sys
import time
from functools import partial

import dask.array as da
import numpy as np
from sklearn.datasets import load_digits

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, row, run_command

_MEASURED_CALL = """
import re, sys, dhub
def status(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
dhub.knn(dhub.load(sys.argv[1])[:300], memory="150MB")
before = status("VmRSS")
dhub.knn(sys.argv[1], memory="150MB")
print(status("VmHWM") - before)
"""


def gaussian(n: int, d: int) -> da.Array:
    return da.random.default_rng(0).standard_normal((n, d), chunks=(2**24 // d, -1), dtype=np.float32)


def peak(label: str, budget_mb: int, *arguments: object) -> float:
    seconds, megabytes = run_command(*arguments, "--memory", f"{budget_mb}MB")
    row([f"{label}: peak MB, in {seconds:.0f} s", megabytes, against(megabytes, budget_mb, at_most=True)])
    return seconds


def memory() -> None:
    if chosen(label := "memory: 2,000 queries against a 4 GB corpus"):
        with (
            data.stored(gaussian(2_605_000, 384)) as corpus,
            data.stored(data.synthetic("Gaussian", 2000, 384)) as asked,
        ):
            peak(label, 1000, "knn", corpus, "--queries", asked)
    if chosen(label := "memory: 200,000×64"):
        x = data.synthetic("Gaussian", 200_000, 64)
        with data.stored(x) as store, data.stored(x[:, :16]) as embedded:
            peak(f"{label}, audit", 1000, "audit", store)
            peak(f"{label}, distortion", 1000, "distortion", store, embedded)
    if chosen(label := "memory: MiniLM"):
        with data.stored(data.token_table("MiniLM")) as store:
            peak(f"{label}, mp", 1000, "knn", store, "--reduction", "mp")
    if chosen(label := "memory: MB that a call adds for a self-join of 600 MB (150,000×1,000)"):
        with data.stored(gaussian(150_000, 1000)) as store:
            began = time.perf_counter()
            done = subprocess.run([sys.executable, "-c", _MEASURED_CALL, store], capture_output=True, check=True)
        added = float(done.stdout)
        row([f"{label}, in {time.perf_counter() - began:.0f} s", added, against(added, 150, at_most=True)])


def rows() -> None:
    if chosen(label := "rows: audit on two workers"):
        rates = []
        for n in (100_000, 1_000_000):
            with data.stored(gaussian(n, 128)) as store:
                out = f"{store}.audit"
                peak(f"{label}, {n:,}×128", 1000, "audit", store, "--workers", 2, "--out", out)
                rates.append(n * n / 2 / dhub.open_result(out).provenance["seconds"])
                row([f"{label}, {n:,}×128: 10⁹ pairs a second, without starting the cluster", rates[-1] / 1e9, ""])
        row(
            [
                f"{label}: rate at 1,000,000 over rate at 100,000",
                rates[1] / rates[0],
                against(rates[1] / rates[0], 0.85),
            ]
        )


def seconds_on(workers: int, store: str) -> float:
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **local) as cluster, Client(cluster):
        dhub.knn(dhub.load(store)[:20_000])
        return best_of(partial(dhub.knn, store, memory="1GB"), 3, 30)


def workers() -> None:
    for n in (200_000, 600_000):
        if chosen(label := f"workers: two over one, {n:,}×128"):
            with data.stored(gaussian(n, 128)) as store:
                one, two = seconds_on(1, store), seconds_on(2, store)
            row([f"{label} ({one:.1f} s, {two:.1f} s)", one / two, against(one / two, 1.8)])


def checkpoints() -> None:
    if chosen(label := "checkpoints: % of a 200,000×128 self-join's thread time spent saving and loading them"):
        from unittest import mock

        from dhub.storage.checkpoints import Checkpoints

        spent: list[float] = []

        def timed(method: object) -> object:
            def wrapper(*arguments: object, **options: object) -> object:
                results: list[object] = []
                spent.append(best_of(lambda: results.append(method(*arguments, **options)), 1))
                return results[0]

            return wrapper

        with (
            data.stored(gaussian(200_000, 128)) as store,
            mock.patch.multiple(Checkpoints, save=timed(Checkpoints.save), load=timed(Checkpoints.load)),
        ):
            seconds = best_of(partial(dhub.knn, store, out=f"{store}.knn"), 1)
        share = 100 * sum(spent) / (seconds * timing.CORES)
        row([label, share, against(share, 5, at_most=True)])


def start_up() -> None:
    if chosen("start-up"):

        def python(*arguments: str) -> float:
            return best_of(
                partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True), 5, 60
            )

        seconds = python("-m", "dhub", "--help")
        row(["start-up: dhub --help, s", seconds, against(seconds, 0.5, at_most=True)])
        with data.stored(load_digits().data) as store:
            seconds, importing = python("-m", "dhub", "audit", store), python("-c", "import dask.array")
        row(
            [
                "start-up: an audit of digits, s; target: importing dask.array, plus 1",
                seconds,
                against(seconds, round(importing + 1, 2), at_most=True),
            ]
        )


if __name__ == "__main__":
    print(timing.machine())
    timing.header("measure", "value", "target")
    for part in (start_up, memory, checkpoints, workers, rows):
        part()
