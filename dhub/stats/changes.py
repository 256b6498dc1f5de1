"""How likely chance alone is to change a k-occurrence this much, or to set a row this far apart from the rest."""

import numpy as np

#: A tail is fitted to this many of the largest counts, and to no more than a tenth of them.
_TAIL = 30


def chance_of_rise(before: np.ndarray, after: np.ndarray, growth: float, rows: int) -> np.ndarray:
    """For rows that were there before. `growth` is the factor by which the mean count has changed.

    The two counts are taken as independent Poisson draws, as if every query were new, so that shared queries only
    make the test more cautious. Bonferroni's bound covers the `rows` that could have risen.
    """
    from scipy.special import betainc

    return np.minimum(1, rows * betainc(after, before + 1, growth / (1 + growth)))


def chance_of_newcomer(known: np.ndarray, added: np.ndarray) -> np.ndarray:
    """For each added row, that any of so many ordinary ones would be listed as often. `known` are the others' counts.

    An ordinary row's rank among the known ones is uniform. Ranks tell nothing beyond the largest count, so the
    tail is a power law, with the uncertainty of its exponent included. Real tails are lighter, which is cautious.
    """
    ordered, n = np.sort(known), len(known)
    single = (n + 1 - np.searchsorted(ordered, added)) / (n + 1)
    if tail := min(_TAIL, n // 10):
        start = ordered[-tail - 1] + 1.0
        # Counts are whole, so each lies half a step further on average. That also serves a tail of equal counts.
        excess = np.log((ordered[-tail:] + 1.5) / start).sum()
        beyond = added >= start
        single[beyond] = (tail + 1) / (n + 1) * (1 + np.log((added[beyond] + 1) / start) / excess) ** -tail
    with np.errstate(divide="ignore"):
        return -np.expm1(len(added) * np.log1p(-single))


def gap_under_top(values: np.ndarray, floor: float, significance: float) -> tuple[float, float]:
    """The least of the values from `floor` on that a gap sets apart from all lower ones, and the chance of that gap.

    In an exponential tail, the gap under the j-th largest value, times j, has the same distribution for every j.
    So each is held against those that follow it. Without such a gap, the least value is infinite.
    """
    top = np.unique(values)[::-1]
    gaps = -np.diff(top) * np.arange(1, len(top))
    for at in reversed(range(min(int((top >= floor).sum()), len(gaps) // 2))):
        usual = gaps[at + 1 : at + 1 + _TAIL]
        # These weights of Bonferroni's bound sum to 1.
        chance = (1 + gaps[at] / usual.sum()) ** -len(usual) * (at + 1) * (at + 2)
        if chance <= significance:
            return float(top[at]), float(chance)
    return np.inf, 1.0
