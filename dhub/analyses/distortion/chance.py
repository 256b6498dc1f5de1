"""Whether an embedding keeps more than one with shuffled rows would, and the ranking of several."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dhub.analyses.distortion.request import BY_RANK, DETAILS, OF_EACH_ROW, Measures

_SIGNIFICANCE = 0.001
#: Shuffles move σ by about 1 / √n of itself, and trustworthiness by less than 0.3 / √n. So many of those are no luck.
_DEVIATIONS = 4
#: So small a share of its value by chance shows an embedding of very few points to be right.
_NEARLY_NONE = 1e-3


def overlap_p_value(overlap: float, n: int, k: int, variances: Sequence[float], lists: int) -> float:
    """That shuffled rows share as many neighbours in so many `lists`, whose k-occurrences have these `variances`.

    Mutual neighbours are shared twice, and two hubs that meet by chance share many, so the tail is a gamma's.
    """
    from scipy.special import gammaincc

    mean = lists * k * k / (n - 1)
    scale = 2 + math.prod(variances) * n / lists**2 / mean
    return float(gammaincc(mean / scale, overlap * lists * k / scale))


def _sigma_over_chance(found: Mapping[str, Any]) -> float:
    sigma, chance = found.get("sigma"), found["chance"].get("sigma")
    return math.inf if sigma is None else sigma / chance if chance else 1.0


def beats_chance(found: Mapping[str, Any]) -> bool | None:
    """By the most telling measure in an embedding's summary. None if it has none that can tell."""
    luck = _DEVIATIONS / math.sqrt(found.get("sample", found["n"]))
    if _sigma_over_chance(found) < _NEARLY_NONE:
        return True
    if "overlap_p_value" in found:
        shares_more = found["overlap_p_value"] <= _SIGNIFICANCE
        # A fair map of millions of rows may keep no neighbour of a sample. The other measures then tell.
        if shares_more or "sample" not in found:
            return shares_more
    if ranks := [name for name in BY_RANK if name in found]:
        highest = found.get("untied_trustworthiness", max(found[name] for name in ranks))
        return bool(highest - found["chance"][ranks[0]] > 0.3 * luck)
    if "sigma" in found:
        return bool(_sigma_over_chance(found) < 1 / (1 + luck))
    return False if "overlap_p_value" in found else None


def ranking(request: Measures, names: Sequence[str], summaries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Best first: by overlap, else by σ over its chance value, else by the first measure that is a number."""
    numbers = [name for name in ("sigma", *request.measures) if request.asks(name) and name not in DETAILS]
    by = "overlap" if request.gives_overlap else next(iter(numbers), None)

    def loss(at: int) -> tuple[bool, float, float]:
        found = summaries[at]
        value, sigma = found.get(str(by)), _sigma_over_chance(found)
        if value is None or by == "sigma":
            value = sigma if by == "sigma" else math.inf
        elif by in OF_EACH_ROW:
            value = -value
        return found["beats_chance"] is False, max(value) if isinstance(value, list) else value, sigma

    order = sorted(range(len(names)), key=loss)
    return {"ranked_by": by, "over_chance": by == "sigma", "names": names, "ranking": [names[at] for at in order]}
