"""Groups of rows, such as cell types or languages, and the table with a row for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.storage.inputs.vectors import gaps
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.texts import Texts

#: A code, and sorting the values to find it.
_CODE_BYTES = 40


def _loading_bytes(values: object) -> int:
    """Text that stays in storage takes this much as `str` objects. Other values are in memory already."""
    return 200 * len(values) + 2 * int(values.lengths().sum()) if isinstance(values, Texts) else 0


def _whole(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers again, which a gap among them had made floats."""
    is_whole = values.dtype.kind == "f" and np.array_equal(values, values.round()) and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if is_whole else values


def _encode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted names, and each value's place among them."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    places = {name: place for place, name in enumerate(sorted(set(values)))}
    return np.array(list(places), object), np.fromiter(map(places.__getitem__, values), np.int32, len(values))


@dataclass(frozen=True)
class Grouping:
    #: Sorted. The corpus and the queries share them.
    names: np.ndarray
    #: For each corpus row and for each query, its place in `names`, or -1 if it is in no group.
    codes: np.ndarray
    query_codes: np.ndarray
    #: The corpus rows that `means` gets values for, if not all.
    measured: np.ndarray | None = None

    @classmethod
    def of(cls, session: Session, corpus: Data, queries: Data | None = None) -> Grouping | None:
        sides = [corpus] if queries is None or queries is corpus else [corpus, queries]
        return cls.of_sides(session, [(side.groups, side.n) for side in sides])

    @classmethod
    def of_sides(cls, session: Session, sides: Sequence[tuple[np.ndarray | None, int]]) -> Grouping | None:
        """The corpus, and separate queries if there are any: each one's groups or None, and its number of rows."""
        if all(values is None for values, _ in sides):
            return None
        rows, texts = sum(count for _, count in sides), sum(_loading_bytes(values) for values, _ in sides)
        session.reserve_rows(rows, _CODE_BYTES + texts / rows, "the groups of {:,} rows")
        codes = [np.full(count, -1, np.int32) for _, count in sides]
        given = [(own, np.asarray(values)) for own, (values, _) in zip(codes, sides, strict=True) if values is not None]
        known = [_whole(values[~gaps(values)]) for _, values in given]
        if len({values.dtype == object for values in known}) > 1:
            known = [values if values.dtype == object else values.astype(str).astype(object) for values in known]
        names, places = _encode(np.concatenate(known))
        if not len(names):
            raise InputError("The groups are all empty, so no row is in one.")
        for (own, values), part in zip(given, np.split(places, [len(known[0])]), strict=False):
            own[~gaps(values)] = part
        if missing := sum(len(values) for _, values in given) - len(places):
            session.warn(f"{missing:,} rows are in no group. They stay in the search, and out of the table of groups.")
        return cls(names, codes[0], codes[-1])

    @property
    def sizes(self) -> np.ndarray:
        return self.count(self.codes)

    def count(self, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(codes + 1, weights, len(self.names) + 1)[1:]

    def means(self, values: np.ndarray | Source) -> np.ndarray:
        """Of a value per corpus row, over the members that have one. NaN for a group with none."""
        values = np.asarray(values, np.float64).reshape(-1)
        known, codes = ~np.isnan(values), self.codes if self.measured is None else self.codes[self.measured]
        with np.errstate(invalid="ignore"):
            return self.count(codes, np.where(known, values, 0)) / self.count(codes, known)

    def part(self, columns: Mapping[str, np.ndarray]) -> Part:
        """The table, with a value per group in each column. A result includes it as "groups"."""
        table = {f"table.{name}": values for name, values in {"size": self.sizes, **columns}.items()}
        return Part({}, {"names": self.names, "codes": self.codes, **table})
