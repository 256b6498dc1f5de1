"""Distortion of 10,000 MiniLM tokens against a 32-dimensional projection, beside SciPy and ZADU."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, row

SEVEN = ("sigma", "worst_case", "average", "normalized_average", "lq", "epsilon", "k_local")


def zadu_scores(x: np.ndarray, y: np.ndarray) -> None:
    from zadu.measures import trustworthiness_continuity

    trustworthiness_continuity.measure(x, y, k=5)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = data.token_table("MiniLM")
    x = table[np.sort(rng.choice(len(table), 10_000, replace=False))]
    y = x @ rng.standard_normal((x.shape[1], 32), np.float32)
    peers = {"two pdist": lambda: (pdist(x), pdist(y)), "ZADU": partial(zadu_scores, x, y)}
    work = [("σ", ["sigma"], "two pdist", 30), ("the seven measures", SEVEN, "two pdist", 10)]
    work += [("trustworthiness and continuity", ["trustworthiness", "continuity"], "ZADU", 25)]
    print(timing.machine())
    timing.header("work", "dhub, s", "peer", "peer, s", "times faster", "target")
    zadu_scores(x[:100], y[:100])
    seconds: dict[str, float] = {}
    with data.stored(x) as original, data.stored(y) as embedded:
        for label, measures, peer, target in filter(lambda each: chosen(each[0]), work):
            ours = best_of(partial(dhub.distortion, original, embedded, measures=measures), 5, 60)
            theirs = seconds[peer] = seconds.get(peer) or best_of(peers[peer], 1)
            row([label, ours, peer, theirs, theirs / ours, against(theirs / ours, target)])
