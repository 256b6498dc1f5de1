"""Neighbour search against faiss's flat index: from a store on disk to the finished graph, kernels compiled.

faiss is timed on a slice of the queries, with its data already in memory, and scaled up.
Rows whose label starts with "large" take minutes, and run only when a word on the command line asks for them.
"""

from __future__ import annotations

import sys
from functools import partial

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, faiss_seconds, row
from dhub.kernels.compiler import cpu_has

VNNI = cpu_has("avx512vnni")
FAST = 6 if VNNI else 3
#: The share of its ratio at k = 10 that a search is to keep at k = 100.
LONG_LISTS = 3 / 4
EUCLIDEAN, COSINE = {"metric": "euclidean"}, {"metric": "cosine"}
#: Input, metric, the target at k = 10, and whether k = 100 is timed too.
WORK: list[tuple[str, dict, float, bool]] = [
    *(("sentences", how, 12 if VNNI else 8, True) for how in (EUCLIDEAN, COSINE)),
    *(("BERT", how, 8 if VNNI else 6, how is EUCLIDEAN) for how in (EUCLIDEAN, COSINE)),
    ("MiniLM", EUCLIDEAN, FAST, False),
    ("Gaussian 50,000×768", EUCLIDEAN, FAST, True),
    ("Gaussian 100,000×128", EUCLIDEAN, FAST, True),
    ("bits 200,000×768", {"metric": "hamming"}, 1, False),
    ("Gaussian 20,000×256", {"p": 1}, 5, False),
    ("Gaussian 10,000×256", {"p": 0.5}, 40, False),
]
LARGE: list[tuple[str, dict, float, bool]] = [
    ("phrases 200,000", COSINE, FAST, True),
    *((f"Gaussian {size}", how, FAST, True) for size in ("100,000×768", "200,000×128") for how in (EUCLIDEAN, COSINE)),
    ("Gaussian 10,000×256", {"p": 0.7}, 10, False),
    *((f"{kind} 60,000×128", EUCLIDEAN, 1, False) for kind in ("half identical", "one wild feature", "small integers")),
]


def asked_for(label: str) -> bool:
    return chosen(label) and (len(sys.argv) > 1 or not label.startswith("large"))


def report(label: str, ours: float, theirs: float, target: float) -> float:
    row([label, ours, theirs, theirs / ours, against(theirs / ours, round(target, 1))])
    return theirs / ours


def self_join(label: str, spec: str, how: dict, target: float, long_lists: bool) -> None:
    x = data.named(spec)
    with data.stored(x) as store:
        # Which kernels a search compiles depends on its size.
        dhub.knn(x[:8000] if how.get("metric") == "hamming" else store, **how)
        for k in (10, 100)[: 1 + long_lists]:
            ours = best_of(partial(dhub.knn, store, k, **how), patience=10)
            target = LONG_LISTS * report(f"{label}, k = {k}", ours, faiss_seconds(x, k, how), target)


def sweep() -> None:
    if asked_for(label := "large: the 16-p sweep, Gaussian 20,000×256, k = 1"):
        x = data.synthetic("Gaussian", 20_000, 256)
        with data.stored(x) as store:
            dhub.select_p(x[:2000])
            ours = best_of(partial(dhub.select_p, store))
        report(label, ours, sum(faiss_seconds(x, 1, {"p": step / 4}) for step in range(1, 17)), 350)


def queries() -> None:
    for prefix, n in (("", 200_000), ("large: ", 1_000_000)):
        if asked_for(label := f"{prefix}10,000 queries against Gaussian {n:,}×384, k = 10"):
            x, asked = data.synthetic("Gaussian", n, 384), data.synthetic("Gaussian", 10_000, 384, seed=1)
            with data.stored(x) as store:
                dhub.knn(x[:8000], queries=asked[:1000])
                ours = best_of(partial(dhub.knn, store, queries=asked), patience=4)
            report(label, ours, faiss_seconds(x, 10, {}, asked), 2.5 if VNNI else 1.2)


if __name__ == "__main__":
    print(timing.machine())
    timing.header("work", "dhub, s", "faiss, s", "times faster", "target")
    for prefix, rows in (("", WORK), ("large: ", LARGE)):
        for spec, how, *rest in rows:
            if asked_for(label := f"{prefix}{spec}, {how.get('metric') or 'p = ' + str(how['p'])}"):
                self_join(label, spec, how, *rest)
    sweep()
    queries()
