"""Distortion of 10,000 MiniLM tokens against a 32-dimensional projection, beside SciPy and ZADU.

    python -m benchmarks.distortion [WORD ...]

With words, only the rows that contain one of them run. The rows "sample" estimate the local measures of a map of
5,000,000 points, or of as many as DHUB_BENCH_ROWS says.
"""

from __future__ import annotations

import os
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, best_of, chosen, row, run_command

SEVEN = ("sigma", "worst_case", "average", "normalized_average", "lq", "epsilon", "k_local")
ROWS, MANY_ROWS, K = 10_000, 200_000, 5
CELLS, SAMPLE = int(os.environ.get("DHUB_BENCH_ROWS", "5000000")), 5000


def zadu_scores(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Per-point trustworthiness, continuity and LCMC, from ranks that ZADU computes once for all three."""
    from zadu import ZADU

    specification = [{"id": name, "params": {"k": K}} for name in ("tnc", "lcmc")]
    return [values for each in ZADU(specification, x, return_local=True).measure(y)[1] for values in each.values()]


def speed() -> None:
    rng = np.random.default_rng(0)
    table = data.token_table("MiniLM")
    x = table[np.sort(rng.choice(len(table), ROWS, replace=False))]
    y = x @ rng.standard_normal((x.shape[1], 32), np.float32)
    peers = {"two pdist": lambda x, y: (pdist(x), pdist(y)), "ZADU": zadu_scores}
    work = [("σ", ["sigma"], "two pdist", 60), ("the seven measures", SEVEN, "two pdist", 10)]
    work += [("all local measures", ["local"], "ZADU", 50)]
    timing.header("work", "dhub, s", "peer", "peer, s", "times faster", "target")
    seconds: dict[str, float] = {}
    with data.stored(x) as original, data.stored(y) as embedded:
        for label, measures, peer, target in filter(lambda each: chosen(each[0]), work):
            ours = best_of(partial(dhub.distortion, original, embedded, measures=measures, k=K), 6, 60)
            peers[peer](x[:100], y[:100])
            theirs = seconds[peer] = seconds.get(peer) or best_of(partial(peers[peer], x, y), 1)
            row([label, ours, peer, theirs, theirs / ours, against(theirs / ours, target)])


def memory() -> None:
    if chosen(label := f"memory: local measures of {MANY_ROWS:,} × 16 against 2 dimensions"):
        x = data.synthetic("Gaussian", MANY_ROWS, 16)
        with data.stored(x) as original, data.stored(x[:, :2]) as embedded:
            seconds, peak = run_command("distortion", original, embedded, "--measures", "local", "--memory", "1GB")
        timing.header("work", "seconds", "peak, MB", "target")
        row([label, seconds, peak, against(peak, 1000, at_most=True)])


def ranks_by_numpy(spaces: list[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Each row's neighbours in either space, ranked in the other: in memory, and from float32 products."""
    ranks, norms = [], [np.einsum("ij,ij->i", each, each) for each in spaces]
    for batch in np.array_split(rows, -(-len(rows) // 16)):
        both = (norm - 2 * each[batch] @ each.T for each, norm in zip(spaces, norms, strict=True))
        for pair in zip(*both, strict=True):
            for own, other in (pair, pair[::-1]):
                listed = np.argpartition(own, K)[: K + 1]
                ranks.append(np.array([np.count_nonzero(other < other[each]) for each in listed]))
    return ranks


def sample() -> None:
    work = [("local", "1GB"), ("sigma,local", "2GB")]
    labels = [f"sample: {measures} of {CELLS:,} × 50 against a map, {SAMPLE:,} rows" for measures, _ in work]
    if not any(map(chosen, labels)):
        return
    x = data.synthetic("30 clusters", CELLS, 50)
    y = np.ascontiguousarray(x[:, :2])
    peer = timing.on_a_slice(partial(ranks_by_numpy, [x, y]), np.arange(SAMPLE), 64)
    timing.header("work", "dhub, s", "NumPy's ranks, s", "times faster", "peak, MB", "target")
    with data.stored(x) as original, data.stored(y) as embedded:
        del x, y
        for label, (measures, memory) in zip(labels, work, strict=True):
            if chosen(label):
                flags = "--measures", measures, "--sample", SAMPLE, "--memory", memory
                seconds, peak = run_command("distortion", original, embedded, *flags)
                row([label, seconds, peer, peer / seconds, peak, against(peak, 1000 * int(memory[0]), at_most=True)])


if __name__ == "__main__":
    print(timing.machine())
    speed()
    memory()
    sample()
