"""What a user is told about the input: rows for which a metric's formula has no value, and likely fill values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dhub.arrays import Rows


@dataclass(frozen=True)
class Caveat:
    name: str
    #: How many such rows a dense or CSR block holds.
    count: Callable[[Rows], int]
    text: str

    def warning(self, source: str, count: int) -> str:
        return f"{source} has {count:,} {self.text}"


def _constants(rows: Rows) -> np.ndarray:
    """The value of each row that has only one."""
    if not isinstance(rows, np.ndarray):
        low, high = (extreme(axis=1).toarray().ravel() for extreme in (rows.min, rows.max))
        return low[low == high]
    if not (rows[:, 0] == rows[:, -1]).any():
        return rows[:0, 0]
    low = rows.min(axis=1)
    return low[low == rows.max(axis=1)]


def _count_zero(rows: Rows) -> int:
    return int((_constants(rows) == 0).sum())


def _count_constant(rows: Rows) -> int:
    return len(_constants(rows))


ZERO_ROWS = Caveat("zero rows", _count_zero, "zero vector(s), which are at cosine distance 1 from everything.")
CONSTANT_ROWS = Caveat(
    "constant rows", _count_constant, "constant row(s), which are at correlation distance 1 from everything."
)
CAVEATS = (ZERO_ROWS, CONSTANT_ROWS)


#: Numbers that files use for a missing value.
_SENTINELS = (999, 999.9, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535, 2**31 - 1, 2**32 - 1)
#: How many times larger than the rest such a number must be to stand out, and how many times any other.
_SENTINEL_STANDS_OUT, _STANDS_OUT = 50, 1e9


class MatrixEntry(NamedTuple):
    row: int
    column: int
    value: float

    @classmethod
    def largest(cls, rows: Rows, sizes: np.ndarray, first_row: int) -> MatrixEntry:
        """In a dense or CSR block whose rows' largest magnitudes are `sizes`."""
        row = int(np.argmax(sizes))
        if not sizes[row]:
            return cls(first_row, 0, 0.0)
        if isinstance(rows, np.ndarray):
            values, columns = rows[row], np.arange(rows.shape[1])
        else:
            stored = slice(*rows.indptr[row : row + 2])
            values, columns = rows.data[stored], rows.indices[stored]
        at = int(np.argmax(abs(values.astype(np.float64))))
        return cls(first_row + row, int(columns[at]), float(values[at]))


def fill_value_message(source: str, cell: MatrixEntry, sample: np.ndarray) -> str | None:
    """What to tell the user if an input's largest cell dwarfs all other values in a sample of its rows."""
    sizes, size = abs(sample), abs(cell.value)
    others = float(sizes.max(initial=0, where=sizes < size))
    known = np.isclose(size, _SENTINELS, rtol=1e-7, atol=0).any()
    if not others or size / (_SENTINEL_STANDS_OUT if known else _STANDS_OUT) < others:
        return None
    return (
        f"{source} has {cell.value:.6g} in row {cell.row}, column {cell.column} (counting from 0), where a sample of "
        f"its other values stays within ±{others:.3g}. That looks like a fill value for missing data. It would "
        "dominate the distances of its row, so remove such rows, or fill them in."
    )
