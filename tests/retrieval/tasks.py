"""A retrieval task for the tests."""

import numpy as np


def hub_ridden(n=240, d=24, seed=0):
    """A corpus, a query for each of its rows and a bank. Queries share a direction, so rows along it are hubs."""
    rng = np.random.default_rng(seed)
    documents, shared = rng.standard_normal((2 * n, d)), rng.standard_normal(d)
    asked = documents + 0.8 * rng.standard_normal((2 * n, d)) + 1.5 * shared
    return documents[:n], asked[:n], asked[n:]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def whitened(rows, corpus, strength):
    """The definition, along the principal axes."""
    variances, axes = np.linalg.eigh(np.cov(unit(corpus).T))
    return unit((unit(rows) - unit(corpus).mean(axis=0)) @ axes / np.sqrt(strength * variances + variances.mean()))


def ndcg(lists, answers):
    """Of each query, for one right answer."""
    return ((lists == answers[:, None]) / np.log2(np.arange(lists.shape[1]) + 2)).sum(axis=1)
