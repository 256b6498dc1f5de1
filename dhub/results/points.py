"""Per-point tables: one row for each point of the data."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from dhub.errors import InputError
from dhub.storage import tables
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import pandas as pd

#: Gives the values of rows [start, stop).
ColumnReader = Callable[[int, int], np.ndarray]
_BLOCK_ROWS = 2**17


def stored_columns(stored: StoredResult, **arrays: str) -> dict[str, ColumnReader]:
    """A column for each of the named arrays that the result has."""
    return {column: array.read for column, name in arrays.items() if (array := stored.array(name))}


def text_column(stored: StoredResult, name: str = "texts") -> dict[str, ColumnReader]:
    return {"text": texts.read} if (texts := StoredIds.of(stored, name)) else {}


def recall_column(stored: StoredResult) -> dict[str, ColumnReader]:
    """So that a table from approximate lists says so wherever it goes."""
    note = stored.approximation
    return {"list_recall": lambda start, stop: np.full(stop - start, note["recall"])} if note else {}


def looked_up(values: StoredIds, rows: ColumnReader) -> ColumnReader:
    """The ids or texts of these `rows`, as text. That of −1 is empty."""

    def read(start: int, stop: int) -> np.ndarray:
        named = rows(start, stop)
        found = np.full(len(named), "", object)
        found[named >= 0] = list(map(str, values.take(named[named >= 0])))
        return found

    return read


def with_ids(stored: StoredResult, name: str, rows: ColumnReader) -> dict[str, ColumnReader]:
    """A column of the corpus's `rows`, and if it has ids, a column of theirs."""
    return {name: rows} | ({f"{name}_id": looked_up(ids, rows)} if (ids := StoredIds.of(stored)) else {})


def frames(n: int, ids: StoredIds | None, own: Mapping[str, ColumnReader], whole: bool) -> Iterator[pd.DataFrame]:
    """A table of `n` rows that starts with their numbers and ids, in one piece or in blocks."""
    import pandas as pd

    columns: dict[str, ColumnReader] = {"row": np.arange, **({"id": ids.read} if ids else {}), **own}
    block_rows = _BLOCK_ROWS // 8 if "text" in own else _BLOCK_ROWS
    step = n if whole else block_rows
    return (
        pd.DataFrame({name: read(start, min(start + step, n)) for name, read in columns.items()})
        for start in range(0, n, step)
    )


class PerPoint:
    """A result with values for each point."""

    _stored: StoredResult

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        """The number of points, and the result's own columns."""
        raise NotImplementedError

    def _point_ids(self) -> StoredIds | None:
        return StoredIds.of(self._stored)

    def _frames(self, whole: bool) -> Iterator[pd.DataFrame]:
        n, own = self._point_columns()
        if not own:
            raise InputError(
                "This result has no per-point values: it is an estimate from a sample, its measures leave out "
                "point_sigma, or it is a diff whose rows cannot be compared."
            )
        return frames(n, self._point_ids(), own | recall_column(self._stored), whole)

    def to_frame(self) -> pd.DataFrame:
        """The per-point values as one table in memory.

        Returns
        -------
        pandas.DataFrame
            A row for each point, in the data's order: its `row`, its `id` if there are any, and a column for each
            per-point measure, such as `k_occurrence` or `sigma`.

        Examples
        --------
        >>> import dhub
        >>> dhub.hubness([[1], [0], [1]]).to_frame()["k_occurrence"].tolist()
        [1, 2, 0]
        """
        return next(self._frames(whole=True))

    def write_table(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the table of `to_frame()` to a file, without holding it in memory.

        Parameters
        ----------
        path : str or path
            A .parquet or .csv file. In CSV, text that a spreadsheet could take for a formula gets an apostrophe.
        overwrite : bool, default False
            Replace a file that is there.

        Examples
        --------
        >>> import dhub
        >>> dhub.hubness([[1], [0], [1]]).write_table("points.csv")
        """
        tables.write(path, self._frames(whole=False), overwrite)
