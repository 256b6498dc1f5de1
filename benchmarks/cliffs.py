"""Inputs and arguments that could make a search many times slower, each beside its ordinary counterpart."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, row


def seconds(x: np.ndarray, **how: Any) -> float:
    how["accept"] = "fill-value"
    with data.stored(x) as store:
        dhub.knn(store, **how)
        return best_of(partial(dhub.knn, store, **how), patience=1)


def report(label: str, ours: float, theirs: float, target: float) -> None:
    row([label, ours, theirs, ours / theirs, against(ours / theirs, target, at_most=True)])


def extreme_values() -> None:
    for kind in ("one huge cell", "clusters 1e9 apart"):
        for n, reduction in ((10_000, None), (40_000, None), (800, "mp"), (4000, "mp")):
            if chosen(label := f"{reduction or 'knn'} on {n:,}×64 with {kind}, over Gaussian rows"):
                x = data.synthetic(kind, n, 64)
                clean = data.synthetic("Gaussian", n, 64).astype(x.dtype)
                report(label, seconds(x, reduction=reduction), seconds(clean, reduction=reduction), 3)


def long_lists() -> None:
    x, queries = data.synthetic("Gaussian", 11_000, 8), data.synthetic("Gaussian", 1500, 8, seed=1)
    for memory in ("4GB", "420MB"):
        if chosen(label := f"k = 10,000 for 1,500 queries against 11,000×8 in {memory}, over cdist and argsort"):
            theirs = best_of(lambda: np.argsort(cdist(queries, x), axis=1), patience=1)
            report(label, seconds(x, k=10_000, queries=queries, memory=memory), theirs, 2)


if __name__ == "__main__":
    print(timing.machine())
    timing.header("work", "dhub, s", "compared with, s", "ratio", "target")
    extreme_values()
    long_lists()
