"""What each measure of distortion is called, and what it means."""

from collections.abc import Mapping
from typing import Any

#: The attributes of one `Distortion`, by their names.
Measured = Mapping[str, Any]

#: Attribute: its name for people and its meaning.
GLOBAL = {
    "sigma": ("σ", "relative variance of the ratios; 0 if they are all equal"),
    "worst_case": ("worst case", "largest ratio over smallest"),
    "average": ("average", "mean ratio"),
    "normalized_average": ("normalised average", "mean ratio over smallest"),
    "lq": ("ℓq", "power mean of the ratios"),
    "epsilon": ("ε", "worst case without the worst share ε of pairs"),
    "stress": ("stress", "relative error of the distances"),
    "scale_normalized_stress": ("scaled stress", "the same after the best rescaling"),
}
LOCAL = {
    "trustworthiness": ("trustworthiness", "1 if every new neighbour was near before"),
    "continuity": ("continuity", "1 if every old neighbour stays near"),
    "overlap": ("overlap", "share of the neighbours that are kept"),
    "imbalance": ("imbalance", "X → Y and Y → X; near 0 if the nearest stays near"),
    "k_local": ("k-local", "worst case among near neighbours"),
}
MEASURES = GLOBAL | LOCAL
#: The measures that each point has a value of.
PER_POINT = ("sigma", "trustworthiness", "continuity", "overlap")


def as_one_number(values: Measured, key: str) -> tuple[float | None, list[float] | None]:
    """A measure and its interval, if it has one. Of the two imbalances, the larger."""
    value, interval = values[key], values.get(f"{key}_interval")
    if isinstance(value, list):
        return max(value), interval and [max(ends) for ends in zip(*interval, strict=True)]
    return value, interval


def measured_in(values: Measured) -> list[str]:
    return [key for key in MEASURES if values[key] is not None]
