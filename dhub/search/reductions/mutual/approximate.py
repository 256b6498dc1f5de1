"""Mutual proximity from deep lists of a measured recall. Where those do not settle a union, it is an estimate."""

from __future__ import annotations

import numpy as np

from dhub.search.reductions.mutual.counts import MutualSearch
from dhub.search.reductions.mutual.pilot import kth_unions

#: The lists are between so many times as deep as those that are asked for.
_SHALLOWEST, _DEEPEST = 4, 32


def depth_for(search: MutualSearch, share: float) -> int:
    """The depth that settles this share of the rows, by a sample."""
    k, n = search.ranking.k, search.corpus.n
    unions = kth_unions(search, search.session.whole_rows(n))
    return min(int(np.clip(np.quantile(unions, share), _SHALLOWEST * k, _DEEPEST * k)), n - 1)
