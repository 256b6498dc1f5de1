"""Columns of numbers that may not be features, wherever in the table they stand."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.roles import DOUBTFUL_NAME, flag_value
from dhub.storage.inputs.tabular.kinds import Column


def check_suspects(request: Request, features: list[Column], kept: set[str], labelled: bool) -> list[str]:
    """Refuse a column that is likely an id or a label, and return a warning of those that merely stand out."""
    if len(features) < 2:
        return []
    stems = [re.sub(r"\d+", "0", column.name) for column in features]
    stem, family = Counter(stems).most_common(1)[0]
    whole = {
        at: values
        for at, column in enumerate(features)
        if (values := column.sample) is not None and len(values) and np.array_equal(values, np.round(values))
    }
    rising = {at for at, values in whole.items() if (np.diff(values) > 0).all()}
    doubts: dict[str, list[str]] = {}
    refusals = []
    for at, column in enumerate(features):
        if column.name in kept:
            continue
        odd = stems[at] != stem
        likely = slight = None
        if (values := whole.get(at)) is not None:
            steps, at_an_end = np.diff(values), at in (0, len(features) - 1)
            numbered = not odd and stem != "0" and family > 1  # such as V17, whose name vouches for it
            plenty, alone = len(values) >= 8, len(rising) <= 2 and len(rising) < len(features)
            # A constant column may be sorted labels, but among others like it, it is an unused feature.
            few = min(len(features) - 2, max(2, len(features) // 4) if steps.any() else 2 * at_an_end)
            beside_fractions = plenty and len(whole) <= few
            unique = len(values) >= 12 and len(np.unique(values)) == len(values)
            if DOUBTFUL_NAME.fullmatch(column.name) and not numbered:
                likely = "is named like a label or index"
            elif len(steps) >= 4 and (steps == 1).all() and (plenty or len(whole) == 1) and (alone or not at):
                likely = "counts up like an index"
            elif at in rising and len(values) >= 12 and alone:
                likely = "rises from row to row like an id"
            elif odd and family >= max(4, len(features) - 3) and not labelled:
                likely = "holds whole numbers and is named unlike the other columns"
            elif beside_fractions and not (labelled or numbered) and at_an_end:
                likely = "holds whole numbers beside columns of fractions"
            elif beside_fractions and steps.any() and (unique or not labelled):
                slight = "whole numbers beside columns of fractions"
            elif unique and np.ptp(values) > 10 * _spread_of_others(features, at):
                slight = "whole numbers that never repeat and outweigh the other columns"
            elif len(features) == 2 and _counts_again(values):
                slight = "which counts up over and over, as if each row held one value of a vector"
        elif at in (0, len(features) - 1) and _is_like_a_time(features, at):
            slight = "rising from row to row like a time, and far larger than the other columns"
        if likely:
            refusals.append((0 < at < len(features) - 1, at, likely))
        if odd and family >= max(8, 3 * (len(features) - family)):
            slight = f"named unlike the {family:,} columns from {features[stems.index(stem)].name} on"
        if slight:
            doubts.setdefault(slight, []).append(column.name)
    for _, at, reason in sorted(refusals)[:1]:  # labels and ids stand at an end more often than not
        name = flag_value(features[at].name)
        raise InputError(
            f"Column {name} of {request.name} {reason}, so it may not be a feature. "
            f"Pass {request.flag('labels')} {name}, {request.flag('ids')} {name}, --drop {name}, "
            f"or --keep {name} if it is one."
        )
    return [_warning(request.name, names, reason) for reason, names in doubts.items()]


def _counts_again(values: np.ndarray) -> bool:
    onward = np.diff(values) == 1
    return len(values) >= 12 and onward.mean() > 0.7 and bool((onward | (values[1:] == values[0])).all())


def _is_like_a_time(features: list[Column], at: int) -> bool:
    values = features[at].sample
    if values is None or len(values) < 12 or not (np.diff(values) > 0).all():
        return False
    return bool(values[-1] > 100 * _spread_of_others(features, at) > 0)


def _spread_of_others(features: list[Column], at: int) -> float:
    """Judged by a few of them, so that a wide table of such columns takes no longer than any other."""
    others = [column.sample for column in features[:at][-8:] + features[at + 1 :][:8] if column.sample is not None]
    return float(max(map(np.ptp, others)))


def _warning(table: str, names: list[str], reason: str) -> str:
    value, one = flag_value(",".join(names[:12])), len(names) == 1
    shown = "column " * names[0].isdecimal() + listed(names)
    return (
        f"{table}: {shown} ({reason}) {'counts as a feature' if one else 'count as features'}. "
        f"Pass --drop {value} to leave {'it' if one else 'them'} out, or --keep {value} to confirm."
    )
