"""Secondary distances: exact mutual proximity against faiss's plain search, its growth, and the rescalings."""

from __future__ import annotations

from functools import cache, partial

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, faiss_seconds, row

SIZES = (10_000, 100_000)
TIED_SIZES = (1000, 2000, 4000, 16_000)


def rows_that_differ(x: np.ndarray, graph: dhub.NeighborGraph, count: int = 200) -> int:
    """Check random rows against the definition, in float64.

    A union is at least as large as either ball, so only points that rank within a row's k-th union on
    both sides can beat it. All of those are counted out.
    """
    x, n = x.astype(np.float64), len(x)
    indices, distances = graph.indices.compute(), graph.distances.compute()
    rows = np.random.default_rng(0).choice(n, count, replace=False)
    squares, own = np.square(x).sum(axis=1), cdist(x[rows], x, "sqeuclidean")
    kth, ranks = np.rint(distances[rows, -1] * n), np.empty((count, n))
    for start in range(0, n, 1024):
        block = np.sort(squares[start : start + 1024, None] + squares - 2 * x[start : start + 1024] @ x.T, axis=1)
        for at, line in enumerate(block, start):
            ranks[:, at] = np.searchsorted(line, own[:, at] * (1 - 1e-9))
    differing = 0
    for at, row_ in enumerate(rows):
        rivals = np.flatnonzero((ranks[at] <= kth[at]) & (np.searchsorted(np.sort(own[at]), own[at]) <= kth[at]))
        rivals = rivals[rivals != row_]
        radii = own[at, rivals][:, None]
        theirs = squares[rivals, None] + squares - 2 * x[rivals] @ x.T
        values = 1 - ((own[at] > radii) & (theirs > radii)).sum(axis=1) / n
        best = np.lexsort((rivals, radii[:, 0], values))[: graph.k]
        differing += not (np.array_equal(rivals[best], indices[row_]) and np.array_equal(values[best], distances[row_]))
    return differing


def on_minilm() -> None:
    x = data.token_table("MiniLM")
    with data.stored(x) as store:
        if chosen(label := "mp on MiniLM, over faiss's plain search"):
            graphs = []
            ours = best_of(lambda: graphs.append(dhub.knn(store, reduction="mp", memory="1GB")), 2, 30)
            theirs = faiss_seconds(x, 10, {})
            row([label, ours, theirs, ours / theirs, against(ours / theirs, 2.5, at_most=True)])
            row(
                [
                    "of 200 random rows, those that differ from the definition",
                    "",
                    "",
                    rows_that_differ(x, graphs[0]),
                    "0",
                ]
            )
        for reduction in ("ls", "nicdm", "csls"):
            if chosen(label := f"{reduction} on MiniLM, over dhub's plain search"):
                ours, plain = (best_of(partial(dhub.knn, store, reduction=name)) for name in (reduction, None))
                row([label, ours, plain, ours / plain, against(ours / plain, 2.5, at_most=True)])


def on_phrases() -> None:
    for metric in ("cosine", "euclidean"):
        if chosen(label := f"mp on 60,000 phrases, {metric}, over dhub's plain search"):
            with data.stored(data.real_phrases(60_000)) as store:
                search = partial(dhub.knn, store, metric=metric)
                ours, plain = (best_of(partial(search, reduction=name), 2, 120) for name in ("mp", None))
            row([label, ours, plain, ours / plain, against(ours / plain, 6, at_most=True)])


def growth() -> None:
    for kind in ("Gaussian", "log-normal", "tenth identical"):
        if chosen(label := f"mp on {kind} × 64: exponent from {SIZES[0]:,} to {SIZES[1]:,} rows"):
            seconds = []
            for n in SIZES:
                with data.stored(data.synthetic(kind, n, 64)) as store:
                    seconds.append(best_of(partial(dhub.knn, store, reduction="mp", memory="1GB")))
            exponent = float(np.log(seconds[1] / seconds[0]) / np.log(SIZES[1] / SIZES[0]))
            row([label, seconds[1], seconds[0], exponent, against(exponent, 2.2, at_most=True)])


def short_texts(n: int, words: int = 5000) -> csr_matrix:
    """TF-IDF of five-word texts. Most pairs share no word, and so tie."""
    picks = np.random.default_rng(0).integers(0, words, 5 * n)
    return TfidfTransformer().fit_transform(csr_matrix((np.ones(5 * n), (np.arange(n).repeat(5), picks)), (n, words)))


def with_ties(kind: str, n: int) -> np.ndarray | csr_matrix:
    rng = np.random.default_rng(0)
    if kind == "binary":
        return (rng.random((n, 64)) < 0.05).astype(np.float32)
    if kind == "one-hot":  # of many categories, so that most rows have fewer than k copies
        return csr_matrix((np.ones(n), (np.arange(n), rng.integers(0, n // 4, n))), (n, n // 4))
    return short_texts(n)


def ties() -> None:
    @cache
    def seconds(kind: str, metric: str, n: int) -> float:
        with data.stored(data.synthetic(kind, n, 64) if kind == "Gaussian" else with_ties(kind, n)) as store:
            return best_of(partial(dhub.knn, store, metric=metric, reduction="mp"), 3, 3)

    for kind, metric in (
        ("texts", "cosine"),
        ("texts", "euclidean"),
        ("one-hot", "euclidean"),
        ("binary", "euclidean"),
    ):
        if chosen(label := f"ties: mp on {kind}, {metric}"):
            for n in TIED_SIZES:
                ours, plain = seconds(kind, metric, n), seconds("Gaussian", metric, n)
                ratio = ours / plain
                row([f"{label}, {n:,} rows, over Gaussian × 64", ours, plain, ratio, against(ratio, 5, at_most=True)])
            few, many = TIED_SIZES[-2:]
            early, late = (seconds(kind, metric, n) for n in (few, many))
            power = float(np.log(late / early) / np.log(many / few))
            row([f"{label}: exponent from {few:,} to {many:,}", late, early, power, against(power, 2.2, at_most=True)])


if __name__ == "__main__":
    print(timing.machine())
    timing.header("work", "dhub, s", "compared with, s", "ratio", "target")
    for name in ("mp", "ls"):
        dhub.knn(data.synthetic("Gaussian", 500, 64), reduction=name)
    on_minilm()
    on_phrases()
    growth()
    ties()
