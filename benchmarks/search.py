"""Neighbour search against faiss's flat index: from a store on disk to the finished graph, kernels compiled.

faiss is timed on a slice of the queries, with its data already in memory, and scaled up.
"""

from __future__ import annotations

from functools import partial

import numpy as np

import dhub
from benchmarks import data, timing
from benchmarks.peak import peak_rate
from benchmarks.timing import against, best_of, chosen, faiss_seconds, row
from dhub.kernels.compiler import cpu_has

FAST = 6 if cpu_has("avx512vnni") else 3
PRODUCTS = ({"metric": "euclidean"}, {"metric": "cosine"})
LARGE = ("MiniLM", "BERT", "Gaussian 100,000×768", "Gaussian 200,000×128")
#: Input: (metric, k, target).
WORK: dict[str, list[tuple[dict, int, float]]] = {
    **{spec: [(how, k, FAST / share) for k, share in ((10, 1), (100, 2)) for how in PRODUCTS] for spec in LARGE},
    "Gaussian 60,000×128": [(how, 10, 2.5) for how in PRODUCTS],
    "Gaussian 20,000×256": [({"p": 1}, 10, 5)],
    "Gaussian 10,000×256": [({"p": 0.5}, 10, 40), ({"p": 0.7}, 10, 10)],
    **{
        f"{kind} 60,000×128": [(PRODUCTS[0], 10, 1)]
        for kind in ("half identical", "one wild feature", "small integers")
    },
}


def report(label: str, ours: float, theirs: float, target: float, products: float, kernel: str) -> None:
    share = products / ours / timing.CORES / peak_rate(kernel)
    row([label, ours, theirs, theirs / ours, against(theirs / ours, target), f"{share:.0%} of {kernel}"])


def kernel_of(how: dict) -> str:
    if "p" in how:
        return {1: "quarters4", 0.5: "quarters2"}.get(how["p"], "power")
    return "integer"


def self_joins() -> None:
    for spec, rows in WORK.items():
        labels = [f"{spec}, {how.get('metric') or 'p = ' + str(how['p'])}, k = {k}" for how, k, _ in rows]
        if not any(map(chosen, labels)):
            continue
        x = data.named(spec)
        products = len(np.unique(x[:, :4], axis=0) if "identical" in spec else x) ** 2 / 2 * x.shape[1]
        with data.stored(x) as store:
            for label, (how, k, target) in zip(labels, rows, strict=True):
                if chosen(label):
                    dhub.knn(x[:500], k, **how)
                    ours = best_of(partial(dhub.knn, store, k, **how))
                    report(label, ours, faiss_seconds(x, k, how), target, products, kernel_of(how))


def sweep() -> None:
    if chosen(label := "the 16-p sweep, Gaussian 20,000×256, k = 1"):
        x = data.synthetic("Gaussian", 20_000, 256)
        with data.stored(x) as store:
            dhub.select_p(x[:500])
            ours = best_of(partial(dhub.select_p, store), patience=20)
        theirs = sum(faiss_seconds(x, 1, {"p": step / 4}) for step in range(1, 17))
        report(label, ours, theirs, 350, len(x) ** 2 / 2 * 256, "grid")


def queries() -> None:
    if chosen(label := "10,000 queries against Gaussian 1,000,000×384, k = 10"):
        x, asked = data.synthetic("Gaussian", 1_000_000, 384), data.synthetic("Gaussian", 10_000, 384, seed=1)
        with data.stored(x) as store:
            dhub.knn(x[:500], queries=asked[:10])
            ours = best_of(partial(dhub.knn, store, queries=asked))
        target = 2.5 if FAST == 6 else 1.2
        report(label, ours, faiss_seconds(x, 10, {}, asked), target, 1e10 * 384, "integer")


if __name__ == "__main__":
    print(timing.machine())
    timing.header("work", "dhub, s", "faiss, s", "times faster", "target", "share of peak")
    self_joins()
    sweep()
    queries()
