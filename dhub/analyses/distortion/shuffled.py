"""An embedding with its rows in a random order, which shows what a measure gives by chance."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.storage.checkpoints import Field
from dhub.storage.source import Source
from dhub.storage.subset import Reordered, take

#: A task over a table has room for about a hundred bytes per entry, and a shuffled value takes three copies.
_VALUES_PER_ENTRY = 4


def _copy(source: Source, rows: range) -> Arrays:
    return {"rows": take(source, rows)}


def shuffled(session: Session, data: Data, precomputed: bool, seed: int) -> Source:
    """Dense rows are stored once in their new order, since each read of a few would otherwise scan them all."""
    order = session.store("shuffle", np.random.default_rng(seed).permutation(data.n))
    source, (n, width) = Reordered(data.source, order, precomputed), data.source.shape
    if precomputed or source.nnz is not None:
        return source
    shape = n, width // _VALUES_PER_ENTRY + 1
    table = session.table(f"shuffled-{data.role}", "Shuffling, for chance", shape, partial(_copy, source))
    return Field(table, "rows", width, source.dtype)
