"""The exact k nearest under empirical mutual proximity, in about n² time.

n × MP(x, y) is the size of the union of two balls, so it is at least the size of either. Sketches bound
those sizes for all pairs. A first round takes each row's pairs of least bound and counts their unions exactly.
A row is settled once no other pair's bound reaches its k-th union. Otherwise it takes all that do, nearest first.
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
from dhub.folds.balls import BallCounts
from dhub.folds.lists import Lists, Ranking
from dhub.folds.ranks import Candidates, Rivals, Sketches, rank_grid
from dhub.metrics.points import Groups
from dhub.search.listed import listed_distances
from dhub.search.overlay import overlaid
from dhub.storage.checkpoints import Checkpoints, CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import Reordered, take

_WIDENING = 16
#: A wide list of candidates is counted in pieces of this many, since a piece's rows are loaded together.
_PIECE = 32
#: The pairs that are stored at a time: this many per first candidate of a row, but no fewer than these.
_PAIRS_PER_CANDIDATE, _LEAST_PAIRS = 4, 2**22
#: Storing a candidate takes about as long as screening this many pairs.
_PAIRS_PER_SLOT = 256


def sketch(session: Session, space: Space, rows: Data, corpus: Data) -> Field:
    name, row_sets = stage_name("sketch", space.metric, rows.role), (RowSet(rows.source), RowSet(corpus.source))
    table = session.run(name, "Rank sketches", Sketches(corpus.n), space, *row_sets)
    return Field(table, "knots", len(rank_grid(corpus.n)), np.float32)


class _Reshaped(Source):
    def __init__(self, source: Source, width: int) -> None:
        self._source, self.name, self.dtype = source, source.name, source.dtype
        self.shape = source.shape[0] * source.shape[1] // width, width

    def read(self, start: int, stop: int) -> np.ndarray:
        (first, skipped), width = divmod(start * self.shape[1], self._source.shape[1]), self.shape[1]
        values = self._source.read(first, -(-stop * width // self._source.shape[1])).reshape(-1)
        return values[skipped : skipped + (stop - start) * width].reshape(-1, width)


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

    session: Session
    space: Space
    rows: RowSet
    columns: RowSet
    ranking: Ranking

    @property
    def _bounds(self) -> np.ndarray:
        """The least union at each level. In a self-join x itself is one more point of y's ball."""
        return np.append(0, rank_grid(self.columns.count)[:-1]) + self.ranking.own_entries

    def _only(self, batch: np.ndarray, **attached: np.ndarray | Source) -> RowSet:
        return replace(self.rows, picked=batch if len(batch) < self.rows.count else None, attached=attached)

    def _unions(
        self, name: str, batch: np.ndarray, partners: Source, radii: Source, lengths: np.ndarray | None = None
    ) -> Source:
        """With the `lengths` of the rows' lists, their empty pieces are passed over."""
        session, corpus, width, piece = self.session, self.columns.source, partners.shape[1], _piece(partners.shape[1])
        attached: dict[str, Source] = {"partners": _Reshaped(partners, piece), "radii": _Reshaped(radii, piece)}
        picked = self._only(batch).picked if width == piece and lengths is None else np.repeat(batch, width // piece)
        if lengths is not None:
            filled = (np.arange(0, width, piece) < lengths[:, None]).reshape(-1)
            filled[0] = True
            picked, wanted = picked[filled], session.store(f"{name}-filled", np.flatnonzero(filled))
            attached = {key: Reordered(places_among, wanted) for key, places_among in attached.items()}
        row_sets = RowSet(self.rows.source, picked=picked, attached=attached, partners=corpus), RowSet(corpus)
        table = session.run(f"{name}-unions", "Mutual proximity: unions", BallCounts(piece), self.space, *row_sets)
        counts: Source = Field(table, "counts", piece, np.int32)
        if lengths is not None:
            counts = Reordered(counts, session.store(f"{name}-places", np.cumsum(filled) - 1))
        return _Reshaped(counts, width)

    def first(self, name: str, batch: np.ndarray, width: int) -> tuple[_CountedCandidates, Source]:
        session, rows, fold = self.session, self._only(batch), Candidates(width, self._bounds)
        table = session.run(f"{name}-least", "Mutual proximity: candidates", fold, self.space, rows, self.columns)
        partners, sources = Field(table, "partners", width, np.int64), (rows.source, self.columns.source)
        radii = listed_distances(session, f"{name}-radii", self.space, *sources, partners, rows.picked)
        return _CountedCandidates(partners, radii, self._unions(name, batch, partners, radii)), Field(
            table, "frontiers"
        )

    def later(
        self, name: str, batch: np.ndarray, width: int, kth: np.ndarray, known: Source
    ) -> tuple[_CountedCandidates, Source]:
        """Without the `known` partners of the first round."""
        rows = self._only(batch, unions=kth, ceilings=np.searchsorted(self._bounds, kth, "right"), known=known)
        fold = Rivals(
            width, self.columns.count, self.ranking.k + 1 if self.ranking.ties in ("nearest", "index") else None
        )
        table = self.session.run(f"{name}-least", "Mutual proximity: rivals", fold, self.space, rows, self.columns)
        lengths = table.read("lengths")
        used = _in_pieces(max(1, int(lengths.max())))
        partners, radii = Field(table, "partners", used, np.int64), Field(table, "radii", used)
        unions = self._unions(name, batch, partners, Field(table, "reaches", used), lengths)
        return _CountedCandidates(partners, radii, unions), Field(table, "frontiers")


def _piece(width: int) -> int:
    return min(width, _PIECE)


def _in_pieces(width: int) -> int:
    return -(-width // _piece(width)) * _piece(width)


def _firsts(data: Data, space: Space) -> tuple[Groups, np.ndarray]:
    """The groups of copies, and each row's first copy. Only that one is searched for, or offered."""
    copies, firsts = Groups.singles(0) if space.metric.precomputed else data.copies, np.arange(data.n)
    assert copies is not None
    firsts[copies.members] = np.repeat(copies.firsts, copies.sizes)
    return copies, firsts


def search(
    session: Session,
    name: str,
    space: Space,
    queries: Data,
    corpus: Data,
    ranking: Ranking,
    knots: Source | None = None,
) -> CheckpointTable:
    """Lists whose values are the sizes of the unions. `knots` are the corpus's `sketch`, if a remedy holds it."""
    knots = knots or sketch(session, space, corpus, corpus)
    everyone = RowSet(queries.source, knots if queries is corpus else sketch(session, space, queries, corpus))
    copies, firsts = _firsts(corpus, space)
    session.remember("copies", lambda: {"starts": copies.starts, "members": copies.members})
    sizes = session.store(f"{name}.sizes", np.bincount(firsts, minlength=corpus.n).astype(np.int32))
    rounds = _CandidateRounds(
        session, space, everyone, RowSet(corpus.source, knots, attached={"sizes": sizes}), ranking
    )
    firsts, tables = _firsts(queries, space)[1], list[CheckpointTable]()
    kth, is_open = np.full(queries.n, corpus.n, np.int32), firsts == np.arange(queries.n)

    def settle(stage: str, batch: np.ndarray, counted: Sequence[_CountedCandidates], frontiers: Source) -> None:
        ids = np.flatnonzero(np.isin(firsts, batch))
        served = np.column_stack([ids, np.searchsorted(batch, firsts[ids]), kth[ids]])
        offers = _Offers(counted, frontiers, session.store(f"{stage}-served", served), ranking, session.checkpoints)
        shape = len(ids), max(sum(each.partners.shape[1] for each in counted), ranking.k)
        tables.append(session.table(f"{stage}-lists", "Mutual proximity: lists", shape, offers.settle))
        kth[ids], is_open[ids] = tables[-1].read("kth"), is_open[ids] & tables[-1].read("open")

    distinct, width = np.flatnonzero(is_open), _in_pieces(min(2 * ranking.k + 2, corpus.n + 1))
    most_pairs = max(_PAIRS_PER_CANDIDATE * width * queries.n, _LEAST_PAIRS)
    first, frontiers = rounds.first(f"{name}.round0", distinct, width)
    settle(f"{name}.round0", distinct, [first], frontiers)
    while len(pending := np.flatnonzero(is_open)):
        # Few rows may as well take all their rivals at once.
        width = max(width * _WIDENING, min(corpus.n**2 // _PAIRS_PER_SLOT, most_pairs) // len(pending))
        width = _in_pieces(min(width, corpus.n + 1))
        for part in cut(range(len(pending)), max(1, most_pairs // width)):
            stage, batch = f"{name}.round{len(tables)}", pending[part.start : part.stop]
            places_among = session.store(f"{stage}-lines", np.searchsorted(distinct, batch))
            known = _CountedCandidates(*(Reordered(field, places_among) for field in first))
            counted, frontiers = rounds.later(stage, batch, width, kth[batch], known.partners)
            settle(stage, batch, [known, counted], frontiers)
    return overlaid(session, f"{name}.all", tables[0], tables[1:], ranking.k)
