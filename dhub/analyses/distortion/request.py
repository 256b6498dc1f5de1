"""Which distortion measures are wanted, and whether the inputs allow them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dhub import checks, defaults
from dhub.errors import InputError
from dhub.metrics.metric import EUCLIDEAN, Metric, resolve
from dhub.search import requests
from dhub.storage.inputs import Dataset

BY_RANK = ("trustworthiness", "continuity")
#: These compare the two spaces' neighbours.
LOCAL = (*BY_RANK, "overlap", "imbalance")
#: These are means of a share that each row has, and 1 is best.
OF_EACH_ROW = (*BY_RANK, "overlap")
_SCALARS = ("sigma", "worst_case", "average", "normalized_average", "lq", "epsilon", "k_local", "stress")
DETAILS = ("point_sigma", "histogram", "extremes")
MEASURES = (*_SCALARS, "scale_normalized_stress", *LOCAL, *DETAILS)
USUAL = tuple(name for name in MEASURES if name not in LOCAL)
#: Their values by chance follow from the distances of each space alone.
MOMENTS = ("sigma", "average")
#: What a sample can estimate.
ESTIMABLE = (*MOMENTS, *LOCAL)
#: An embedding with so many columns is a map.
MAP_DIMENSIONS = (2, 3)


def embedding_metric_of(base: Metric, metric: str | None, p: float | None) -> Metric:
    """X's own metric unless one is given; Euclidean where X is a distance matrix."""
    inherits = metric is None and p is None and not base.precomputed
    return base if inherits else resolve(metric, p, "embedding_")


@dataclass(frozen=True)
class Measures:
    metric: Metric
    embedding_metric: Metric
    measures: tuple[str, ...]
    q: float
    epsilon: float
    k: int
    sample: int | None
    seed: int
    #: Whether the embedding's metric is X's only because the user named none.
    inherits: bool = False

    @classmethod
    def of(
        cls,
        metric: Metric,
        embedding_metric: Metric,
        measures: Iterable[str] | None = None,
        q: float = defaults.Q,
        epsilon: float = defaults.EPSILON,
        k: int = defaults.LOCAL_K,
        sample: int | None = None,
        seed: int = defaults.SEED,
        inherits: bool = False,
    ) -> Measures:
        if not (metric.is_distance and embedding_metric.is_distance):
            raise InputError("Distortion needs distances, and dot is not one. Use cosine or euclidean.")
        possible, usual = (ESTIMABLE, (*MOMENTS, "overlap")) if sample else (MEASURES, USUAL)
        sets = {"all": possible, "local": LOCAL}
        named = usual if measures is None else checks.several_of("measures", measures, (*MEASURES, *sets))
        asked = tuple(dict.fromkeys(name for each in named for name in sets.get(each, [each])))
        if not asked or not set(asked) <= set(possible):
            which = ", which a sample can estimate" if sample else ""
            raise InputError(f"measures must name some of {', '.join(possible)}{which}, not {measures!r}.")
        return cls(metric, embedding_metric, asked, float(q), epsilon, k, sample, seed, inherits)

    def metric_of(self, columns: int) -> Metric:
        """An embedding's. A map is judged as it is seen, unless the user names another metric."""
        return EUCLIDEAN if self.inherits and columns in MAP_DIMENSIONS else self.embedding_metric

    @property
    def embedding_parameters(self) -> dict[str, object]:
        """None where the metric depends on the embedding's columns."""
        named = self.embedding_metric.to_dict("embedding_")
        return dict.fromkeys(named) if self.metric_of(MAP_DIMENSIONS[0]) != self.embedding_metric else {**named}

    def asks(self, *names: str) -> bool:
        return any(name in self.measures for name in names)

    @property
    def gives_overlap(self) -> bool:
        """The usual measures are all about distances, so the mean overlap comes with them as a counterweight."""
        return self.asks("overlap") or set(USUAL) <= set(self.measures)

    def check(self, original: Dataset, embeddings: Mapping[str, Dataset], weights: np.ndarray | None = None) -> None:
        requests.check_matrix(self.metric, original)
        n = original.source.shape[0]
        for name, embedding in embeddings.items():
            requests.check_matrix(self.embedding_metric, embedding)
            if (rows := embedding.source.shape[0]) != n:
                raise InputError(
                    f"X has {n:,} rows and {name} has {rows:,}; row i of one must embed row i of the other."
                )
        if weights is not None:
            if weights.dtype == object:
                raise InputError("The weights must be numbers, not text.")
            if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
                raise InputError(f"Weights must be finite and not negative, and row {bad[0]} has {weights[bad[0]]}.")
            n = int(np.count_nonzero(weights))
        points = f"{n:,} points" + (" of positive weight" if weights is not None else "")
        if n < 2:
            raise InputError(f"Distortion needs at least 2 points, and there are {points}.")
        if self.asks("k_local") and self.k >= n:
            raise InputError(f"k={self.k} must be below the {points}. Lower k, or leave k_local out of measures.")
        if self.asks("overlap") and self.k >= n:
            raise InputError(f"k={self.k} must be below the {points}.")
        if self.asks(*BY_RANK) and self.k >= n / 2:
            raise InputError(f"Trustworthiness and continuity need k < n/2, and k={self.k} with {points}.")
