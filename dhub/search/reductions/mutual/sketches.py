"""The exact k nearest under mutual proximity for any rows, from bounds on all their pairs.

A union is at least as large as either ball, and sketches bound those sizes. A first round takes each row's pairs of
least bound and counts their unions exactly. A row is settled once no other pair's bound reaches its k-th union.
Otherwise it takes all that do, nearest first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.grid import cut
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.lists import Lists, Ranking
from dhub.folds.ranks import Candidates, Rivals, Sketches, rank_grid
from dhub.metrics.points import Groups
from dhub.search.listed import listed_distances
from dhub.search.reductions.mutual import costs
from dhub.search.reductions.mutual.counts import MutualSearch, in_pieces
from dhub.storage.checkpoints import Checkpoints, CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import Reordered, take

_WIDENING = 16
#: The pairs that are stored at a time: this many per first candidate of a row, but no fewer than these.
_PAIRS_PER_CANDIDATE, _LEAST_PAIRS = 4, 2**22
#: Storing a candidate takes about as long as screening this many pairs.
_PAIRS_PER_SLOT = 256


def sketch(session: Session, space: Space, rows: Data, corpus: Data) -> Source:
    return _sketch(session, stage_name("sketch", space.metric, rows.role), space, RowSet(rows.source), corpus)


def _sketch(session: Session, name: str, space: Space, rows: RowSet, corpus: Data) -> Source:
    table = session.run(name, "Rank sketches", Sketches(corpus.n), space, rows, RowSet(corpus.source))
    return Field(table, "knots", len(rank_grid(corpus.n)), np.float32)


class _Unsketched(Source):
    """Knots that bound nothing."""

    def __init__(self, n: int) -> None:
        self.name, self.shape, self.dtype = "knots", (n, len(rank_grid(n))), np.dtype(np.float32)

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.full((stop - start, self.shape[1]), np.inf, np.float32)


class _CountedCandidates(NamedTuple):
    """A piece of candidates per row, with −1 for no partner."""

    partners: Source
    radii: Source
    unions: Source


@dataclass(frozen=True)
class _Offers:
    """The counted candidates of some rows, which serve those rows' copies too."""

    counted: Sequence[_CountedCandidates]
    #: The least union that any other column can have.
    frontiers: Source
    #: Per row that is served: its number, its first copy's piece among the offers, and its k-th union so far.
    served: Source
    ranking: Ranking
    checkpoints: Checkpoints

    def settle(self, rows: range) -> Arrays:
        ids, places_among, earlier = take(self.served, rows).T
        wanted, places = np.unique(places_among, return_inverse=True)
        fields = *zip(*self.counted, strict=True), [self.frontiers]
        partners, radii, unions, frontiers = (np.hstack([take(x, wanted) for x in each])[places] for each in fields)
        lists, useful = Lists(self.ranking, ids), (partners >= 0) & (unions <= earlier[:, None])
        indices, starts, sizes = _with_copies(Groups(**self.checkpoints.load("copies")), partners[useful])
        lists.offer(np.nonzero(useful)[0], unions[useful].astype(np.float64), radii[useful], indices, (starts, sizes))
        kth = np.minimum(lists.arrays["values"][:, -1], earlier).astype(np.int32)
        return prefixed("0/", lists.arrays) | {"rows": ids, "kth": kth, "open": frontiers[:, 0] <= kth}


def _with_copies(copies: Groups, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each y as a range of indices: its group of copies, or itself."""
    starts, sizes = len(copies.members) + np.arange(len(y)), np.ones(len(y), np.int64)
    grouped = np.flatnonzero(np.isin(y, copies.firsts))
    group = np.searchsorted(copies.firsts, y[grouped])
    starts[grouped], sizes[grouped] = copies.starts[group], copies.sizes[group]
    return np.concatenate([copies.members, y]), starts, sizes


@dataclass(frozen=True)
class _CandidateRounds:
    """Each round gives its counted candidates and the rows' frontiers."""

    search: MutualSearch
    rows: RowSet
    columns: RowSet

    @property
    def _bounds(self) -> np.ndarray:
        """The least union at each level. In a self-join x itself is one more point of y's ball."""
        return np.append(0, rank_grid(self.columns.count)[:-1]) + self.search.ranking.own_entries

    def _only(self, batch: np.ndarray, **attached: np.ndarray | Source) -> RowSet:
        return replace(self.rows, picked=batch if len(batch) < self.rows.count else None, attached=attached)

    def first(self, name: str, batch: np.ndarray, width: int) -> tuple[_CountedCandidates, Source]:
        session, space, rows = self.search.session, self.search.space, self._only(batch)
        fold = Candidates(width, self._bounds)
        table = session.run(f"{name}-least", "Mutual proximity: candidates", fold, space, rows, self.columns)
        partners, sources = Field(table, "partners", width, np.int64), (rows.source, self.columns.source)
        radii = listed_distances(session, f"{name}-radii", space, *sources, partners, rows.picked)
        unions = self.search.unions(name, batch, partners, radii)
        return _CountedCandidates(partners, radii, unions), Field(table, "frontiers")

    def rivals(self, name: str, batch: np.ndarray, width: int, kth: np.ndarray, known: Source) -> CheckpointTable:
        """A later round's candidates, without the `known` partners of the first."""
        session, ranking = self.search.session, self.search.ranking
        rows = self._only(batch, unions=kth, ceilings=np.searchsorted(self._bounds, kth, "right"), known=known)
        fold = Rivals(width, self.columns.count, ranking.k + 1 if ranking.ties in ("nearest", "index") else None)
        return session.run(f"{name}-least", "Mutual proximity: rivals", fold, self.search.space, rows, self.columns)

    def counted(self, name: str, batch: np.ndarray, rivals: CheckpointTable) -> _CountedCandidates:
        lengths = rivals.read("lengths")
        used = in_pieces(max(1, int(lengths.max())))
        partners, radii = Field(rivals, "partners", used, np.int64), Field(rivals, "radii", used)
        unions = self.search.unions(name, batch, partners, Field(rivals, "reaches", used), lengths)
        return _CountedCandidates(partners, radii, unions)


def first_copies(data: Data, space: Space) -> tuple[Groups, np.ndarray]:
    """The groups of copies, and each row's first copy. Only that one is searched for, or offered."""
    copies, firsts = Groups.singles(0) if space.metric.precomputed else data.copies, np.arange(data.n)
    assert copies is not None
    firsts[copies.members] = np.repeat(copies.firsts, copies.sizes)
    return copies, firsts


def _of_queries(search: MutualSearch, distinct: np.ndarray) -> Source:
    """Knots for each query, of which only those of the `distinct` ones are true."""
    session, queries, name = search.session, search.queries, f"{search.name}.sketch"
    if len(distinct) == queries.n:
        return sketch(session, search.space, queries, search.corpus)
    knots = _sketch(session, name, search.space, RowSet(queries.source, picked=distinct), search.corpus)
    places = np.searchsorted(distinct, np.arange(queries.n)).clip(max=len(distinct) - 1)
    return Reordered(knots, session.store(f"{name}-places", places.astype(np.int32)))


def settled(
    search: MutualSearch, wanted: np.ndarray, knots: Source | None, *, sparing: bool = False
) -> list[CheckpointTable]:
    """Tables of lists for the `wanted` queries and their copies, each for its "rows". A row's last one is exact.

    `knots` are the corpus's `sketch`, if there is one. `sparing` makes none while few enough pairs must be counted.
    """
    session, name, space, queries, corpus = search.session, search.name, search.space, search.queries, search.corpus
    copies, firsts = first_copies(corpus, space)
    session.remember("copies", lambda: {"starts": copies.starts, "members": copies.members})
    sizes = session.store(f"{name}.sizes", np.bincount(firsts, minlength=corpus.n).astype(np.int32))
    firsts, tables = first_copies(queries, space)[1], list[CheckpointTable]()
    kth, is_open = np.full(queries.n, corpus.n, np.int32), np.zeros(queries.n, bool)
    is_open[firsts[wanted]] = True
    distinct = np.flatnonzero(is_open)
    knots = _Unsketched(corpus.n) if sparing else knots or sketch(session, space, corpus, corpus)
    rows = RowSet(queries.source, knots if queries is corpus and not sparing else _of_queries(search, distinct))
    rounds = _CandidateRounds(search, rows, RowSet(corpus.source, knots, attached={"sizes": sizes}))

    def settle(stage: str, batch: np.ndarray, counted: Sequence[_CountedCandidates], frontiers: Source) -> None:
        ids = np.flatnonzero(np.isin(firsts, batch))
        served = session.store(f"{stage}-served", np.column_stack([ids, np.searchsorted(batch, firsts[ids]), kth[ids]]))
        offers = _Offers(counted, frontiers, served, search.ranking, session.checkpoints)
        shape = len(ids), max(sum(each.partners.shape[1] for each in counted), search.ranking.k)
        tables.append(session.table(f"{stage}-lists", "Mutual proximity: lists", shape, offers.settle))
        kth[ids], is_open[ids] = tables[-1].read("kth"), is_open[ids] & tables[-1].read("open")

    width, spent = in_pieces(min(search.first_width, corpus.n + 1)), 0
    most_pairs = max(_PAIRS_PER_CANDIDATE * width * queries.n, _LEAST_PAIRS)
    first, frontiers = rounds.first(f"{name}.round0", distinct, width)
    settle(f"{name}.round0", distinct, [first], frontiers)
    while len(pending := np.flatnonzero(is_open)):
        # Few rows may as well take all their rivals at once.
        width = max(width * _WIDENING, min(corpus.n**2 // _PAIRS_PER_SLOT, most_pairs) // len(pending))
        width = in_pieces(min(width, corpus.n + 1))
        for part in cut(range(len(pending)), max(1, most_pairs // width)):
            stage, batch = f"{name}.round{len(tables)}", pending[part.start : part.stop]
            places_among = session.store(f"{stage}-lines", np.searchsorted(distinct, batch))
            known = _CountedCandidates(*(Reordered(field, places_among) for field in first))
            rivals = rounds.rivals(stage, batch, width, kth[batch], known.partners)
            spent += int(rivals.read("lengths").sum())
            if sparing and not costs.counts_beat_sketches(search, stage, spent):
                columns, sparing = replace(rounds.columns, statistics=sketch(session, space, corpus, corpus)), False
                rounds = replace(rounds, columns=columns)
                rivals = rounds.rivals(f"{stage}-sketched", batch, width, kth[batch], known.partners)
            settle(stage, batch, [known, rounds.counted(stage, batch, rivals)], Field(rivals, "frontiers"))
    return tables
