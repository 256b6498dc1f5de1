"""How deep the neighbour lists should be, judged by the k-th unions of a few rows."""

from __future__ import annotations

import numpy as np

from dhub.engine.panels import RowSet
from dhub.folds.lists import Ranking
from dhub.search.exact import search as exact_search
from dhub.search.reductions.mutual.costs import StepCosts
from dhub.search.reductions.mutual.counts import MutualSearch, in_pieces
from dhub.search.reductions.mutual.sketches import first_copies
from dhub.storage.checkpoints import Field

#: The sample has one row for so many of the corpus, within these limits.
_ROWS_PER_SAMPLED, _FEWEST_SAMPLED, _MOST_SAMPLED, _MOST_PAIRS = 500, 16, 128, 4096
#: The lists are between so many times as deep as those that are asked for.
_SHALLOWEST, _DEEPEST = 4, 64
#: The share of the sketches' cost that the lists must get under, on the best of data and by the sample.
_WORTH_A_PILOT, _WORTH_IT = 0.3, 0.75
#: The share of the sample, with the largest unions, from which the rest of the tail is extrapolated.
_TAIL = 1 / 3


def kth_unions(search: MutualSearch, n: int) -> np.ndarray:
    """Upper bounds for a sample of the distinct queries, from their nearest neighbours."""
    session, name, space, corpus = search.session, f"{search.name}.pilot", search.space, search.corpus
    distinct = np.unique(first_copies(search.queries, space)[1])
    ranking = Ranking(in_pieces(search.first_width), skip_self=search.ranking.skip_self)
    size = min(
        max(min(n // _ROWS_PER_SAMPLED, _MOST_PAIRS // ranking.k), _FEWEST_SAMPLED), _MOST_SAMPLED, len(distinct)
    )
    picked = np.sort(np.random.default_rng(0).choice(distinct, size, replace=False))
    row_sets = RowSet(search.queries.source, picked=picked), RowSet(corpus.source)
    lists = exact_search(session, name, "Mutual proximity: a sample", space, [space.metric], *row_sets, ranking)
    partners, radii = Field(lists, "0/indices", ranking.k, np.int64), Field(lists, "0/values", ranking.k)
    return np.sort(search.unions(f"{name}-counts", picked, partners, radii).read(0, size))[:, search.ranking.k - 1]


def _beyond(unions: np.ndarray, depth: int) -> tuple[float, float]:
    """The share of all rows whose k-th union exceeds a depth, and their mean excess, by a fitted power law."""
    start = float(np.quantile(unions, 1 - _TAIL))
    if depth < start:
        return float((unions > depth).mean()), float(unions[unions > depth].mean() - depth)
    power = 1 / np.clip(np.log(np.maximum(unions / start, 1)).mean() / _TAIL, 0.1, 0.9)
    return _TAIL * (start / depth) ** power, depth / (power - 1)


def best_depth(search: MutualSearch) -> int:
    """0 where sketches alone are cheaper."""
    session, k, self_join = search.session, search.ranking.k, search.queries is search.corpus
    n, queries = session.whole_rows(search.corpus.n), session.whole_rows(search.queries.n)
    costs, listed = StepCosts(search, n), n if self_join else n + queries

    def by_sketches(rows: float) -> float:
        return costs.sketches(n if self_join else n + rows) + costs.rounds(rows)

    def by_lists(depth: int) -> float:
        share, excess = _beyond(unions, depth)
        rows = share * queries
        by_counts = costs.lists(rows, 3 * depth) + costs.counts(rows * (excess + k))
        return costs.lists(listed, depth) + min(by_counts, by_sketches(rows))

    depths = [int(each) for each in np.geomspace(_SHALLOWEST * k, _DEEPEST * k, 17) if 2 * each < search.corpus.n]
    if not depths or costs.lists(listed, depths[0]) > _WORTH_A_PILOT * by_sketches(queries):
        return 0
    unions = kth_unions(search, n)
    totals = {0: _WORTH_IT * by_sketches(queries)} | {depth: by_lists(depth) for depth in depths}
    choice = {"depth": np.array(min(totals, key=totals.__getitem__))}
    return int(session.remember(f"{search.name}.depth", lambda: choice)["depth"])
