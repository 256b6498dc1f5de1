"""Exact unions of listed pairs, from a pass over all rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.balls import BallCounts
from dhub.folds.lists import Ranking
from dhub.storage.checkpoints import Field
from dhub.storage.source import Source
from dhub.storage.subset import Reordered

#: A wide list of candidates is counted in pieces of this many, since a piece's rows are loaded together.
_PIECE = 32


@dataclass(frozen=True)
class MutualSearch:
    """What all steps of one search share."""

    session: Session
    name: str
    space: Space
    queries: Data
    corpus: Data
    ranking: Ranking

    @property
    def first_width(self) -> int:
        """How many of a row's candidates are counted first, for an upper bound on its k-th union."""
        return 2 * self.ranking.k + 2

    def unions(
        self, name: str, batch: np.ndarray, partners: Source, radii: Source, lengths: np.ndarray | None = None
    ) -> Source:
        """For the queries in `batch`. With the `lengths` of their lists, empty pieces are passed over."""
        session, corpus, width = self.session, self.corpus.source, partners.shape[1]
        piece = min(width, _PIECE)
        attached: dict[str, Source] = {"partners": _Reshaped(partners, piece), "radii": _Reshaped(radii, piece)}
        picked: np.ndarray | None = np.repeat(batch, width // piece)
        if lengths is not None:
            filled = (np.arange(0, width, piece) < lengths[:, None]).reshape(-1)
            filled[0] = True
            picked, wanted = np.repeat(batch, width // piece)[filled], np.flatnonzero(filled)
            stored = session.store(f"{name}-filled", wanted)
            attached = {key: Reordered(source, stored) for key, source in attached.items()}
        elif width == piece and len(batch) == self.queries.n:
            picked = None
        row_sets = RowSet(self.queries.source, picked=picked, attached=attached, partners=corpus), RowSet(corpus)
        table = session.run(f"{name}-unions", "Mutual proximity: unions", BallCounts(piece), self.space, *row_sets)
        counts: Source = Field(table, "counts", piece, np.int32)
        if lengths is not None:
            counts = Reordered(counts, session.store(f"{name}-places", np.cumsum(filled) - 1))
        return _Reshaped(counts, width)


def in_pieces(width: int) -> int:
    """The next width that `MutualSearch.unions` takes."""
    return width if width <= _PIECE else width + -width % _PIECE


class _Reshaped(Source):
    def __init__(self, source: Source, width: int) -> None:
        self._source, self.name, self.dtype = source, source.name, source.dtype
        self.shape = source.shape[0] * source.shape[1] // width, width

    def read(self, start: int, stop: int) -> np.ndarray:
        (first, skipped), width = divmod(start * self.shape[1], self._source.shape[1]), self.shape[1]
        values = self._source.read(first, -(-stop * width // self._source.shape[1])).reshape(-1)
        return values[skipped : skipped + (stop - start) * width].reshape(-1, width)
