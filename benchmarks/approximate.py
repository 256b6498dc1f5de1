"""`min_recall` beside the exact search and pynndescent, and what it does to an audit's figures.

python -m benchmarks.approximate [phrases] [noise] [hubness] [reductions]

Times are those of whole commands within 1 GB, at k = 10.
"""

from __future__ import annotations

import gzip
import math
import time
from contextlib import AbstractContextManager
from unittest import mock

import numpy as np

import dhub
from benchmarks import data, timing
from benchmarks.sampling import FASHION
from benchmarks.timing import against, chosen, row
from dhub.engine.probing.forecast import ProbingCost
from dhub.kernels.compiler import cpu_has

_FEW = 125_000
#: pynndescent's lists get longer until their first ten entries reach the recall.
_PEER_LENGTHS = (30, 40, 60, 90)


def _always_probing() -> AbstractContextManager:
    """For data that is so small that dhub would compare all pairs."""
    return mock.patch.multiple(ProbingCost, exact=1e30, exact_in_regions=lambda *_: 1e30)


def _audited(store: str, metric: str, goal: float | None) -> tuple[dhub.Audit, float, float]:
    flags = ["--metric", metric, "--memory", "1GB", "--overwrite", *(["--min-recall", goal] if goal else [])]
    seconds, peak = timing.run_command("audit", store, *flags, "--out", out := f"{store}.{goal}")
    return dhub.open_result(out), seconds, peak


def _true_recall(distances: np.ndarray, exact: dhub.NeighborGraph) -> float:
    return float((distances <= exact.distances[:, -1:].compute()).mean())


def _shared(indices: np.ndarray, exact: dhub.NeighborGraph) -> float:
    return float((indices[:, :, None] == exact.indices.compute()[:, None]).any(axis=2).mean())


def _peer(x: np.ndarray, exact: dhub.NeighborGraph) -> tuple[float, str]:
    from pynndescent import NNDescent

    NNDescent(x[:1000], metric="cosine", n_jobs=-1)  # compiles
    for length in _PEER_LENGTHS:
        began = time.perf_counter()
        found = NNDescent(x, metric="cosine", n_neighbors=length, random_state=0, n_jobs=-1).neighbor_graph[0]
        seconds = time.perf_counter() - began
        # Its lists hold the row itself.
        recall = _shared(found[:, :11], exact) * 11 / 10
        print(f"pynndescent with {length} neighbours: {seconds:.0f} s, recall {recall:.1%}", flush=True)
        if recall >= 0.95:
            break
    return seconds, f"pynndescent at {recall:.1%}"


def _hubness_header() -> None:
    timing.header("data", "true recall", "skewness", "Robin Hood", "of the top 20", "anti-hubs that are true", "target")


def _hubness_row(name: str, found: dhub.Audit, exact: dhub.Audit) -> None:
    ours, true = found.hubness, exact.hubness
    changes = [getattr(ours, measure) / getattr(true, measure) - 1 for measure in ("skewness", "robin_hood")]
    kept = len({hub["row"] for hub in ours.most_found[:20]} & {hub["row"] for hub in true.most_found[:20]})
    antihubs = np.isin(ours.antihubs.compute(), true.antihubs.compute()).mean()
    recall, is_met = _true_recall(found.graph.distances.compute(), exact.graph), max(map(abs, changes)) <= 0.05
    cells = [f"{recall:.1%}", *(f"{change:+.1%}" for change in changes), kept, f"{antihubs:.0%}"]
    row([name, *cells, f"5% and 18, {'met' if is_met and kept >= 18 else 'MISSED'}"])


def phrases() -> None:
    x = data.real_phrases(10**6)
    with data.stored(x[:_FEW]) as store:
        few = _audited(store, "cosine", 0.95)[1]
    with data.stored(x) as store:
        runs = {goal: _audited(store, "cosine", goal) for goal in (0.95, 0.99, None)}
        exact = runs[None][0]
        timing.header(f"{len(x):,} phrases", "s", "peak MB", "reported recall", "true recall")
        for goal, (audit, seconds, peak) in runs.items():
            true = _true_recall(audit.graph.distances.compute(), exact.graph)
            row([goal or "exact", seconds, peak, f"{audit.graph.recall:.2%}", f"{true:.2%}"])
        _hubness_header()
        _hubness_row("phrases", runs[0.95][0], exact)
        theirs, peer = _peer(x, exact.graph)
    timing.header("ratio", "measured", "target")
    row([f"{peer} over 0.95", ratio := theirs / runs[0.95][1], against(ratio, 3 if cpu_has("avx512vnni") else 2)])
    row(["exact over 0.99", ratio := runs[None][1] / runs[0.99][1], against(ratio, 5)])
    power = math.log(runs[0.95][1] / few, len(x) / _FEW)
    row([f"power of n, from {few:.1f} s for {_FEW:,} rows", power, against(power, 1.3, at_most=True)])


def noise() -> None:
    timing.header("data", "exact, s", "min_recall=0.95, s", "ratio", "target")
    with data.stored(data.named(name := "Gaussian 300,000×128")) as store:
        exact, ours = (_audited(store, "euclidean", goal)[1] for goal in (None, 0.95))
    row([name, exact, ours, ours / exact, against(ours / exact, 1.15, at_most=True)])


def hubness() -> None:
    images = np.frombuffer(gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    tokens = data.token_table("MiniLM")
    _hubness_header()
    for name, x, metric in (
        ("Fashion-MNIST", images.reshape(-1, 784), "euclidean"),
        ("MiniLM's tokens", tokens, "euclidean"),
        ("MiniLM's tokens", tokens, "dot"),
    ):
        with _always_probing():
            found = dhub.audit(x, metric=metric, min_recall=0.95)
        _hubness_row(f"{name}, {metric}", found, dhub.audit(x, metric=metric))


def reductions() -> None:
    x = data.real_phrases(40_000)
    timing.header(f"{len(x):,} phrases at 0.95", "reported recall", "share of the exact reduction's entries")
    for reduction in ("nicdm", "csls", "mp"):
        with _always_probing():
            found = dhub.knn(x, metric="cosine", reduction=reduction, min_recall=0.95)
        shared = _shared(found.indices.compute(), dhub.knn(x, metric="cosine", reduction=reduction))
        row([reduction, f"{found.recall:.1%}", f"{shared:.1%}"])


if __name__ == "__main__":
    print(timing.machine())
    with _always_probing():
        for each in ("cosine", "euclidean"):
            dhub.audit(data.real_phrases(5000), metric=each, min_recall=0.95)  # compiles the kernels
    for part in (phrases, noise, hubness, reductions):
        if chosen(part.__name__):
            part()
