"""Distances side by side in a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dhub.analyses.hubness.measures import MEASURES
from dhub.rendering.document import (
    Glossary,
    Heading,
    Table,
)
from dhub.rendering.formats import p_value, share
from dhub.results.base import Result
from dhub.search.reductions.table import REDUCTIONS

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    **{key: MEASURES[key][:2] for key in ("skewness", "antihub_occurrence", "hub_occurrence", "robin_hood")},
    "tie_share": ("ties", share),
    "accuracy": ("accuracy", share),
    "p_value": ("p-value", p_value),
    "adjusted_p_value": ("after Holm", p_value),
    "balanced_accuracy": ("balanced", share),
    "balanced_p_value": ("its p, after Holm", p_value),
}


def table(title: str, rows: Mapping[str, Mapping[str, Any]], chosen: str | None = None) -> Table:
    """A column without a value is left out."""
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows.values())]
    headings: list[str | Heading] = [
        title,
        *(Heading(_COLUMNS[key][0], in_terminal=key not in ("tie_share", "balanced_p_value")) for key in keys),
    ]
    cells = [[name, *(_COLUMNS[key][1](row[key]) for key in keys)] for name, row in rows.items()]
    return Table(headings, cells, chosen=list(rows).index(chosen) if chosen and chosen in rows else None)


def glossary(names: Iterable[str | None], more: Mapping[str, str] | None = None) -> Glossary:
    meanings = {name: reduction.meaning for name, reduction in REDUCTIONS.items()} | dict(more or {})
    return Glossary({name: meanings[name] for name in names if name and name in meanings})


@dataclass(frozen=True, kw_only=True, repr=False)
class Tabulated(Result):
    rows: list[dict[str, Any]]

    @property
    def table(self) -> pd.DataFrame:
        """The `rows` as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def to_dict(self) -> dict[str, Any]:
        return {"table" if name == "rows" else name: value for name, value in super().to_dict().items()}
