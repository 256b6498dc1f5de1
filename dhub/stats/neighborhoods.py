"""How far two spaces agree on neighbours, from their lists and ranks, and how far they would by chance."""

from __future__ import annotations

from typing import Any

import numpy as np


def shared_neighbors(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two sets of lists of k: how many entries each row's two share, and all rows' at each length from 1 to k."""
    k = first.shape[1]
    both = np.hstack([first, second])
    order = np.argsort(both, axis=1, kind="stable")
    twice = np.diff(np.take_along_axis(both, order, axis=1), axis=1) == 0
    # A neighbour is shared from the later of its two places on.
    places = np.maximum(order[:, :-1][twice], order[:, 1:][twice] - k)
    return twice.sum(axis=1), np.cumsum(np.bincount(places, minlength=k))


def curves(shared: np.ndarray, n: int, lists: int) -> dict[str, Any]:
    """Lee and Verleysen's Q_NX and R_NX, from so many lists. With all n − 1 others in one, the second is undefined."""
    sizes = np.arange(1, len(shared) + 1)
    q_nx, room = shared / (lists * sizes), n - 1 - sizes
    r_nx = np.divide((n - 1) * q_nx - sizes, room, out=np.full(len(sizes), np.nan), where=room > 0)
    return {"overlap": q_nx[-1], "q_nx": q_nx, "r_nx": r_nx}


def excess_ranks(ranks: np.ndarray) -> np.ndarray:
    """For each row of k ranks, by how much they lie beyond k."""
    return np.maximum(ranks - ranks.shape[1], 0).sum(axis=1)


def trustworthiness(excess: Any, n: int, k: int) -> Any:
    """Venna and Kaski's measure from a point's `excess_ranks`, or from their mean."""
    return 1 - 2 * excess / (k * (2 * n - 3 * k - 1))


def imbalance(mean_rank: float, n: int) -> float:
    """Glielmo and others' information imbalance, from the mean rank of the other space's nearest neighbour."""
    return 2 * mean_rank / n


def chance(n: int, k: int) -> dict[str, Any]:
    """The means over all shuffles, under which a neighbour's rank in the other space is uniform on 1 to n − 1."""
    by_rank = trustworthiness(k * (n - 1 - k) * (n - k) / (2 * (n - 1)), n, k) if k < n / 2 else None
    found = {"trustworthiness": by_rank, "continuity": by_rank, "imbalance": [imbalance(n / 2, n)] * 2}
    return found | {"overlap": k / (n - 1)}
