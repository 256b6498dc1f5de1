"""Distortion of one embedding, and of several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from dhub.analyses.distortion import charts, description, maps
from dhub.analyses.distortion.measures_in_words import GLOBAL, MEASURES, PER_POINT, Measured, as_one_number
from dhub.analyses.distortion.request import USUAL
from dhub.rendering.charts import Chart, shortened
from dhub.rendering.document import (
    Charts,
    Deferred,
    Document,
    Extra,
    Headline,
    Nodes,
    Paragraph,
    Section,
    Text,
    quoted,
    separated,
)
from dhub.rendering.formats import metric_name, printable
from dhub.results.base import Reading, Result
from dhub.results.groups import GroupColumns, Grouped
from dhub.results.points import ColumnReader, PerPoint, stored_columns
from dhub.storage.results import StoredResult

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False)
class Distortion(Result, PerPoint, Grouped):
    """How much an embedding Y distorts X. A measure that was not asked for is None.

    A pair's ratio is its distance in Y over its distance in X. docs/definitions.md gives each formula.

    Attributes
    ----------
    n, d, k : int
        The number of points, of Y's dimensions, and of the neighbours that the local measures look at.
    embedding_metric, embedding_p
        The distance in Y.
    beats_chance : bool or None
        Whether Y keeps significantly more than it would with its rows shuffled. None if no measure tells.
    sigma : float
        The variance of the ratios, once their mean is scaled to 1. It is 0 if Y keeps all distances up to a scale.
    worst_case, epsilon, k_local : float
        The largest ratio over the smallest: of all pairs, without the worst share of pairs, and of near neighbours.
    average, normalized_average, lq : float
        The mean ratio, the same over the smallest ratio, and the ratios' power mean.
    stress, scale_normalized_stress : float
        The relative error of the distances, as they are and after the best rescaling.
    trustworthiness, continuity : float
        1 if every neighbour in Y was near in X, and 1 if every neighbour in X stays near in Y.
    overlap : float
        The share of a point's k nearest neighbours that both spaces agree on.
    q_nx, r_nx : list of float
        The overlap for each neighbourhood size from 1 to k, and the same rescaled so that chance is 0.
    imbalance : list of float
        The information imbalance from X to Y, and from Y to X. Near 0, the first space's nearest neighbour is
        near in the second too; at 1 it tells nothing.
    chance : dict
        What each measure would be if Y's rows were shuffled.
    n_pairs, n_skipped_pairs, n_collapsed_pairs : int
        The pairs that have a ratio, those that are equal in X, and those that are equal only in Y.
    histogram : dict
        The `edges` and `counts` of the ratios above 0.
    most_stretched, most_shrunk : list of dict
        The extreme pairs, each with its `rows`, `ids` and `ratio`.
    worst_points : list of dict
        The points with the largest σ of their own, each with its `row`, `id` and `sigma`.
    least_trusted : list of dict
        The points with the lowest trustworthiness of their own, each with its `row`, `id` and `trustworthiness`.
    sample, sigma_interval, average_interval
        For an estimate, the number of sampled rows and the 95% intervals. There are none if the memory budget
        left no room to look for close pairs.
    trustworthiness_interval, continuity_interval, overlap_interval, imbalance_interval
        For an estimate, the 95% intervals of the local measures. The last is a list of two.

    Examples
    --------
    >>> import dhub
    >>> result = dhub.distortion([0, 1, 2], [0, 1, 5], k=1)  # the ratios are 1, 2.5 and 4
    >>> result.worst_case, result.most_stretched[0]["rows"]
    (4.0, [1, 2])
    """

    n: int
    d: int
    k: int | None = None
    embedding_metric: str
    embedding_p: float | None
    beats_chance: bool | None = None
    sigma: float | None = None
    worst_case: float | None = None
    average: float | None = None
    normalized_average: float | None = None
    lq: float | None = None
    epsilon: float | None = None
    k_local: float | None = None
    stress: float | None = None
    scale_normalized_stress: float | None = None
    trustworthiness: float | None = None
    continuity: float | None = None
    overlap: float | None = None
    q_nx: list[float] | None = None
    r_nx: list[float] | None = None
    imbalance: list[float] | None = None
    chance: dict[str, Any] | None = None
    n_pairs: int | None = None
    n_skipped_pairs: int | None = None
    n_collapsed_pairs: int | None = None
    histogram: dict[str, list[float]] | None = None
    most_stretched: list[dict[str, Any]] | None = None
    most_shrunk: list[dict[str, Any]] | None = None
    worst_points: list[dict[str, Any]] | None = None
    least_trusted: list[dict[str, Any]] | None = None
    sample: int | None = None
    sigma_interval: list[float] | None = None
    average_interval: list[float] | None = None
    trustworthiness_interval: list[float] | None = None
    continuity_interval: list[float] | None = None
    overlap_interval: list[float] | None = None
    imbalance_interval: list[list[float]] | None = None

    @property
    def point_sigma(self) -> da.Array | None:
        """σ over each point's own pairs, as a lazy array. NaN for a point of weight 0 or without a pair."""
        return self._array("point_sigma")

    @property
    def point_trustworthiness(self) -> da.Array | None:
        """Each point's trustworthiness, as a lazy array. It is low where strangers surround the point in Y."""
        return self._array("point_trustworthiness")

    @property
    def point_continuity(self) -> da.Array | None:
        """Each point's continuity, as a lazy array. It is low where Y has torn the point from its neighbours."""
        return self._array("point_continuity")

    @property
    def point_overlap(self) -> da.Array | None:
        """Each point's overlap, as a lazy array, if `measures` names overlap."""
        return self._array("point_overlap")

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        names = {key: f"point_{key}" for key in PER_POINT}
        # Points of weight 0 have a row too, though `n` does not count them.
        rows = next((array.shape[0] for name in names.values() if (array := self._stored.array(name))), self.n)
        return rows, stored_columns(self._stored, **names) | self._group_column()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self._group_dict()

    def _worst_groups_first(self) -> tuple[str, bool]:
        """The most telling column of `groups`, and whether its low values are the bad ones."""
        key = next((key for key in PER_POINT[1:] if self._stored.array(f"groups.table.{key}")), "sigma")
        return key, key != "sigma"

    @property
    def _values(self) -> Measured:
        return {name: getattr(self, name) for name in self._names()}

    def _readings(self, name: str) -> list[Reading]:
        if name == "imbalance" and self.imbalance:
            return [Reading(name, *as_one_number(self._values, name))]
        return super()._readings(name)

    def _maps(self) -> list[Chart]:
        return maps.maps(self._stored, self._values)

    def _details(self) -> Nodes:
        values = self._values
        return [
            Charts(self._maps),
            *description.tables(values, _leading(self._stored)),
            Charts(lambda: charts.of_one(values)),
            *description.named_points(values),
        ]

    def _group_section(self) -> Section | None:
        if not self._stored.array("groups.codes"):
            return None
        key, ascending = self._worst_groups_first()
        return Section(
            "Group by group",
            [
                Charts(lambda: [charts.by_group(*self._shown_groups(key, ascending, charts.SHOWN_GROUPS), key)]),
                Paragraph("Each measure is the mean over a group's members. The worst group comes first."),
                self._table_of_groups(key, ascending),
            ],
        )

    def _document(self) -> Document:
        inputs = self._stored.manifest["inputs"]
        embedded = inputs.get(self._stored.prefix[:-1]) or inputs.get("embedding") or inputs["Y"]
        headline = Headline(description.headline(self._values), description.findings(self._values))
        return Document(
            "Distortion of an embedding",
            self._subject(embedded["name"]),
            headline,
            [*self._details(), self._group_section()],
        )

    def _subject(self, embedded: str) -> str:
        given, name = self._stored.manifest["parameters"], printable(embedded).replace("the array", "the embedding")
        before, after = metric_name(given["metric"], given["p"]), metric_name(self.embedding_metric, self.embedding_p)
        return f"{before} distances, against the {after} ones of {name}"


def _leading(stored: StoredResult) -> list[str]:
    """The measures that a terminal shows: those that were asked for, or else the two that a user acts on."""
    asked = stored.manifest["parameters"].get("measures", USUAL)
    return ["sigma", "overlap"] if set(asked) == set(USUAL) else [*asked, "sigma", "overlap"]


@dataclass(frozen=True, kw_only=True, repr=False)
class DistortionTable(Result, PerPoint, Grouped):
    """Several embeddings of the same points. Index it by name, or for a list by position.

    Attributes
    ----------
    ranked_by : str or None
        The measure that orders them: overlap if it was measured, and else σ.
    over_chance : bool
        Whether that measure was divided by its chance value, as σ is. Noise of many columns has a small σ too.
    ranking : list of str
        Their names, best first by that measure. Those that do no better than chance come last.
    embeddings : dict
        The `Distortion` of each.
    leads : dict or None
        For an estimate, how far the first of the ranking is ahead of each other embedding. For each of
        trustworthiness, continuity and overlap, it has the `mean` difference and its paired 95% `interval`.
    rivals : list of str or None
        For an estimate, the embeddings that the sample does not show to be behind the first.

    Examples
    --------
    >>> import dhub
    >>> result = dhub.distortion([0, 1, 2], {"bent": [0, 1, 5], "scaled": [0, 2, 4]}, k=1)
    >>> result.ranking, result["bent"].worst_case
    (['scaled', 'bent'], 4.0)
    """

    ranked_by: str | None
    over_chance: bool
    ranking: list[str]
    embeddings: dict[str, Distortion]
    leads: dict[str, dict[str, dict[str, Any]]] | None = None
    rivals: list[str] | None = None

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        parts = {
            name: Distortion._build(summary[f"Y{at}"], stored.within(f"Y{at}"))
            for at, name in enumerate(summary["names"])
        }
        return super()._build({**summary, "embeddings": parts}, stored)

    @property
    def best(self) -> str | None:
        """The first of the ranking, unless it does no better than chance or a sample leaves it `rivals`."""
        first = self.ranking[0]
        return first if self.ranked_by and self[first].beats_chance is not False and not self.rivals else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"best": self.best}

    def __getitem__(self, name: str | int) -> Distortion:
        return self.embeddings[str(name)]

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        parts = {name: each._point_columns()[1] for name, each in self.embeddings.items()}
        columns = {
            f"{key}_{name}": column for name, part in parts.items() for key, column in part.items() if key != "group"
        }
        return self[self.ranking[0]]._point_columns()[0], columns | self._group_column()

    def _group_stores(self) -> list[StoredResult]:
        return self[self.ranking[0]]._group_stores()

    def _group_table(self) -> GroupColumns:
        table: GroupColumns = {}
        for name, each in self.embeddings.items():
            table |= {f"{key}_{name}" if key in PER_POINT else key: own for key, own in each._group_table().items()}
        return table

    def _worst_groups_first(self) -> tuple[str, bool]:
        key, ascending = self[self.ranking[0]]._worst_groups_first()
        return f"{key}_{self.ranking[0]}", ascending

    def _group_measure(self) -> str:
        return self[self.ranking[0]]._worst_groups_first()[0]

    def _group_titles(self, table: GroupColumns) -> dict[str, str]:
        """One measure, for each embedding."""
        return {"size": "size"} | {f"{self._group_measure()}_{name}": printable(name) for name in self.ranking}

    def _measured(self) -> list[str]:
        return [key for key in MEASURES if any(getattr(each, key) is not None for each in self.embeddings.values())]

    @property
    def table(self) -> pd.DataFrame:
        """One row per embedding, best first. Estimates have their intervals beside them."""
        import pandas as pd

        endings = ("", "_interval") if self[self.ranking[0]].sample else ("",)
        keys = ["d", *(key + ending for key in self._measured() for ending in endings)]
        columns = {key: [getattr(self[name], key) for name in self.ranking] for key in keys}
        return pd.DataFrame(columns, pd.Index(self.ranking, name="embedding"))

    def _ranked_locally(self) -> tuple[str, list[str]] | None:
        """The most telling local measure that all have, and the names by it, best first."""
        for key in ("trustworthiness", "continuity", "overlap"):
            if key in self._measured():
                return key, sorted(self.ranking, key=lambda name: -getattr(self[name], key))
        return None

    def _readings(self, name: str) -> list[Reading]:
        return [
            reading._replace(title=f"{name} of {printable(key)}")
            for key, each in self.embeddings.items()
            for reading in each._readings(name)
        ]

    def _headline(self) -> Headline:
        values, said = self[self.ranking[0]]._values, list[Text]()
        by = (
            MEASURES[self.ranked_by][0] + (" over its chance value" if self.over_chance else "")
            if self.ranked_by
            else ""
        )
        text: Text = [f"The best by {by} is ", quoted(self.best)]
        by_chance = [quoted(name) for name in self.ranking if self[name].beats_chance is False]
        if not by:
            text = f"{len(self.ranking)} embeddings, which no measure ranks"
        elif values["beats_chance"] is False:
            text = f"No embedding {'is shown to do' if values['sample'] else 'does'} better than chance"
        else:
            if self.rivals:
                text = f"The sample does not tell which embedding is best by {by}"
                close = separated(map(quoted, [self.ranking[0], *self.rivals]))
                said += ["Any of these may be: ", close, ". A larger sample or a larger k may part them. "]
            if by_chance:
                verdict = "Not shown to beat chance: " if values["sample"] else "No better than chance: "
                said += [verdict, separated(by_chance), ". "]
        if self.best is not None and self.ranked_by == "overlap":
            said.append(description.kept_neighbors(values))
        elif self.ranked_by in GLOBAL and not values["sample"] and (local := self._ranked_locally()):
            said += [f"By {local[0]}, neighbourhoods are kept best by ", quoted(local[1][0]), "."]
        elif self.ranked_by in GLOBAL:
            said.append(
                f"{GLOBAL[self.ranked_by][0]} judges global geometry, and says little about who is next to whom."
            )
        return Headline(
            [text, " (estimate)" if values["sample"] else ""], [description.sampling(values), Paragraph(said)]
        )

    def _maps(self) -> list[Chart]:
        """The first map of each embedding that has one, to compare."""
        firsts = {name: found[0] for name in self.ranking if (found := self[name]._maps())}
        return [replace(chart, title=f"{shortened(name)}: {chart.title.lower()}") for name, chart in firsts.items()]

    def _group_section(self) -> Section | None:
        if not self._group_stores()[0].array("codes"):
            return None
        reading = Paragraph(f"Mean {MEASURES[self._group_measure()][0]} of each group, in each embedding:")
        return Section("Group by group", [reading, self._table_of_groups(*self._worst_groups_first())])

    def _each_in_full(self) -> Nodes:
        folded = [
            Extra([*description.findings(self[name]._values), *self[name]._details()], quoted(name))
            for name in self.ranking
        ]
        return [Section("Each embedding", folded)]

    def _document(self) -> Document:
        values = {name: self[name]._values for name in self.ranking}
        return Document(
            f"Distortion of {len(values)} embeddings",
            f"{len(values)} embeddings of {self[self.ranking[0]].n:,} points",
            self._headline(),
            [
                Charts(lambda: charts.of_several(values, self.ranked_by, self._ranked_locally())),
                Charts(self._maps),
                *description.tables_of_several(values, _leading(self._stored)),
                description.leads(self.ranking[0], self.leads or {}),
                self._group_section(),
                Deferred(self._each_in_full),
            ],
        )
