"""Which columns of a table are the matrix. The same rules serve every table format."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.ids import IdIndex, keys_of, repeated
from dhub.storage.inputs.joins import CARRIED, RowNames
from dhub.storage.inputs.roles import ID_NAME, INDEX_NAME, LABEL_NAME, flag_value, is_id_column
from dhub.storage.inputs.tabular.kinds import VECTOR_NAME, Column
from dhub.storage.inputs.tabular.suspects import ask, check_suspects, is_whole

#: With this many numbers, a row is taken for the data and not for a few facts about it.
_MANY = 8
_TOKENS = re.compile(r"(input|token|token_type)_ids|attention_mask")
_DISTANCES = re.compile("dist|score|similar", re.IGNORECASE)
_DECODE = (
    'numpy.frombuffer(base64.b64decode(cell), "float32") for base64, and numpy.frombuffer(cell, "float32") for bytes'
    " (--packed reads bytes that hold bits)"
)


@dataclass(frozen=True)
class ColumnChoice:
    #: The numeric columns, or the one column of vectors.
    features: list[Column]
    #: The columns of "labels" and "ids", and those that name the rows.
    taken: dict[str, Column]

    @property
    def is_vector(self) -> bool:
        return _is_vector(self.features[0])


def choose(request: Request, columns: list[Column]) -> ColumnChoice:
    names = [column.name for column in columns]
    find = ColumnFinder(request.name, names)
    taken = {what: at for what, name in request.wanted.items() if (at := find.maybe(name)) is not None}
    dropped, kept = (
        {at for name in given for at in find.all(name)} for given in (request.options.drop, request.options.keep)
    )
    for at in kept:
        if columns[at].sample is None and not request.lists:
            raise InputError(f"--keep {names[at]}: that column of {request.name} does not hold single numbers.")
    unused = [c for at, c in enumerate(columns) if at not in {*dropped, *kept, taken.get("ids")}]
    roles = {what: columns[at] for what, at in taken.items()} | naming_columns(request, unused)
    if features := _as_in_corpus(request, columns):
        return ColumnChoice(features, roles)
    naming = set(map(id, roles.values()))
    free = {at: c for at, c in enumerate(columns) if at not in dropped and (at in kept or at not in taken.values())}
    if (key := request.options.key) is not None and any(_is_vector(c) or c.kind == "unread" for c in free.values()):
        return ColumnChoice([_by_key(request, key, list(free.values()))], roles)

    coordinates = any(re.fullmatch(r"(.*[\W_])?[xz]", name, re.IGNORECASE) for name in names)
    plain = {at: c for at, c in free.items() if not _names_a_role(c.name, coordinates) and id(c) not in naming}
    kinds = [column.kind for column in plain.values()]
    # A few whole numbers saved as text may be codes, and many are a table that was saved without types.
    counted = ("number", "digits") if kinds.count("digits") > kinds.count("number") else ("number",)
    numbers = [c for at, c in free.items() if at in kept or (at in plain and c.kind in counted)]
    rivals = [c for c in free.values() if _is_vector(c) or (c.kind == "unread" and not ID_NAME.fullmatch(c.name))]
    if not request.lists and all(_is_no_embedding(column) for column in rivals if _is_vector(column)):
        _check_rivals(request, [column for column in rivals if not _is_vector(column)], None, len(numbers))
    vector = _choose_vector(request, [column for column in rivals if _is_vector(column)], len(numbers))
    if request.lists:
        numbers = numbers or [c for c in plain.values() if isinstance(c.example, str)]  # an id in each column
    else:
        _check_rivals(request, [column for column in rivals if column is not vector], vector, len(numbers))
    if vector:
        return ColumnChoice([vector], roles)
    if not numbers:
        raise InputError(
            f"{request.name} has 0 features: none of its columns ({listed(names)}) holds numbers and is not "
            "a label, id or index. See --keep, and for text files --separator."
        )
    labelled = "labels" in taken or any(LABEL_NAME.fullmatch(free[at].name) for at in {*free} - {*plain} - kept)
    if all(column.sample is not None for column in numbers):
        check_suspects(request, numbers, {names[at] for at in kept}, labelled)
    if not request.lists:
        used = set(map(id, numbers)) | naming
        _check_left_out(request, numbers, [c for c in free.values() if id(c) not in used], bool(kept or dropped))
    return ColumnChoice(numbers, roles)


def naming_columns(request: Request, columns: list[Column]) -> dict[str, Column]:
    """The columns that name the rows: `id`, an index, and one that the partner has too or whose values it has."""
    single = [c for c in columns if c.sample is not None or isinstance(c.example, str | bytes)]
    single = [c for c in single if c.source >= 0 and not _is_vector(c)]
    shared = {names.column for names in request.partner if not names.column.isdecimal()} - {""}
    found = {CARRIED + c.name: c for c in single if is_id_column(c.name) or c.name in shared}
    indexes = [c for c in single if c.is_index or INDEX_NAME.fullmatch(c.name)]
    found |= {CARRIED: indexes[0]} if len(indexes) == 1 else {}
    if any(map(is_id_column, (column.name for column in found.values()))):
        return found
    rest = [c for c in single if not any(c is each for each in found.values())]
    # Among many columns of numbers, the first is a feature or a neighbour unless its name says otherwise.
    first_may_be = sum(column.sample is not None for column in single) <= 2
    others = [
        c
        for c in rest
        if c.texts or (is_whole(c.sample) and (ID_NAME.fullmatch(c.name) or (first_may_be and not c.source)))
    ]
    if request.lists and not any(map(_is_vector, columns)):  # each column holds ids, and only a name tells whose
        others = [c for c in others if ID_NAME.fullmatch(c.name) and not re.search(r"\d", c.name)]
    for names in request.partner:
        if column := _holding(names, [c for c in others if names.is_id or c.texts or ID_NAME.fullmatch(c.name)]):
            return found | {CARRIED + (names.column or "id"): column}
    other = next((c for c in rest if ID_NAME.fullmatch(c.name)), None)
    if request.is_joined and not (request.partner or request.lists):
        other = other or next((c for c in rest if 1 < len(c.texts) == len(set(c.texts)) and c.cell_bytes < 256), None)
    return ({CARRIED + other.name: other} if other else {}) | found


def _holding(names: RowNames, columns: list[Column]) -> Column | None:
    """The column whose first values are different, and ids of the partner. Of numbers, most must be."""
    if not columns:
        return None
    index = IdIndex(keys_of(names.values))
    for column in columns:
        first = keys_of(np.array(column.texts, object) if column.sample is None else column.sample)
        if (index.rows_of(first) >= 0).mean() > (0 if column.texts else 0.5) and not len(repeated(first)):
            return column
    return None


def _check_left_out(request: Request, features: list[Column], rest: list[Column], has_chosen: bool) -> None:
    """What would be left out for its name or its type must not look like a feature."""
    named = not any(re.search(r"\d", column.name) for column in features[:8])
    counts = named and len(features) >= _MANY and all(is_whole(column.sample) for column in features)
    for column in rest:
        if column.kind == "digits" and not _names_a_role(column.name, False):
            ask(request, [column], "holds whole numbers as text, so it may be a code and no feature")
        if counts and column.kind == "number" and is_whole(values := column.sample) and values is not None:
            inside = features[0].source < column.source < features[-1].source
            if (inside and len(set(values)) < len(values)) or (np.mean(values == 0) > 0.5 and values.max() > 1):
                ask(request, [column], "is named like a label or an id, but stands among counts and may be a feature")
    others = [column.name for column in rest if not column.is_index]
    only_labels = all(LABEL_NAME.fullmatch(name) and name.lower() != "y" for name in others)
    if len(features) == 1 and np.size(np.asarray(features[0].sample)) > _MANY and not has_chosen and not only_labels:
        raise InputError(
            f"{request.name} has only one feature, {features[0].name}, beside {listed(others)}. If the vectors are in "
            "those, or spread over several rows, save each as a list of numbers in one row. "
            f"If not, pass --keep {flag_value(features[0].name)}."
        )


def _is_vector(column: Column) -> bool:
    return column.kind in ("vector", "spelled")


def _is_no_embedding(column: Column) -> bool:
    """Several labels for each row are a list too, and so are a tokenizer's outputs."""
    return bool(LABEL_NAME.fullmatch(column.name) or _TOKENS.fullmatch(column.name))


def _choices(vectors: list[Column]) -> str:
    return listed([f"{column.name} ({column.width:,} values)" for column in vectors]) or "none"


def _by_key(request: Request, key: str, free: list[Column]) -> Column:
    column = next((column for column in free if column.name == key), None)
    if column and column.kind == "unread":
        raise InputError(f"{_unread(request, column)} Save each cell as a list of numbers: {_DECODE}.")
    if column and column.kind == "other":  # the user knows better, and the reading will name a cell if not
        return replace(column, kind="spelled")
    if column is None or not _is_vector(column):
        vectors = _choices([column for column in free if _is_vector(column)])
        raise InputError(f"{request.name} has no column of vectors named {key!r}. --key takes: {vectors}.")
    return column


def _choose_vector(request: Request, vectors: list[Column], numbers: int) -> Column | None:
    """The column of vectors, unless the numeric columns are the matrix."""
    if request.has_ids and (named := [each for each in vectors if each.name == f"{request.usual_key}_id"]):
        return named[0]  # dhub's export holds both, and only the ids survive a new order of the corpus
    if usual := [each for each in vectors if request.corpus_columns.get(each.name) or each.name == request.usual_key]:
        return usual[0]
    if request.lists:  # beside their distances
        vectors = [column for column in vectors if not _DISTANCES.search(column.name)] or vectors
    others = list(filter(_is_no_embedding, vectors))
    if others and len(others) == len(vectors) and not request.lists:
        name, every = flag_value(others[0].name), flag_value(",".join(column.name for column in others))
        raise InputError(
            f"Column {name} of {request.name} is named like tokens or labels, and no other holds vectors. "
            f"Pass --key {name} if it does" + (f", or --drop {every} to audit the numeric columns." if numbers else ".")
        )
    vectors = [c for c in vectors if not _is_no_embedding(c)] or vectors
    # Text such as "(48.1, 11.5)" is no rival to a wider matrix, as it is to a narrower one.
    widest = max([numbers, *(column.width for column in vectors if column.kind == "vector")])
    vectors = [column for column in vectors if column.kind == "vector" or column.width >= widest]
    if len(vectors) > 1:
        raise InputError(
            f"{request.name} has {len(vectors)} columns of vectors. Choose one with --key: {_choices(vectors)}."
        )
    short = vectors and vectors[0].width < _MANY and not (VECTOR_NAME.fullmatch(vectors[0].name) or request.lists)
    if vectors and ((numbers > vectors[0].width and numbers >= _MANY) or (short and numbers > 1)):
        name = flag_value(vectors[0].name)
        raise InputError(
            f"{request.name} has {numbers:,} columns of numbers, and also lists of {vectors[0].width:,} in {name}. "
            f"Pass --drop {name} to audit the columns, or --key {name} to audit the lists."
        )
    return vectors[0] if vectors else None


def _unread(request: Request, column: Column) -> str:
    return (
        f"Column {flag_value(column.name)} of {request.name} holds {column.holds}, which dhub cannot read as vectors."
    )


def _check_rivals(request: Request, rivals: list[Column], vector: Column | None, numbers: int) -> None:
    """Nothing that could hold the vectors is left out in silence."""
    for column in sorted(rivals, key=lambda column: -column.width):
        name, width = flag_value(column.name), vector.width if vector else numbers
        if vector is None and numbers > 2 and column.holds_a_feature:
            raise InputError(
                f"Column {name} of {request.name} has a number joined to other text, as in {column.example!r}. If that "
                "is a feature, give the rows one separator throughout, or name the --separator. "
                f"If not, pass --drop {name}."
            )
        better_named = vector and VECTOR_NAME.fullmatch(column.name) and not VECTOR_NAME.fullmatch(vector.name)
        if column.kind == "unread" and (column.width >= width or better_named):
            rest = (
                f"column {vector.name}" if vector else f"the {numbers:,} numeric column{('s' if numbers != 1 else '')}"
            )
            raise InputError(
                f"{_unread(request, column)} If they are in it, save each cell as one flat list of numbers"
                + (f": {_DECODE}." if column.is_encoded else ".")
                + (f" If not, pass --drop {name} to audit {rest}." if width else "")
            )


class ColumnFinder:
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

    def all(self, name: str) -> list[int]:
        """Nothing for a name that the table lacks, which may be meant for another input."""
        if found := self._matches(name) or [at for at, n in enumerate(self._names) if n.startswith(f"{name}.")]:
            return found
        return [at for part in name.split(",") for at in self.all(part.strip())] if "," in name else []


def _as_in_corpus(request: Request, columns: list[Column]) -> list[Column] | None:
    """Queries that have all their corpus's features take just those, unless their numbering goes on beyond them."""
    roles = request.corpus_columns
    features = [column for column in columns if roles.get(column.name) and column.sample is not None]
    stems = {re.sub(r"\d+", "0", column.name) for column in features}
    wider = any(re.sub(r"\d+", "0", column.name) in stems for column in columns if column.name not in roles)
    # A lone feature may be a column of vectors, beside which the queries' key can name another.
    return features if len(features) == sum(roles.values()) > 1 and not wider else None


def _names_a_role(name: str, coordinates: bool) -> bool:
    if name.lower() == "y":
        return not coordinates
    return any(pattern.fullmatch(name) for pattern in (LABEL_NAME, ID_NAME, INDEX_NAME))
