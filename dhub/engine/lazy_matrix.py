"""A whole distance matrix as a Dask array, whose blocks are computed when they are asked for."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dhub.engine import plan
from dhub.engine.budget import Resources
from dhub.engine.grid import Blocks, cut
from dhub.engine.space import Space
from dhub.metrics.screens import Pairing
from dhub.storage.source import Source

if TYPE_CHECKING:
    import dask.array as da

LONGEST_SIDE = 4096
#: A block, two blocks of distances to witnesses, and counts; each with a copy.
_BYTES_PER_PAIR = 96


@dataclass(frozen=True)
class MatrixBlock:
    space: Space
    queries: Source
    corpus: Source
    rows: range
    columns: range
    side: int

    def _between(self, source: Source, rows: range, columns: range) -> np.ndarray:
        space = self.space
        met = space.meet(space.load((source, rows)), space.load((self.corpus, columns)))
        return Pairing([space.metric], *met, space.frame).matrix()

    def distances(self) -> np.ndarray:
        return self._between(self.queries, self.rows, self.columns)

    def to_witnesses(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The distances of the block's rows and of its columns to one part of the corpus after another."""
        for part in cut(range(self.corpus.shape[0]), self.side):
            yield self._between(self.queries, self.rows, part), self._between(self.corpus, self.columns, part)


def lazy_matrix(
    resources: Resources, space: Space, queries: Source, corpus: Source, values: Callable[[MatrixBlock], np.ndarray]
) -> da.Array:
    import dask.array as da

    panel_cost, shape = space.panel_cost("canonical", False), (queries.shape[0], corpus.shape[0])
    row_bytes, fixed = 2 * panel_cost.left_bytes, panel_cost.fixed_bytes + panel_cost.reading_bytes
    room = plan.with_room_for(resources, 2 * (fixed + row_bytes), "a block of the matrix").task_bytes / 2
    side = max(
        1,
        min(int((room - fixed) // row_bytes), math.isqrt(int(2 * room) // _BYTES_PER_PAIR), LONGEST_SIDE),
    )

    def block(block_id: tuple[int, ...] = ()) -> np.ndarray:
        rows, columns = (Blocks(size, side)[at] for size, at in zip(shape, block_id, strict=True))
        return values(MatrixBlock(space, queries, corpus, rows, columns, side))

    chunks = da.core.normalize_chunks(side, shape)
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0)), name=f"dhub-distances-{uuid.uuid4().hex}")
