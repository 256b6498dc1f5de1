"""Columns of numbers that may not be features. Each stops the run until the user keeps or drops it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.roles import DOUBTFUL_NAME, flag_value
from dhub.storage.inputs.tabular.kinds import Column

#: Fewer rows than this show no pattern, and more values than this are no classes.
_ENOUGH_ROWS, _MOST_CLASSES = 12, 12
#: How many times wider than all the others a column without a name may spread.
_DWARFS = 20


def ask(request: Request, columns: list[Column], doubt: str) -> NoReturn:
    names = [column.name for column in columns]
    value = flag_value(",".join(names))
    roles = "".join(f"{request.flag(what)} {value}, " for what in request.offers if len(names) == 1)
    raise InputError(
        f"Column {listed(list(map(flag_value, names)))} of {request.name} {doubt}. "
        f"Pass {roles}--drop {value}, or --keep {value} if it is one."
    )


def check_suspects(request: Request, features: list[Column], kept: set[str], labelled: bool) -> None:
    found = [(at, why) for at, why in _suspects(features, labelled, request.lists) if features[at].name not in kept]
    # Labels and ids stand at an end more often than not.
    for first, why in sorted(found, key=lambda each: 0 < each[0] < len(features) - 1)[:1]:
        asked = [at for at, reason in found if reason == why] if why.startswith("is named unlike") else [first]
        ask(request, [features[at] for at in asked], f"{why}, so it may not be a feature")


def _suspects(features: list[Column], labelled: bool, lists: bool) -> Iterator[tuple[int, str]]:
    """A name of its own vouches for a column, as in a table of measurements. Numbered columns should be alike."""
    if len(features) < 2:
        return
    samples = [np.asarray(column.sample) for column in features]
    stems = [re.sub(r"\d+", "0", column.name) for column in features]
    stem, family = Counter(stems).most_common(1)[0]
    whole = {at for at, values in enumerate(samples) if is_whole(values)}
    rising = {at for at, values in enumerate(samples) if len(values) > 4 and (np.diff(values) > 0).all()}
    spreads = np.nan_to_num([np.ptp(values) for values in samples])
    low, second = np.sort(spreads)[[len(spreads) // 4, -2]]
    alike = len(features) > 4 and second < 10 * low
    for at, (column, values) in enumerate(zip(features, samples, strict=True)):
        at_an_end, plenty = at in (0, len(features) - 1), len(values) >= _ENOUGH_ROWS
        nameless, numbered = column.name.isdecimal(), stems[at] == stem != "0" and family > 1
        alone = at in rising and len(rising & whole) <= 2 and len(rising) < len(features)
        counts_up = at in rising and (np.diff(values) == 1).all() and (len(values) >= 8 or whole == {at})
        # A constant column may be sorted labels, but among others like it, it is an unused feature.
        few = min(len(features) - 2, max(2, len(features) // 4) if spreads[at] else 2 * at_an_end)
        beside_fractions = at in whole and len(values) >= 8 and len(whole) <= few and not numbered
        like_classes = at_an_end and not labelled and (nameless or len(np.unique(values)) <= _MOST_CLASSES)
        if at in whole and counts_up and (alone or not at):
            yield at, "counts up like an index"
        elif lists:
            continue
        elif at in whole and DOUBTFUL_NAME.fullmatch(column.name) and not numbered:
            yield at, "is named like a label or index"
        elif plenty and alone and (at in whole or (at_an_end and values[-1] > 100 * second > 0)):
            yield at, "rises from row to row like an id or a time"
        elif stems[at] != stem and family >= (4 if at in whole else 8) and family >= 3 * (len(features) - family):
            yield at, f"is named unlike the {family:,} columns from {features[stems.index(stem)].name} on"
        elif beside_fractions and (like_classes or (nameless and alike)):
            yield at, "holds whole numbers beside columns of fractions"
        elif plenty and nameless and alike and spreads[at] > _DWARFS * second:
            yield at, "spreads far wider than the others, which are alike"
        elif nameless and like_classes and len(whole) == len(features) > 4 and _are_classes(at, samples):
            yield at, "holds a few whole numbers that are spread as in no other column"
        elif len(features) <= 3 and plenty and at in whole and _counts_again(values):
            yield at, "counts up over and over, as if each row held one value of a vector"


def is_whole(values: np.ndarray | None) -> bool:
    return values is not None and np.array_equal(values, np.round(values))


def _are_classes(at: int, samples: list[np.ndarray]) -> bool:
    """Whether a column has few values, and a third of them would have to change to match any other column's."""
    classes, counts = np.unique(samples[at], return_counts=True)
    if counts.sum() < max(50, 4 * len(classes)) or not classes.any():
        return False
    others = (values for other, values in enumerate(samples) if other != at)
    shared = (np.minimum((values[:, None] == classes).sum(axis=0), counts).sum() for values in others)
    return all(count < 2 / 3 * counts.sum() for count in shared)


def _counts_again(values: np.ndarray) -> bool:
    onward = np.diff(values) == 1
    return bool(onward.mean() > 0.7 and (onward | (values[1:] == values[0])).all())
