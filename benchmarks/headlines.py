"""Nothing from nothing: how often each headline, recommendation and alarm claims what the data does not hold.

    python -m benchmarks.headlines [DRAWS [TASK.npz ...]]

A task is as for `benchmarks.serving`. Its queries are the stream whose verdict a few of them must give.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

import dhub
from benchmarks import timing
from dhub.stats import crowding


def hubs_in_a_plane(rng: Generator) -> bool:
    rows = rng.normal(size=(400, 2)).round(rng.integers(0, 3))
    rows[-40:] = rows[0]
    return dhub.audit(rows).hubness.verdict != "low"


def hubs_for_queries_in_a_plane(rng: Generator) -> bool:
    queries = rng.normal(size=(rng.integers(10, 300), 2))
    repeated = np.vstack([queries, queries[[0] * 30]])
    return dhub.audit(rng.normal(size=(400, 2)), queries=repeated).hubness.verdict not in ("low", "undetermined")


def _names_an_attractor(rows: np.ndarray, metric: str) -> bool:
    return any("attractor" in hub["why"] for hub in dhub.audit(rows, metric=metric).hubness.most_found)


def _long_and_short(rng: Generator, n: int) -> np.ndarray:
    return (rng.normal(size=(n, 24)) + 0.3) * rng.lognormal(0, 0.5, (n, 1))


def an_attractor_among_long_rows(rng: Generator) -> bool:
    return _names_an_attractor(_long_and_short(rng, 400), "dot")


def an_attractor_among_cells(rng: Generator) -> bool:
    counts = rng.poisson(rng.lognormal(-1, 1.5, 200) * rng.lognormal(0, 0.7, (400, 1)))
    return _names_an_attractor(np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True)), "euclidean")


def a_best_embedding_among_noise(rng: Generator) -> bool:
    embeddings = [rng.normal(size=(200, columns)) for columns in (2, 50)]
    measures = ["overlap", "sigma", "trustworthiness"][rng.integers(3)]
    return dhub.distortion(rng.normal(size=(200, 50)), embeddings, measures=measures).best is not None


def a_best_sampled_embedding_among_noise(rng: Generator) -> bool:
    """Half of the draws are full of ties."""
    X, noise = rng.normal(size=(2, 300, 3)).round(rng.choice([0, 6]))
    measures = ["overlap", "sigma", "local"][rng.integers(3)]
    return dhub.distortion(X, [noise], measures=measures, sample=60).best is not None


def a_best_among_equal_sampled_embeddings(rng: Generator) -> bool:
    """The rows come in pairs, whose halves the two embeddings treat the other way round, so neither is better."""
    half = rng.normal(size=(150, 6)) + 3
    good, poor = (half[:, :3] + blur * rng.normal(size=(150, 3)) for blur in (0.1, 1))
    embeddings = [np.vstack([good, -poor]), np.vstack([poor, -good])]
    measures = ["overlap", "sigma", "trustworthiness"][rng.integers(3)]
    return dhub.distortion(np.vstack([half, -half]), embeddings, measures=measures, sample=60).best is not None


def a_best_p_for_random_labels(rng: Generator) -> bool:
    return dhub.select_p(rng.normal(size=(150, 20)), ps=[0.5, 1, 2, 4], labels=rng.integers(0, 3, 150)).best_p != 2


def a_remedy_for_random_labels(rng: Generator) -> bool:
    remedies = dhub.audit(rng.normal(size=(100, 20)), labels=rng.integers(0, 3, 100), remedies=True).remedies
    return remedies.recommendation is not None


def an_alarm_on_an_ordinary_night(rng: Generator) -> bool:
    """The rows come in another order, with 2% of copies, a few added, removed and edited, and perhaps new queries."""
    rows, metric = _long_and_short(rng, 410), ["euclidean", "cosine", "dot"][rng.integers(3)]
    rows[100:108] = rows[99]
    queries = [_long_and_short(rng, 200), _long_and_short(rng, 200)] if rng.random() < 0.5 else [None, None]
    before = dhub.audit(rows[:406], ids=np.arange(406), metric=metric, queries=queries[0])
    rows[50:54] = _long_and_short(rng, 4)
    ids = rng.permutation(np.arange(1, 410))
    found = dhub.diff(before, dhub.audit(rows[ids], ids=ids, metric=metric, queries=queries[1]))
    assert all(hub["chance"] <= found.significance for hub in found.new_hubs + found.risers + found.gone_hubs)
    return bool(found.alarms)


CLAIMS = (
    hubs_in_a_plane,
    hubs_for_queries_in_a_plane,
    an_attractor_among_long_rows,
    an_attractor_among_cells,
    a_best_embedding_among_noise,
    a_best_sampled_embedding_among_noise,
    a_best_among_equal_sampled_embeddings,
    a_best_p_for_random_labels,
    a_remedy_for_random_labels,
    an_alarm_on_an_ordinary_night,
)


def false_claims(claim: Callable[[Generator], bool], draws: int) -> int:
    return sum(claim(np.random.default_rng(seed)) for seed in range(draws))


def verdicts(lists: np.ndarray, n: int, count: int, draws: int) -> tuple[float, float]:
    """The shares of wrong and of undetermined verdicts for `count` lists, drawn from the stream that `lists` are."""
    rng, k, found = np.random.default_rng(count), lists.shape[1], []
    shares = np.bincount(lists.ravel(), minlength=n) / len(lists)
    right = crowding.band(shares @ shares / (k * k / n))
    for _ in range(draws):
        drawn = lists[rng.integers(len(lists), size=count)]
        shared = (np.bincount(drawn.ravel(), minlength=n)[drawn] - 1).sum(axis=1)
        found.append(crowding.verdict(crowding.interval(shared, k, n)))
    return 1 - (found.count(right) + found.count("undetermined")) / draws, found.count("undetermined") / draws


def main(draws: str = "100", *tasks: str) -> None:
    timing.header("claim", "made")
    for claim in CLAIMS if int(draws) else ():
        timing.row([claim.__name__.replace("_", " "), f"{false_claims(claim, int(draws))} of {draws}"])
    counts = 20, 50, 200, 1000
    timing.header("stream", *(f"{count} queries: wrong, undetermined" for count in counts))
    for path in tasks:
        task = np.load(path)
        queries = np.vstack([task[key] for key in ("queries", "unseen", "bank") if key in task])
        lists = np.asarray(dhub.knn(task["corpus"], queries=queries, metric="cosine").indices)
        rates = (verdicts(lists, len(task["corpus"]), count, 1000) for count in counts)
        timing.row([Path(path).stem, *("{:.1%}, {:.0%}".format(*each) for each in rates)])


if __name__ == "__main__":
    main(*sys.argv[1:])
