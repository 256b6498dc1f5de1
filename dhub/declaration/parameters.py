"""The annotations that say what an analysis's arguments are. Plain `int`, `float`, `str` and `bool` serve too."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from dhub.checks import MAX_ROWS, one_of, one_or_many, positive_number, whole_number
from dhub.kernels.lists import TIE_RULES


@dataclass(frozen=True)
class Usage:
    #: What a command's help calls the value. A `bool` that has one is a switch that may also be given names.
    metavar: str | None = None
    #: (name, value) -> the value in its plain form, or an InputError.
    check: Callable[[str, Any], object] | None = None
    #: Whether it is data, which a call records by its path, and not a setting.
    is_data: bool = False
    #: For a matrix, which the analysis gets as an `Input`: whose columns it has, which decides its read options.
    columns: Literal["own", "X's"] | None = None
    #: The keyword that chooses its array, if not NAME_key.
    key: str | None = None
    #: Whether a command takes any number of paths for it.
    several: bool = False
    #: Whether it only saves time. It is then neither recorded nor used in a dry run.
    is_hint: bool = False


def _listed(name: str, values: object) -> list[object]:
    return one_or_many(values)


#: An array, a table, a path or a URL.
Matrix = Annotated[object, Usage("PATH", is_data=True, columns="own")]
MatrixLikeX = Annotated[object, Usage("PATH", is_data=True, columns="X's")]
#: One matrix, or a dict or list of them.
Embeddings = Annotated[object, Usage("PATH", is_data=True, columns="own", key="embedding_key", several=True)]
#: An array, a column's name or a path, with a value for each row.
PerRow = Annotated[object, Usage("FILE|COLUMN", is_data=True)]
#: A result, or the path that it was kept at.
KeptResult = Annotated[object, Usage("RESULT", is_data=True)]
EarlierResult = Annotated[object, Usage("RESULT", is_data=True, is_hint=True)]
#: A reduction's name, a fitted remedy, or the path of one.
ReductionName = Annotated[object, Usage("NAME|STORE", is_data=True)]

Count = Annotated[int, Usage("N", whole_number)]
RowCount = Annotated[int, Usage("N", partial(whole_number, most=MAX_ROWS))]
SampleSize = Annotated[int, Usage("M", partial(whole_number, least=2, most=MAX_ROWS))]
Seed = Annotated[int, Usage("N", partial(whole_number, least=0, most=2**63 - 1))]
Positive = Annotated[float, Usage("NUMBER", positive_number)]
Share = Annotated[float, Usage("SHARE", partial(positive_number, below=1))]
TieRule = Annotated[str, Usage("RULE", partial(one_of, allowed=TIE_RULES))]
MetricName = Annotated[str, Usage("NAME")]
Numbers = Annotated[Iterable[float], Usage("NUMBER,...", _listed)]
Names = Annotated[Iterable[str], Usage("NAME,...", _listed)]


@dataclass(frozen=True)
class Parameter:
    name: str
    #: The annotation without None and without its usage.
    type: Any
    usage: Usage
    #: `inspect.Parameter.empty` if there is none.
    default: object
    meaning: str

    @classmethod
    def of(cls, name: str, annotation: Any, default: object, meaning: str) -> Parameter:
        if get_origin(annotation) in (Union, types.UnionType):
            annotation = get_args(annotation)[0]
        base, usage = get_args(annotation) if get_origin(annotation) is Annotated else (annotation, Usage())
        return cls(name, base, usage, default, meaning)

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def checked(self, value: object) -> object:
        if value is None and self.default is None:
            return None
        if self.usage.check:
            return self.usage.check(self.name, value)
        return bool(value) if self.type is bool else value
