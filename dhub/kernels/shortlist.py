"""Enter pairs that were screened elsewhere into the lists. Rows and columns number groups of copies."""

from __future__ import annotations

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import kernel
from dhub.kernels.lists import offer_copies, settle
from dhub.kernels.memory import longs, shift


@kernel
def rescale_pairs(
    queries: np.ndarray,
    corpus: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    distances: np.ndarray,
    out: np.ndarray,
) -> None:
    for at in range(len(rows)):
        out[at] = rescale.value(queries[0], rows[at], corpus[0], columns[at], distances[at])


@kernel
def offer_pairs(
    records: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    distances: np.ndarray,
    row_starts: np.ndarray,
    members: np.ndarray,
    column_starts: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """`members` are rows of the lists, and `numbers` indices in the corpus. Fastest when equal rows stand together."""
    lists, indices, start = records[0], longs(np.int64(numbers.ctypes.data)), 0
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop] == rows[start]:
            continue
        for place in range(row_starts[rows[start]], row_starts[rows[start] + 1]):
            for at in range(start, stop):
                first, last = column_starts[columns[at]], column_starts[columns[at] + 1]
                offer_copies(lists, members[place], values[at], distances[at], shift(indices, first), last - first)
            settle(lists, members[place])
        start = stop
