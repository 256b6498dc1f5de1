"""Settle the few rows that the deep lists leave open, by counting only the unions that those leave in doubt.

These rows get far deeper lists, which hold all their candidates. Their partners' lists bound each union from below.
The most promising are counted first, and then all others whose bounds reach the k-th of those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.folds.lists import Ranking
from dhub.folds.unions import FIELDS, ListUnions, frontier, ranked
from dhub.search.exact import search as exact_search
from dhub.search.graph import Graph
from dhub.search.reductions.mutual import costs
from dhub.search.reductions.mutual.counts import MutualSearch, in_pieces
from dhub.search.reductions.mutual.lists import fields_of, lists_as_rows, meet_lists
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import take

#: The deeper lists hold this share of the entries of all the deep ones, and are between so many times as deep.
_ENTRY_SHARE, _LEAST_DEEPER, _MOST_DEEPER = 1 / 8, 3, 32


@dataclass(frozen=True)
class _Doubts:
    """What is known of the unions in some rows' lists."""

    rows: Source
    lists: dict[str, Source]
    #: The result of `ListUnions`.
    bounds: CheckpointTable
    ranking: Ranking
    frontier: int
    #: For each count so far: places in the lists, with −1 for none, and their unions.
    counts: Sequence[tuple[Source, Source]] = ()

    def _known(self, rows: range) -> Arrays:
        known = {name: np.array(self.bounds.read(name, rows.start, rows.stop)) for name in FIELDS}
        for fields in self.counts:
            places, unions = (take(field, rows) for field in fields)
            at = np.nonzero(places >= 0)[0], places[places >= 0]
            known["bounds"][at] = known["estimates"][at] = unions[places >= 0]
            known["exact"][at] = True
        return known | {name: take(field, rows) for name, field in self.lists.items()}

    def _kth(self, unions: np.ndarray) -> np.ndarray:
        return np.partition(unions, self.ranking.k - 1)[:, self.ranking.k - 1, None]

    def _kth_exact(self, known: Arrays) -> np.ndarray:
        return self._kth(np.where(known["exact"], known["bounds"], np.iinfo(np.int32).max))

    def promising(self, count: int, rows: range) -> Arrays:
        known = self._known(rows)
        wanted = np.zeros_like(known["exact"])
        np.put_along_axis(wanted, np.argsort(known["estimates"], kind="stable")[:, :count], True, axis=1)
        return _packed(known, wanted & (known["bounds"] <= self._kth(known["estimates"])))

    def rivals(self, rows: range) -> Arrays:
        """None for a row that its list cannot settle. "beyond" has the k-th union of such a row."""
        known = self._known(rows)
        kth = self._kth_exact(known)
        beyond = np.where(kth < self.frontier, 0, kth)[:, 0]
        return _packed(known, (known["bounds"] <= kth) & (kth < self.frontier)) | {"beyond": beyond}

    def settle(self, rows: range) -> Arrays:
        known, numbers = self._known(rows), take(self.rows, rows)[:, 0]
        kth = self._kth_exact(known)
        reaching = known["bounds"] <= kth
        is_open = (reaching & ~known["exact"]).any(axis=1) | (kth[:, 0] >= self.frontier)
        lists = ranked(self.ranking, numbers, known, known["bounds"], reaching & known["exact"])
        return lists | {"rows": numbers, "open": is_open}


def _packed(known: Arrays, wanted: np.ndarray) -> Arrays:
    """The `wanted` entries that are not exact yet, at the start of their rows."""
    wanted = wanted & ~known["exact"]
    lengths, shape = wanted.sum(axis=1), (len(wanted), in_pieces(wanted.shape[1]))
    first = np.arange(shape[1]) < lengths[:, None]
    found: Arrays = {
        "places": np.full(shape, -1, np.int32),
        "partners": np.full(shape, -1, np.int32),
        "radii": np.zeros(shape),
    }
    found["places"][first], found["partners"][first] = np.nonzero(wanted)[1], known["indices"][wanted]
    found["radii"][first] = known["distances"][wanted]
    return found | {"lengths": lengths}


def _with_counts(search: MutualSearch, name: str, rows: np.ndarray, doubts: _Doubts, pairs: CheckpointTable) -> _Doubts:
    lengths = pairs.read("lengths")
    if not (width := in_pieces(int(lengths.max()))):
        return doubts
    unions = search.unions(name, rows, Field(pairs, "partners", width, np.int64), Field(pairs, "radii", width), lengths)
    return replace(doubts, counts=[*doubts.counts, (Field(pairs, "places", width, np.int64), unions)])


def _decided(search: MutualSearch, name: str, rows: np.ndarray, width: int, of_corpus: Graph) -> CheckpointTable:
    session, space, ranking, n = search.session, search.space, search.ranking, search.corpus.n
    title = "Mutual proximity: open rows"
    row_sets = RowSet(search.queries.source, picked=rows), RowSet(search.corpus.source)
    plain = Ranking(width, skip_self=ranking.skip_self)
    table = exact_search(session, f"{name}-deeper", title, space, [space.metric], *row_sets, plain)
    graph = Graph(table, 0, width, width, n, ranking.skip_self)
    row_sets = lists_as_rows(graph, search.queries.n, rows), lists_as_rows(of_corpus, n)
    bounds = meet_lists(session, f"{name}-bounds", space, ListUnions(width, n, ranking), *row_sets)
    doubts = _Doubts(
        session.store(f"{name}-open", rows), fields_of(graph), bounds, ranking, frontier(width, n, ranking)
    )
    shape, reading = (len(rows), width), Field.read_overhead

    pairs = session.table(f"{name}-promising", title, shape, partial(doubts.promising, search.first_width), reading)
    doubts = _with_counts(search, f"{name}-promising", rows, doubts, pairs)
    pairs = session.table(f"{name}-rivals", title, shape, doubts.rivals, reading)
    count = int(pairs.read("lengths").sum()) + int(pairs.read("beyond").sum())
    if costs.counts_beat_sketches(search, f"{name}-rivals", count):
        doubts = _with_counts(search, f"{name}-rivals", rows, doubts, pairs)
    return session.table(f"{name}-decided", title, shape, doubts.settle, reading + ranking.key_bytes)


def settled(search: MutualSearch, rows: np.ndarray, of_corpus: Graph) -> list[CheckpointTable]:
    """Tables of lists for these queries, or none if sketches are cheaper. Each has the last one's "open" "rows"."""
    tables, width = list[CheckpointTable](), 0
    while len(rows):
        name, earlier = f"{search.name}.doubts{len(tables)}", width
        deeper = np.clip(_ENTRY_SHARE * search.queries.n / len(rows), _LEAST_DEEPER, _MOST_DEEPER)
        width = min(int(deeper * of_corpus.width), search.corpus.n - search.ranking.own_entries)
        if width < 2 * earlier or not costs.counts_beat_sketches(search, name, 2 * len(rows) * search.first_width):
            break
        tables.append(_decided(search, name, rows, width, of_corpus))
        rows = rows[tables[-1].read("open")]
    return tables
