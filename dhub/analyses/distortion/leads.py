"""Whether a sample shows the first of several embeddings to be ahead of the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from dhub.analyses.distortion.request import OF_EACH_ROW
from dhub.stats import bounded_mean
from dhub.stats.sampling import CONFIDENCE
from dhub.storage.results import Part


def _lead(first: Part, other: Part, name: str) -> dict[str, Any]:
    """Both have values for the same rows, so what makes a row hard for both cancels."""
    differences = np.asarray(first.arrays[f"sampled_{name}"]) - np.asarray(other.arrays[f"sampled_{name}"])
    interval = bounded_mean.difference_interval(differences, first.summary["n"], CONFIDENCE)
    return {"mean": differences.mean(), "interval": interval}


def _range_of_loss(found: Mapping[str, Any], name: str) -> np.ndarray:
    """The interval of a measure whose low values are good, on the scale that ranks by it."""
    if (interval := found.get(f"{name}_interval")) is None:
        return np.array([0, np.inf])
    if name == "sigma":
        return np.divide(interval, chance) if (chance := found["chance"]["sigma"]) else np.ones(2)
    return np.reshape(interval, (-1, 2)).max(axis=0)


def leads(parts: Mapping[str, Part], by: str) -> dict[str, Any]:
    """`parts` are in the order of the ranking by the measure `by`."""
    (_, first), *others = parts.items()
    paired = [name for name in OF_EACH_ROW if name in first.summary]
    found = {name: {measure: _lead(first, other, measure) for measure in paired} for name, other in others}

    def is_behind(name: str, other: Part) -> bool:
        if by in paired:
            return bool(found[name][by]["interval"][0] > 0)
        return bool(_range_of_loss(first.summary, by)[1] < _range_of_loss(other.summary, by)[0])

    return {"leads": found, "rivals": [name for name, other in others if not is_behind(name, other)]}
