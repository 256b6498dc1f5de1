"""Which columns of a table are features. The same rules serve CSV, Parquet and data frames."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.checks import check_features, listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.source import Rows, Source

Kind: TypeAlias = Literal["number", "vector", "index", "other"]

#: How many rows the checks on values look at.
SAMPLE_ROWS = 200
LABEL_NAME = re.compile(r"labels?|class(es)?|targets?|category|cluster|y", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:u?u?ids?|idx|index|row(_?(id|num|number))?|.*[\s_.-]id|id[\s_.-]\D.*)|.*[a-z](Id|ID)")
INDEX_NAME = re.compile(r"|#|Unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0")
_DOUBTFUL_NAME = re.compile(r"(.*[\W_])?(label|class|target|index|idx|cluster|group|fold|split)([\W_]\D*)?", re.I)


@dataclass(frozen=True)
class Selection:
    names: list[str]
    #: Positions of the numeric columns, or of the one column of vectors.
    features: list[int]
    is_vector: bool
    #: The positions of "labels" and "ids".
    taken: dict[str, int]

    def contents(self, format: str, rows: Source | Iterator[Rows], parts: dict[str, list[np.ndarray]]) -> Contents:
        used = set(self.features)
        return Contents(
            format,
            rows,
            key=self.names[self.features[0]] if self.is_vector else None,
            left_out=[name or "(unnamed index)" for at, name in enumerate(self.names) if at not in used],
            columns=[name or str(at) for at, name in enumerate(self.names)],
            vectors=parts,
            answered=frozenset(self.taken),
            feature_names=[self.names[at] for at in self.features],
        )


def select(request: Request, names: list[str], kinds: Sequence[Kind], sample: Callable[[int], np.ndarray]) -> Selection:
    """Choose the features. `sample` gives the first values of a numeric column."""
    check_features(request.name, len(names) - 2, sparse=False)
    find = _Finder(request.name, names)
    taken = {what: at for what, name in request.wanted.items() if (at := find.maybe(name)) is not None}
    dropped, kept = _dropped_and_kept(request, names, find)
    free = [at for at in range(len(names)) if at not in dropped and (at in kept or at not in taken.values())]
    for at in kept:
        if kinds[at] == "other":
            raise InputError(f"--keep {names[at]}: that column of {request.name} does not hold numbers.")

    vectors = [at for at in free if kinds[at] == "vector"]
    choices = listed([names[at] for at in vectors])
    if vectors and request.options.key is not None:
        vectors = [at for at in vectors if names[at] == request.options.key]
        if not vectors:
            raise InputError(f"{request.name} has no list column {request.options.key!r}. --key takes: {choices}.")
    if len(vectors) > 1:
        raise InputError(f"{request.name} has {len(vectors)} list columns. Choose one with --key: {choices}.")
    if vectors:
        return Selection(names, vectors, True, taken)

    coordinates = bool({"x", "z"} & {name.lower() for name in names})
    features = [
        at for at in free if at in kept or (kinds[at] == "number" and not _names_a_role(names[at], coordinates))
    ]
    if not features:
        raise InputError(
            f"{request.name} has 0 features: none of its columns ({listed(names)}) holds numbers and is not "
            "a label, id or index. See --keep, and for text files --separator."
        )
    labelled = "labels" in taken or any(LABEL_NAME.fullmatch(names[at]) for at in {*free} - {*features})
    _refuse_suspects(request, names, features, kept, sample, labelled)
    return Selection(names, features, False, taken)


class _Finder:
    """Columns by name, or else by position from 0."""

    def __init__(self, table: str, names: list[str]) -> None:
        self._table, self._names = table, names

    def _matches(self, name: str) -> list[int]:
        found = [at for at, known in enumerate(self._names) if known == name]
        found = found or [at for at, known in enumerate(self._names) if known.casefold() == name.casefold()]
        if not found and name.isdecimal() and int(name) < len(self._names):
            return [int(name)]
        return found

    def maybe(self, name: str) -> int | None:
        found = self._matches(name)
        if len(found) > 1:
            raise InputError(f"{self._table} has {len(found)} columns named {name!r}; give a position: {found}.")
        return found[0] if found else None

    def all(self, name: str, flag: str) -> list[int]:
        if found := self._matches(name):
            return found
        if "," in name:
            return [at for part in name.split(",") for at in self.all(part.strip(), flag)]
        raise InputError(f"{flag} {name}: {self._table} has no such column. It has: {listed(self._names, 30)}.")


def _dropped_and_kept(request: Request, names: list[str], find: _Finder) -> tuple[set[int], set[int]]:
    """Queries that have all their corpus's features follow its choices, and may lack what it left out."""
    roles = request.corpus_columns
    features = {name for name, is_feature in roles.items() if is_feature}
    # A lone feature may be a list column, beside which the queries' --key can name another.
    if len(features) > 1 and features <= set(names):
        known = {at: roles[name] for at, name in enumerate(names) if name in roles}
        return {at for at in known if not known[at]}, {at for at in known if known[at]}
    dropped = {at for name in request.options.drop for at in find.all(name, "--drop")}
    return dropped, {at for name in request.options.keep for at in find.all(name, "--keep")}


def _names_a_role(name: str, coordinates: bool) -> bool:
    if name.lower() == "y":
        return not coordinates
    return any(pattern.fullmatch(name) for pattern in (LABEL_NAME, ID_NAME, INDEX_NAME))


def _refuse_suspects(
    request: Request,
    names: list[str],
    features: list[int],
    kept: set[int],
    sample: Callable[[int], np.ndarray],
    labelled: bool,
) -> None:
    """Stop at a column of whole numbers that may or may not be a feature."""
    if len(features) < 2:
        return
    values = {at: np.asarray(sample(at), np.float64) for at in features}
    whole = [at for at in features if np.array_equal(values[at], np.round(values[at]))]
    stems = {at: re.sub(r"\d+", "0", names[at]) for at in features}
    stem, family = Counter(stems.values()).most_common(1)[0]
    for at in whole:
        if at in kept or not len(values[at]) or (stems[at] == stem != "0" and family > 1):
            continue
        plenty = len(values[at]) >= 8
        steps = np.diff(values[at])
        # A constant column may be sorted labels, but among several like it, it is an unused feature.
        few = min(len(features) - 2, max(2, len(features) // 4 if steps.any() else 0))
        if _DOUBTFUL_NAME.fullmatch(names[at]):
            reason = "is named like a label or index"
        elif at == features[0] and len(steps) >= 4 and (steps == 1).all() and (plenty or len(whole) == 1):
            reason = "counts up like an index"
        elif labelled:
            continue
        elif stems[at] != stem and family >= max(4, len(features) - 3):
            reason = "holds whole numbers and is named unlike the other columns"
        elif plenty and at in (features[0], features[-1]) and len(whole) <= few:
            reason = "holds whole numbers beside columns of fractions"
        else:
            continue
        name = names[at] if re.fullmatch(r"[\w.-]+", names[at]) else repr(names[at])
        raise InputError(
            f"Column {name} of {request.name} {reason}, so it may not be a feature. "
            f"Pass --labels {name}, --ids {name}, --drop {name}, or --keep {name} if it is one."
        )
