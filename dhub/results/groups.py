"""A result's figures group by group."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.rendering.document import Heading, Table, Text, named, quoted, separated
from dhub.rendering.formats import number, share
from dhub.results.base import strict
from dhub.results.points import ColumnReader, recall_column
from dhub.results.streams import Entries
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_GROUPS, _SHOWN_HUBS = 30, 2
#: With more cells than this, the mixing's columns are sparse.
_DENSE_CELLS = 2**22
GroupColumns = dict[str, np.ndarray]


def _share(value: float) -> str:
    return share(None if math.isnan(value) else value)


#: Columns' names for people. Others go by their own.
_SHARES = {"hub_share": "hubs", "antihub_share": "anti-hubs", "own_share": "lists its own"}
_TITLES = {"mean_k_occurrence": "mean lists", **_SHARES, "sigma": "σ"}


def _records(table: GroupColumns) -> Iterator[dict[str, Any]]:
    columns = (values.tolist() for values in table.values())
    return (dict(zip(table, values, strict=True)) for values in zip(*columns, strict=True))


def _mixing_rows(shares: Any, listers: np.ndarray, listed: np.ndarray) -> Iterator[tuple[str, dict[str, float]]]:
    names = np.array(list(map(str, listed)), object)
    for lister, start, stop in zip(listers, shares.indptr, shares.indptr[1:], strict=False):
        yield str(lister), dict(zip(names[shares.indices[start:stop]], shares.data[start:stop].tolist(), strict=True))


class Grouped:
    """A result that may have been computed with `groups`."""

    _stored: StoredResult

    def _group_stores(self) -> list[StoredResult]:
        """Where its columns lie. The first has the names."""
        return [self._stored.within("groups")]

    def _group_table(self) -> GroupColumns:
        """Empty without groups."""
        stores = self._group_stores()
        if (names := stores[0].whole("names")) is None:
            return {}
        table = {"group": names}
        for store in stores:
            prefix = f"{store.prefix}table."
            columns = [name.removeprefix(prefix) for name in store.manifest["arrays"] if name.startswith(prefix)]
            table |= {name: np.asarray(store.whole(f"table.{name}")) for name in columns}
        return table

    @property
    def groups(self) -> pd.DataFrame | None:
        """A row for each group, with its `size` and its measures. None without groups."""
        import pandas as pd

        if not (table := self._group_table()):
            return None
        table |= {name: read(0, len(table["group"])) for name, read in recall_column(self._stored).items()}
        return pd.DataFrame(table).set_index("group")

    def _group_column(self) -> dict[str, ColumnReader]:
        store = self._group_stores()[0]
        if (names := store.whole("names")) is None or not (codes := store.array("codes")):
            return {}
        if (sizes := np.asarray(store.whole("table.size"))).sum() < codes.shape[0]:
            names = np.append(names, np.array([""], object) if names.dtype == object else np.nan)
        return {"group": lambda start, stop: names[codes.read(start, stop)]} if sizes.any() else {}

    def _group_dict(self) -> dict[str, Any]:
        return {"groups": strict(list(_records(table)))} if (table := self._group_table()) else {}

    def _shown_groups(self, by: str, ascending: bool, most: int) -> tuple[GroupColumns, int]:
        """The table in order, with each row's `place` in it. Of too many groups, the two ends and how many are not."""
        table = self._group_table()
        order = np.argsort(table[by] if ascending else -table[by], kind="stable")
        hidden = max(0, len(order) - most)
        order = np.delete(order, np.s_[most // 2 : most // 2 + hidden])
        return {"place": order} | {name: values[order] for name, values in table.items()}, hidden

    def _group_titles(self, table: GroupColumns) -> dict[str, str]:
        """The columns to show, with their names for people."""
        names = [name for name in list(table)[2:] if not np.isnan(table[name]).all()]
        return {name: _TITLES.get(name, name) for name in names}

    def _group_remarks(self, table: GroupColumns) -> dict[str, list[Text]]:
        """Further columns of words for the shown groups."""
        return {}

    def _table_of_groups(self, by: str, ascending: bool = False) -> Table:
        table, hidden = self._shown_groups(by, ascending, _SHOWN_GROUPS)
        titles, remarks = self._group_titles(table), self._group_remarks(table)
        columns: list[list[Text]] = [list(map(quoted, table["group"].tolist()))]
        columns += [list(map(_share if name in _SHARES else number, table[name].tolist())) for name in titles]
        rows = list(zip(*columns, *remarks.values(), strict=True))
        if hidden:
            rows.insert(_SHOWN_GROUPS // 2, (f"({hidden:,} more groups lie between these)",))
        return Table(["group", *titles.values(), *(Heading(title, words=True) for title in remarks)], rows)


class GroupedLists(Grouped):
    """The same for a result about neighbour lists."""

    def _hub_table(self, places: np.ndarray | None = None) -> GroupColumns:
        """Of all groups, or of those at these places in the table."""
        store = self._group_stores()[0]
        if (hubs := store.whole("hubs")) is None:
            return {}
        names, ids = np.asarray(store.whole("names")), StoredIds.of(store)
        group, row, lists, pooled, member = (hubs if places is None else hubs[np.isin(hubs[:, 0], places)]).T
        named = {"group": names[group], "row": row, **({"id": ids.take(row)} if ids else {})}
        return named | {
            "lists": lists,
            "k_occurrence": pooled,
            "member_of": np.append(names.astype(object), np.array([None]))[member],
        }

    @property
    def group_hubs(self) -> pd.DataFrame | None:
        """The five rows that each group's `lists` hold most often, with the `k_occurrence` in all lists."""
        import pandas as pd

        return pd.DataFrame(table) if (table := self._hub_table()) else None

    def _group_remarks(self, table: GroupColumns) -> dict[str, list[Text]]:
        hubs, cells = list(_records(self._hub_table(table["place"]))), list[Text]()
        for group in table["group"].tolist():
            own = [(named(hub["row"], hub.get("id")), f": {hub['lists']:,}") for hub in hubs if hub["group"] == group]
            cells.append(separated(own[:_SHOWN_HUBS]))
        return {"its top hubs": cells}

    def _shares(self) -> tuple[Any, np.ndarray, np.ndarray] | None:
        """The mixing as a SciPy matrix, with the names of its rows and of its columns."""
        from scipy.sparse import coo_array

        store, table = self._group_stores()[0], self._group_table()
        if (cells := store.whole("mixing")) is None or not table["size"].any():
            return None
        lister, listed, places = cells.T
        owned, names = table.get("queries", table["size"]), table["group"]
        shares = coo_array((places / (owned[lister] * self.k), (lister, listed)), (len(names),) * 2)  # type: ignore[attr-defined]
        rows, columns = np.flatnonzero(owned), np.flatnonzero(table["size"])
        return shares.tocsr()[rows][:, columns], names[rows], names[columns]

    @property
    def mixing(self) -> pd.DataFrame | None:
        """Who lists whom: the share of the places in each row's lists that each column's members take."""
        import pandas as pd

        if not (found := self._shares()):
            return None
        shares, axes = found[0], (pd.Index(found[1], name="lister"), pd.Index(found[2], name="listed"))
        if math.prod(shares.shape) <= _DENSE_CELLS:
            return pd.DataFrame(shares.toarray(), *axes)
        by_column = shares.tocsc()
        columns = (pd.arrays.SparseArray.from_spmatrix(by_column[:, [at]]) for at in range(shares.shape[1]))
        return pd.DataFrame(dict(enumerate(columns)), axes[0]).set_axis(axes[1], axis=1)

    @abstractmethod
    def _streamed(self) -> dict[str, Any]:
        """What `to_dict` gives, with the `_group_streams`."""

    def _group_streams(self) -> dict[str, Any]:
        """For JSON. What grows with the groups is made as it is used."""
        if not (table := self._group_table()):
            return {}
        shares = self._shares()
        return {
            "groups": map(strict, _records(table)),
            "group_hubs": map(strict, _records(self._hub_table())),
            "mixing": Entries(_mixing_rows(*shares)) if shares else None,
        }
