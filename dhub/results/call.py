"""A call of an analysis as a result keeps it, and as a user would type it again."""

from __future__ import annotations

import math
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from typing import Any

from dhub.storage.inputs import ReadOptions
from dhub.storage.inputs.options import PER_INPUT, REPEATED

READ_OPTIONS = tuple(each.name for each in fields(ReadOptions))


def flag_of(name: str) -> str:
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")


def variable(name: str) -> dict[str, str]:
    """Stands for a value that was in memory."""
    return {"$variable": name}


def is_variable(value: object) -> bool:
    return isinstance(value, dict) and "$variable" in value


@dataclass(frozen=True)
class Call:
    analysis: str
    #: Those of the arguments that a command takes without a flag.
    positional: list[str]
    #: JSON values and variables, by the function's names for them. Keywords that had their defaults are left out.
    arguments: dict[str, Any]

    def applied(self, analysis: str, kept: Collection[str], **added: object) -> Call:
        """A call of another analysis on the same X, which is read in the same way."""
        wanted = {"X", *READ_OPTIONS, *kept, *(f"{name}_{option}" for name in kept for option in PER_INPUT)}
        arguments = {name: value for name, value in self.arguments.items() if name in wanted}
        return Call(analysis, ["X"], arguments | {name: value for name, value in added.items() if value is not None})

    @property
    def is_command(self) -> bool:
        return all(map(_can_be_typed, self.arguments.values())) and not any(
            isinstance(self.arguments[name], list) for name in self.positional
        )

    def __str__(self) -> str:
        """A command, or the Python call where no command says the same."""
        keywords = {name: value for name, value in self.arguments.items() if name not in self.positional}
        if not self.is_command:
            values = [_literal(self.arguments[name]) for name in self.positional]
            values += [f"{name}={_literal(value)}" for name, value in keywords.items()]
            return f"dhub.{self.analysis}({', '.join(values)})"
        words = ["dhub", self.analysis.replace("_", "-")]
        for value in map(self.arguments.get, self.positional):
            paths = value if isinstance(value, dict) else [value]
            words += [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
        return shlex.join([*words, *(word for name, value in keywords.items() for word in _flags(name, value))])


def _can_be_typed(value: object) -> bool:
    """A command names several inputs by their paths, and needs two to take them as several."""
    return not isinstance(value, dict) or (len(value) > 1 and all(name == path for name, path in value.items()))


def _flags(name: str, value: object) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag_of(name if value else f"no_{name}")
    elif isinstance(value, list):
        for item in value if name.endswith(REPEATED) else [",".join(map(str, value))]:
            yield from (flag_of(name), item)
    elif value is not None:
        yield from (flag_of(name), str(value))


def _literal(value: Any) -> str:
    if is_variable(value):
        return value["$variable"]
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "float('inf')" if value == math.inf else repr(value)
