"""Plain float64 brute force, written from the definitions and sharing no code with dhub."""

import math
from fractions import Fraction

import numpy as np
from scipy.special import log_ndtr, logsumexp


def _power(gap, p):
    if p > 4 or 4 * p != int(4 * p):
        return np.float_power(gap, p)
    whole, rest = divmod(int(4 * p), 4)
    square, half = gap * gap, np.sqrt(gap)
    return [1, gap, square, square * gap, square * square][whole] * [1, np.sqrt(half), half, half * np.sqrt(half)][rest]


def _in_order(terms):
    return np.cumsum(terms, axis=-1)[..., -1]


def distances(x, y=None, metric=None, p=None):
    x = np.asarray(x, np.float64)
    y = x if y is None else np.asarray(y, np.float64)
    return np.array([_distances_from(row, y, metric, p) for row in x])


def _covariation(x, y):
    """Σ(x − mean x)(y − mean y), with the features that are zero in both added last."""
    mx, my = (np.where(np.ptp(v, axis=-1) > 0, _in_order(v) / v.shape[-1], v[..., 0]) for v in (x, y))
    blank = (x == 0) & (y == 0)
    return _in_order(np.where(blank, 0, (x - mx[..., None]) * (y - my[..., None]))) + blank.sum(axis=-1) * (mx * my)


def _distances_from(row, y, metric, p):
    if metric == "dot":
        return -_in_order(row * y)
    if metric == "hamming":
        return (row != y).sum(axis=1) / len(row)
    if metric == "jaccard":
        return ((row != 0) != (y != 0)).sum(axis=1) / np.maximum(((row != 0) | (y != 0)).sum(axis=1), 1)
    if metric == "correlation":
        squares = _covariation(row, row) * _covariation(y, y)
        return np.clip(1 - _covariation(row, y) / np.sqrt(np.where(squares > 0, squares, 1)), 0, 2)
    if metric == "cosine":
        squares = _in_order(row * row) * _in_order(y * y)
        return np.clip(1 - _in_order(row * y) / np.sqrt(np.where(squares > 0, squares, 1)), 0, 2)
    p = p or {None: 2, "euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    gaps = abs(row - y)
    if p == np.inf:
        return gaps.max(axis=1)
    total = _in_order(_power(gaps, p))
    return np.sqrt(total) if p == 2 else total * total if p == 0.5 else np.float_power(total, 1 / p)


def _mix(word):
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def lists(values, k, *, self_join, primary=None, ties="nearest", seed=0, ids=None):
    rows, columns = np.indices(values.shape, np.uint64)
    keys = (rows, columns) if ids is None else (ids.astype(np.uint64)[rows], ids.astype(np.uint64)[columns])
    hashes = _mix(_mix(_mix(np.full(1, seed, np.uint64) + np.uint64(0x9E3779B97F4A7C15)) + keys[0]) + keys[1])
    primary = values if primary is None else primary
    rules = {"nearest": [primary], "index": [], "random": [hashes], "hash": [hashes, primary]}
    return np.lexsort((columns, *rules[ties], values, (rows == columns) & self_join), axis=1)[:, :k]


def mutual_proximity(to_corpus, within_corpus):
    n = len(within_corpus)
    return np.array([1 - ((row > row[:, None]) & (within_corpus > row[:, None])).sum(axis=1) / n for row in to_corpus])


def _statistics(reduction, q, points, among, self_join, order, how):
    d = distances(points, among, **how)
    if reduction == "mp_gauss":
        others = np.sort(d[~np.eye(len(d), dtype=bool)].reshape(len(d), -1) if self_join else d, axis=1)
        return np.column_stack([others.mean(axis=1), (others - others[:, :1]).std(axis=1)])
    nearest = lists(d, q, self_join=self_join, **order)
    if reduction == "snn":
        return nearest
    if reduction == "dsl":
        centroids = np.cumsum(np.asarray(among, np.float64)[nearest], axis=1)[:, -1] / q
        return _in_order(np.square(points - centroids))[:, None]
    near = np.take_along_axis(d, nearest, axis=1)
    return near[:, -1:] if reduction == "ls" else near.mean(axis=1, keepdims=True)


def bias(reduction, d, own_bank, strength=None, temperature=None, q=10):
    """From the distances of the corpus's rows to the bank's; and the standard deviation of those."""
    d = np.where(np.eye(*d.shape, dtype=bool) & own_bank, np.inf, d)
    deviation, (n, m) = d[np.isfinite(d)].std(), d.shape
    if reduction in ("csls", "nnn"):
        return -(0.5 if reduction == "csls" else strength or 0.75) * np.sort(d, axis=1)[:, :q].mean(axis=1), deviation
    tau, log_u = temperature or deviation / 3 or 1, np.full(n, -np.log(n))
    if reduction == "inverted_softmax":
        return tau * logsumexp(-d / tau, axis=1), deviation
    for _ in range(10):
        log_v = -np.log(m) - logsumexp(log_u[:, None] - d / tau, axis=0)
        log_u = -np.log(n) - logsumexp(log_v - d / tau, axis=1)
    return -tau * log_u, deviation


def secondary(reduction, x, queries=None, reference=None, q=10, ties="nearest", seed=0, **how):
    """The values ranked, and the distances reported."""
    rows, order = x if queries is None else queries, {"ties": ties, "seed": seed}
    d = distances(rows, x, **how)
    if reduction == "mp":
        return (mutual_proximity(d, distances(x, **how)),) * 2
    mine = _statistics(reduction, q, rows, x, queries is None, order, how)
    theirs = _statistics(reduction, q, x, x if reference is None else reference, reference is None, order, how)
    if reduction == "snn":
        return (1 - np.array([np.isin(theirs, own).sum(axis=1) for own in mine]) / q,) * 2
    if reduction in ("ls", "nicdm", "mp_gauss"):
        positive = theirs[theirs[:, -1] > 0, -1]
        for side in (mine, theirs):
            side[side[:, -1] == 0, -1] = positive.min() if len(positive) else 1
    a, b = mine[:, :1], theirs[:, 0]
    if reduction == "mp_gauss":
        values = -log_ndtr((a - d) / mine[:, 1:]) - log_ndtr((b - d) / theirs[:, 1])
        return values, -np.expm1(-values)
    if reduction == "ls":
        return d * d / (a * b), -np.expm1(-d * d / (a * b))
    return (d / np.sqrt(a * b) if reduction == "nicdm" else (2 * d if reduction == "csls" else d * d) - a - b,) * 2


def distortion(dx, dy, weights=None, q=2, epsilon=0.1, k=5):
    n = len(dx)
    weights = np.ones(n) if weights is None else np.asarray(weights, float)
    valid = (dx > 0) & ~np.eye(n, dtype=bool)
    ratios, w, upper = (
        np.divide(dy, dx, out=np.zeros((n, n)), where=valid),
        np.outer(weights, weights) * valid,
        np.triu(valid),
    )
    flat, mean = np.sort(ratios[upper]), ratios[upper].mean()
    window = math.ceil((1 - Fraction(str(epsilon))) * len(flat))
    local = lists(dx, k, self_join=True)
    near = np.take_along_axis(ratios, local, 1)[np.take_along_axis(valid, local, 1)]
    a, b, spread = dx[upper], dy[upper], w * (ratios / mean - 1) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "sigma": spread.sum() / w.sum(),
            "point_sigma": spread.sum(axis=1) / w.sum(axis=1),
            "worst_case": flat[-1] / flat[0],
            "average": mean,
            "normalized_average": mean / flat[0],
            "lq": ((w * ratios**q).sum() / w.sum()) ** (1 / q),
            "epsilon": np.where(flat > 0, np.roll(flat, 1 - window) / flat, np.inf)[: len(flat) - window + 1].min(),
            "k_local": None if not len(near) else near.max() / near.min() if near.min() else np.inf,
            "stress": np.sqrt(((a - b) ** 2).sum() / (a @ a)),
            "scale_normalized_stress": np.sqrt(((a - b * (a @ b) / (b @ b)) ** 2).sum() / (a @ a)),
            "n_skipped_pairs": n * (n - 1) // 2 - len(flat),
            "n_collapsed_pairs": int((flat == 0).sum()),
        }


def trustworthiness(dx, dy, k):
    n = len(dx)
    ranks = np.argsort(lists(dx, n, self_join=True), axis=1) + 1
    excess = np.maximum(np.take_along_axis(ranks, lists(dy, k, self_join=True), 1) - k, 0)
    return 1 - 2 * excess.sum() / (n * k * (2 * n - 3 * k - 1))
