"""The rows to keep, and the row that each other one repeats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from dhub.analyses import quoting
from dhub.rendering.charts import Chart, bars
from dhub.rendering.document import Charts, Document, Heading, Headline, Paragraph, Section, Table, named, separated
from dhub.rendering.formats import counted, distance_name, number, share
from dhub.results.base import Result
from dhub.results.points import ColumnReader, PerPoint, looked_up, stored_columns, text_column, with_ids
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import dask.array as da

_SHOWN_GROUPS = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Duplicates(Result, PerPoint):
    """The near-duplicates of a corpus, or the queries that have one in it, as `duplicates` returns them.

    Attributes
    ----------
    n_duplicates : int
        How many rows are dropped, or with queries, how many of those have a corpus row within the radius.
    duplicate_share : float
        The same as a share of the rows, or of the queries.
    radius : float
        The largest distance at which two rows count as duplicates.
    radius_is_default : bool
        Whether dhub chose it.
    by_radius : list of dict
        This `radius` and some smaller ones, each with its exact `n_duplicates`.
    n_groups : int
        How many corpus rows have duplicates that belong to them.
    groups : list of dict
        Those with the most. Each has its `row`, `id` and `n_duplicates`, the distance of the `farthest` one, and the
        first few as `examples`. With `show`, each of these rows has its `text`.
    n_corpus, n_queries, self_join, metric, p
        As in `NeighborGraph`.

    Examples
    --------
    >>> import dhub
    >>> dhub.duplicates([0, 5, 0.1, 5], radius=0.5).duplicate_of.compute().tolist()
    [-1, -1, 0, 1]
    """

    n_duplicates: int
    duplicate_share: float
    radius: float
    radius_is_default: bool
    by_radius: list[dict[str, Any]]
    n_groups: int
    groups: list[dict[str, Any]]
    n_corpus: int
    n_queries: int
    self_join: bool
    metric: str
    p: float | None

    @property
    def keep(self) -> da.Array:
        """For each row, or each query, whether it is no duplicate. A lazy array."""
        return cast("da.Array", self._array("keep"))

    @property
    def duplicate_of(self) -> da.Array:
        """For each row, or each query, the corpus row that it repeats, or −1. A lazy array."""
        return cast("da.Array", self._array("duplicate_of"))

    @property
    def distance(self) -> da.Array:
        """The distance to that corpus row, or NaN. A lazy array."""
        return cast("da.Array", self._array("distance"))

    def _point_ids(self) -> StoredIds | None:
        return StoredIds.of(self._stored, "ids" if self.self_join else "query_ids")

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        columns = stored_columns(self._stored, keep="keep", duplicate_of="duplicate_of", distance="distance")
        columns |= with_ids(self._stored, "duplicate_of", columns["duplicate_of"])
        columns |= text_column(self._stored, "texts" if self.self_join else "query_texts")
        if texts := StoredIds.of(self._stored, "texts"):
            columns["duplicate_of_text"] = looked_up(texts, columns["duplicate_of"])
        return self.n_queries, columns

    def _headline(self) -> Headline:
        count = f"{self.n_duplicates:,} of {self.n_queries:,}"
        near = f"within {self.radius:g} of" if self.radius else "at distance 0 from"
        left = self.n_queries - self.n_duplicates
        if self.self_join:
            text = f"{count} rows ({share(self.duplicate_share)}) lie {near} an earlier row that is kept"
            outcome = f"Dropping them leaves {left:,} rows, no two of which are so close."
            outcome = outcome if left > 1 else "Dropping them leaves only the first row."
        else:
            text = f"{count} queries ({share(self.duplicate_share)}) lie {near} a corpus row"
            outcome = f"{left:,} {'query has' if left == 1 else 'queries have'} no corpus row so close."
        default = "The radius is the default, a small share of the usual distance to a tenth neighbour (--radius)."
        return Headline(text, [Paragraph(outcome), Paragraph(default) if self.radius_is_default else None])

    def _groups(self) -> Section | None:
        rows = [
            (
                named(group["row"], group["id"]),
                f"{group['n_duplicates']:,}",
                number(group["farthest"]),
                separated(quoting.name_of(each, self.self_join) for each in group["examples"][:3]),
            )
            for group in self.groups
        ]
        first = "kept row" if self.self_join else "corpus row"
        headings: list[str | Heading] = [first, "duplicates", "farthest", Heading("such as", words=True)]
        notes = [quoting.notes(group, group["examples"], "≈ ", self.self_join) for group in self.groups]
        table = Table(headings, rows, _SHOWN_GROUPS, notes=notes)
        groups = f"The duplicates form {counted(self.n_groups, 'groups')}{', the largest first' * (len(rows) > 1)}:"
        return Section("The largest groups", [Paragraph(groups), table]) if rows else None

    def _document(self) -> Document:
        radii, counts = (
            [f"{each['radius']:g}" for each in self.by_radius],
            [each["n_duplicates"] for each in self.by_radius],
        )
        rows = [
            (radius, f"{count:,}", share(count / self.n_queries)) for radius, count in zip(radii, counts, strict=True)
        ]
        reading = "A count that changes little with the radius means that duplicates stand well apart from other rows."
        chart = Chart("Duplicates at each radius", reading, bars(radii, counts, "duplicates"))
        by_radius = Section("Smaller radii", [Table(["radius", "duplicates", "share"], rows), Charts(lambda: [chart])])
        queries = "" if self.self_join else f"{self.n_queries:,} queries against "
        subject = f"{queries}{self.n_corpus:,} rows, {distance_name(self.metric, self.p)}"
        return Document("Duplicates", subject, self._headline(), [by_radius if self.radius else None, self._groups()])
