"""Which columns of a table are the matrix. The same rules serve every table format."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from dhub.errors import InputError
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.roles import ID_NAME, INDEX_NAME, LABEL_NAME, flag_value
from dhub.storage.inputs.tabular.kinds import VECTOR_NAME, Column
from dhub.storage.inputs.tabular.suspects import check_suspects

#: With this many numbers, a row is taken for the data and not for a few facts about it.
_MANY = 8
_TOKENS = re.compile(r"(input|token|token_type)_ids|attention_mask")
_DECODE = (
    'numpy.frombuffer(base64.b64decode(cell), "float32") for base64, and numpy.frombuffer(cell, "float32") for bytes'
    " (--packed reads bytes that hold bits)"
)


@dataclass(frozen=True)
class ColumnChoice:
    #: The numeric columns, or the one column of vectors.
    features: list[Column]
    #: The columns of "labels" and "ids".
    taken: dict[str, Column]
    warnings: list[str]

    @property
    def is_vector(self) -> bool:
        return self.features[0].kind in ("vector", "spelled")


def choose(request: Request, columns: list[Column]) -> ColumnChoice:
    names = [column.name for column in columns]
    find = _Finder(request.name, names)
    taken = {what: at for what, name in request.wanted.items() if (at := find.maybe(name)) is not None}
    dropped, kept = _dropped_and_kept(request, names, find)
    free = {at: c for at, c in enumerate(columns) if at not in dropped and (at in kept or at not in taken.values())}
    for at in kept:
        if columns[at].sample is None:
            raise InputError(f"--keep {names[at]}: that column of {request.name} does not hold single numbers.")
    roles = {what: columns[at] for what, at in taken.items()}
    if (key := request.options.key) is not None and any(_is_vector(c) or c.kind == "unread" for c in free.values()):
        return ColumnChoice([_by_key(request, key, list(free.values()))], roles, [])

    coordinates = bool({"x", "z"} & {name.lower() for name in names})
    unnamed = {at: c for at, c in free.items() if not _names_a_role(c.name, coordinates)}
    kinds = [column.kind for column in unnamed.values()]
    # A few whole numbers saved as text are codes, and many are a table that was saved without types.
    counted = ("number", "digits") if kinds.count("digits") > kinds.count("number") else ("number",)
    numbers = [c for at, c in free.items() if at in kept or (at in unnamed and c.kind in counted)]
    rivals = [c for c in free.values() if _is_vector(c) or (c.kind == "unread" and not ID_NAME.fullmatch(c.name))]
    vectors = [column for column in rivals if _is_vector(column)]
    # Several labels for each row are a list too, and so are a tokenizer's outputs.
    vectors = [c for c in vectors if not (LABEL_NAME.fullmatch(c.name) or _TOKENS.fullmatch(c.name))] or vectors
    vector = _choose_vector(request, vectors, len(numbers))
    warnings = _check_rivals(request, [column for column in rivals if column is not vector], vector, len(numbers))
    if vector:
        return ColumnChoice([vector], roles, warnings)
    if not numbers:
        raise InputError(
            f"{request.name} has 0 features: none of its columns ({listed(names)}) holds numbers and is not "
            "a label, id or index. See --keep, and for text files --separator."
        )
    long = [c.name for c in unnamed.values() if c.kind == "other" and _is_bulky(c)]
    if len(numbers) == 1 and long and not kept:  # the last net for a spelling that nothing above has caught
        warnings.append(
            f"{request.name} has only one feature, {numbers[0].name}. If the vectors are in {listed(long)}, "
            f"save them as lists of numbers. --keep {flag_value(numbers[0].name)} confirms the one feature."
        )
    labelled = "labels" in taken or any(LABEL_NAME.fullmatch(free[at].name) for at in {*free} - {*unnamed} - kept)
    warnings += check_suspects(request, numbers, {names[at] for at in kept}, labelled)
    return ColumnChoice(numbers, roles, warnings)


def _is_vector(column: Column) -> bool:
    return column.kind in ("vector", "spelled")


def _is_bulky(column: Column) -> bool:
    return column.cell_bytes > 4 * _MANY or isinstance(column.example, bytes)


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
    if usual := [each for each in vectors if request.corpus_columns.get(each.name) or each.name == request.usual_key]:
        return usual[0]
    # Text such as "(48.1, 11.5)" is no rival to a wider matrix, as it is to a narrower one.
    widest = max([numbers, *(column.width for column in vectors if column.kind == "vector")])
    vectors = [column for column in vectors if column.kind == "vector" or column.width >= widest]
    if len(vectors) > 1:
        raise InputError(
            f"{request.name} has {len(vectors)} columns of vectors. Choose one with --key: {_choices(vectors)}."
        )
    if vectors and numbers > vectors[0].width and numbers >= _MANY:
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


def _check_rivals(request: Request, rivals: list[Column], vector: Column | None, numbers: int) -> list[str]:
    """Nothing that could hold the vectors is left out in silence."""
    warnings = []
    for column in sorted(rivals, key=lambda column: -column.width):
        name, width = flag_value(column.name), vector.width if vector else numbers
        if vector is None and numbers > 2 and column.holds_a_feature:
            raise InputError(
                f"Column {name} of {request.name} has a number joined to other text, as in {column.example!r}. If that "
                "is a feature, give the rows one separator throughout, or name the --separator. "
                f"If not, pass --drop {name}."
            )
        better_named = vector and VECTOR_NAME.fullmatch(column.name) and not VECTOR_NAME.fullmatch(vector.name)
        if column.kind == "unread" and column.width >= width and (vector is None or width < 2 * _MANY or better_named):
            rest = (
                f"column {vector.name}" if vector else f"the {numbers:,} numeric column{('s' if numbers != 1 else '')}"
            )
            raise InputError(
                f"{_unread(request, column)} If they are in it, save each cell as one flat list of numbers"
                + (f": {_DECODE}." if column.is_encoded else ".")
                + (f" If not, pass --drop {name} to audit {rest}." if width else "")
            )
        if vector is None or column.width >= _MANY:
            found = column.holds or f"vectors of {column.width:,} (--key {name} reads them)"
            warnings.append(
                f"{request.name}: column {name} is left out, though it holds {found}. --drop {name} confirms that."
            )
    return warnings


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

    def all(self, name: str, flag: str, optional: bool = False) -> list[int]:
        if found := self._matches(name) or [at for at, n in enumerate(self._names) if n.startswith(f"{name}.")]:
            return found
        if "," in name:
            return [at for part in name.split(",") for at in self.all(part.strip(), flag, optional)]
        if optional:
            return []
        raise InputError(f"{flag} {name}: {self._table} has no such column. It has: {listed(self._names, 30)}.")


def _dropped_and_kept(request: Request, names: list[str], find: _Finder) -> tuple[set[int], set[int]]:
    """Queries that have all their corpus's features follow its choices, and may lack what it left out."""
    roles = request.corpus_columns
    features = {name for name, is_feature in roles.items() if is_feature}
    # A lone feature may be a column of vectors, beside which the queries' --key can name another.
    if len(features) > 1 and features <= set(names):
        known = {at: roles[name] for at, name in enumerate(names) if name in roles}
        return {at for at in known if not known[at]}, {at for at in known if known[at]}
    dropped = {at for name in request.options.drop for at in find.all(name, "--drop", len(features) == 1)}
    return dropped, {at for name in request.options.keep for at in find.all(name, "--keep")}


def _names_a_role(name: str, coordinates: bool) -> bool:
    if name.lower() == "y":
        return not coordinates
    return any(pattern.fullmatch(name) for pattern in (LABEL_NAME, ID_NAME, INDEX_NAME))
