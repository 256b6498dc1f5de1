"""What a format reader is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.joins import RowNames
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.source import Source


@dataclass(frozen=True)
class Request:
    url: str
    #: What messages call it.
    name: str
    options: ReadOptions
    memory: int
    #: For "labels" and "ids", what the user typed: a column of this input if it has one, else a file.
    wanted: Mapping[str, str] = field(default_factory=dict)
    #: For queries, the columns of their corpus's table, and whether each is a feature there.
    corpus_columns: Mapping[str, bool] = field(default_factory=dict)
    #: The array or column to take without a key, if there is one of this name.
    usual_key: str | None = None
    #: The arguments that gave the "labels", "ids" and "groups", where they have other names, such as "query_ids".
    arguments: Mapping[str, str] = field(default_factory=dict)
    #: Which of "labels" and "ids" a message may offer, since the command has a flag for them.
    offers: tuple[str, ...] = ("labels", "ids")
    #: Whether it holds neighbour lists, and no vectors.
    lists: bool = False
    #: For lists, whether their corpus has ids.
    has_ids: bool = False
    #: False if `drop` and `keep` may name the columns of another input.
    alone: bool = True
    #: The run's other inputs, which are no shards of this one.
    others: frozenset[str] = frozenset()
    #: Whether something may be joined to it, so that a column of distinct texts is worth keeping.
    is_joined: bool = False
    #: How the input that this one is joined to names its rows.
    partner: Sequence[RowNames] = ()

    def argument(self, what: str) -> str:
        return self.arguments.get(what, what)

    def flag(self, what: str) -> str:
        return "--" + self.argument(what).replace("_", "-")

    @property
    def block_bytes(self) -> int:
        """The size of a streamed block. Decoding holds several copies of it."""
        return min(max(self.memory // 32, 2**16), 2**24)

    def block_rows(self, row_bytes: int) -> int:
        return max(1, self.block_bytes // max(1, row_bytes))


@dataclass
class Contents:
    format: str
    #: Rows that are read in place, or blocks of rows that can be read once, in order.
    rows: Source | Iterator[Rows]
    key: str | None = None
    left_out: list[str] = field(default_factory=list)
    #: The names that `--labels` and `--ids` may take.
    columns: list[str] = field(default_factory=list)
    #: For "labels", "ids" and what is `CARRIED`, the parts read so far. They are whole once `rows` has been read.
    vectors: dict[str, list[np.ndarray]] = field(default_factory=dict)
    #: Which of the request's `wanted` named one of those columns.
    answered: frozenset[str] = frozenset()
    #: What the reader worked out that must hold for further shards, and for queries, too.
    settled: dict[str, Any] = field(default_factory=dict)
    #: A table's feature columns or AnnData's `var_names`, which shards must share.
    feature_names: list[str] | None = None
    #: Whether `--drop` and `--keep` apply to it.
    is_table: bool = False
    #: Sentences on what deserves a look. A reader may add to this list until `rows` has been read.
    warnings: list[str] = field(default_factory=list)
    #: The metric that the file says it is meant for, by dhub's name for it.
    metric: str | None = None

    def offer(self, request: Request, columns: list[str], read: Callable[[str], np.ndarray]) -> Contents:
        """Take labels and ids from the 1-D arrays that lie beside the matrix."""
        self.columns = columns
        self.answered = frozenset(what for what, name in request.wanted.items() if name in columns)
        self.vectors |= {what: [read(request.wanted[what])] for what in self.answered}
        return self


def choose_key(
    request: Request,
    shapes: Mapping[str, tuple[int, ...]],
    default: str | None = None,
    unread: Mapping[str, str] | None = None,
) -> str:
    """The array that `--key` names, the format's usual one, or the only matrix.

    `unread` gives the reason for each array that could hold vectors and cannot be read.
    """
    key, unread = request.options.key, unread or {}
    default = request.usual_key if request.usual_key in shapes else default
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and (shape[1] != 1 or name == default)]
    candidates = matrices or list(shapes)
    choices = listed([f"{name} ({' × '.join(map(str, shapes[name]))})" for name in candidates], most=40)
    # With no matrix in sight, a column of labels must not stand in for what could not be read.
    wanted = [key.strip("/")] if key is not None else [default] if default in unread or matrices else list(unread)
    for name in (name for name in unread if name in wanted):
        raise InputError(
            f"{request.name}: {name} cannot be read, as it holds {unread[name]}. Save it as a plain 2-D array"
            + (f", or choose another with --key: {choices}." if candidates else ".")
        )
    if not candidates:
        raise InputError(f"{request.name} holds no array of numbers.")
    if key is not None:
        if key.strip("/") not in shapes:
            raise InputError(f"{request.name} has no array of numbers named {key!r}. --key takes: {choices}.")
        return key.strip("/")
    if default is not None and default in matrices:
        return default
    if len(candidates) > 1:
        raise InputError(f"{request.name} holds {len(candidates)} arrays. Choose one with --key: {choices}.")
    return candidates[0]


def other_arrays(request: Request, names: Iterable[str], key: str) -> list[str]:
    """What is reported as left out: the other arrays, unless the user chose among them."""
    return [name for name in names if name != key and request.options.key is None]
