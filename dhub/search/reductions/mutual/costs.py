"""Rough costs of the steps. The unit is one pair of a pass that counts unions. No result depends on them."""

from __future__ import annotations

import numpy as np

from dhub.search.reductions.mutual.counts import MutualSearch

#: For each pair: of a sketch, of the rounds that follow the sketches, and of a plain search.
SKETCH, ROUNDS, SEARCH = 2.1, 2.3, 0.4
#: An entry of a deep list, with its share of the unions.
ENTRY = 200
#: A union whose two centres have met a witness anyway.
_UNION = 1 / 40
#: What a counted pair holds of memory.
_PAIR_BYTES = 200


def of_counts(search: MutualSearch, n: int, pairs: float) -> float:
    """Counting so many unions among n rows. Pairs share their centres as long as those fit in memory together."""
    point = search.space.panel_cost("tight", lean=False).left_bytes
    fits = n * point + pairs * _PAIR_BYTES < search.session.resources.pool_bytes / 2
    return n * ((min(pairs, n) if fits else pairs) + pairs * _UNION)


def counts_beat_sketches(search: MutualSearch, stage: str, pairs: int) -> bool:
    """Whether counting so many unions costs less than ruling most of them out. A resumed run keeps its choice."""
    n = search.corpus.n
    choice = {"counts": np.array(of_counts(search, n, pairs) < SKETCH * n * n)}
    return bool(search.session.remember(f"{stage}-choice", lambda: choice)["counts"])
