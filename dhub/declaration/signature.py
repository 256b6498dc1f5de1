"""A declared function's parameters: how a call's arguments are checked, read and recorded."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, get_type_hints

from dhub.declaration.descriptions import RUN_OPTIONS, descriptions_in, of_key
from dhub.declaration.parameters import Parameter
from dhub.engine.job import Input
from dhub.engine.options import RunOptions
from dhub.errors import InputError
from dhub.results.call import READ_OPTIONS, flag_of, variable
from dhub.storage.inputs import ReadOptions
from dhub.storage.inputs.options import PER_INPUT, REPEATED, SHARED
from dhub.storage.locations import redact
from dhub.storage.results import stored_of


@dataclass(frozen=True)
class BoundCall:
    #: What the declared function gets: checked settings, and each matrix as an `Input`.
    arguments: dict[str, Any]
    options: RunOptions
    #: The arguments as a `Call` keeps them.
    recorded: dict[str, Any]


class Signature:
    """Beside its own parameters, a function takes the read options, a key for each further matrix, and `RunOptions`."""

    def __init__(self, function: Callable[..., object]) -> None:
        hints, declared = get_type_hints(function, include_extras=True), inspect.signature(function).parameters
        own = [each for each in declared.values() if each.kind != each.VAR_KEYWORD]
        self.python = inspect.Signature([*own, inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)])
        self.descriptions = descriptions_in(function)
        if unknown := [each.name for each in own if each.name not in self.descriptions]:
            raise TypeError(f"The docstring of {function.__name__} must describe {unknown[0]} under Parameters.")
        self.parameters = {
            each.name: Parameter.of(each.name, hints[each.name], each.default, self.descriptions[each.name].meaning)
            for each in own
        }
        self._matrices = [each for each in self.parameters.values() if each.usage.columns]
        #: The further matrices, by the keywords that choose their arrays.
        self.keys = {each.usage.key or f"{each.name}_key": each for each in self._matrices[1:]}
        #: Their other read options, such as `queries_header`, which messages offer and the help does not list.
        self.own_options = {
            f"{key.removesuffix('_key')}_{option}": option
            for key in self.keys
            for option in PER_INPUT
            if option != "key"
        }
        self.read_options = READ_OPTIONS if self._matrices else ()
        self.descriptions |= {key: of_key(each.name) for key, each in self.keys.items()}

    @property
    def keywords(self) -> list[str]:
        return [*self.parameters, *self.keys, *self.read_options, *RUN_OPTIONS]

    def bind(self, *positional: object, **keywords: object) -> BoundCall:
        bound = self.python.bind(*positional, **keywords)
        bound.apply_defaults()
        rest = bound.arguments.pop("options")
        options = RunOptions(**{name: rest.pop(name) for name in RUN_OPTIONS if name in rest})
        reading = ReadOptions(**{name: rest.pop(name) for name in self.read_options if name in rest})
        given = {name: rest.pop(name, None) for name in (*self.keys, *self.own_options)}
        keys = {name: value for name, value in given.items() if value is not None and value != ()}
        keys |= {name: list(ReadOptions(drop=value).drop) for name, value in keys.items() if name.endswith(REPEATED)}
        for name, value in rest.items():
            if name != "key" and not name.endswith("_key"):
                raise TypeError(f"got an unexpected keyword argument {name!r}")
            if value is not None:
                raise InputError(f"{name} does not apply: this call has no such input.")
        arguments = {name: self.parameters[name].checked(value) for name, value in bound.arguments.items()}
        recorded = self._recorded(arguments) | {
            name: value for name, value in asdict(reading).items() if value not in (None, ())
        }
        return BoundCall(arguments | self._inputs(arguments, reading, keys), options, recorded | keys)

    def _inputs(
        self, arguments: Mapping[str, object], reading: ReadOptions, keys: Mapping[str, Any]
    ) -> dict[str, Input]:
        offers = tuple(name for name in ("labels", "ids") if name in self.parameters)
        inputs = {each.name: Input(arguments[each.name], reading, offers=offers) for each in self._matrices[:1]}
        common = ReadOptions(**{name: getattr(reading, name) for name in ("decimal", "encoding", *SHARED)})
        for keyword, each in self.keys.items():
            prefix = keyword.removesuffix("_key")
            own = {option: keys[name] for option in PER_INPUT if (name := f"{prefix}_{option}") in keys}
            if arguments[each.name] is not None or each.is_required:
                options = replace(common if each.usage.columns == "own" else replace(reading, key=None), **own)
                offered = [name for name in offers if each.name == "queries" and f"query_{name}" in self.parameters]
                inputs[each.name] = Input(arguments[each.name], options, prefix=prefix, offers=tuple(offered))
            elif own:
                name = f"{prefix}_{next(iter(own))}"
                raise InputError(f"{name} does not apply: {flag_of(name)} needs {flag_of(each.name)}.")
        return inputs

    def _recorded(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        recorded: dict[str, Any] = {}
        for name, value in arguments.items():
            each = self.parameters[name]
            if each.usage.is_hint or (value is None and each.default is None):
                continue
            if each.usage.is_data:
                recorded[name] = None if value is None else _place_of(value, each) or variable(name)
            elif self.python.parameters[name].kind != inspect.Parameter.KEYWORD_ONLY or _differs(value, each):
                recorded[name] = value
        return recorded


def _differs(value: object, parameter: Parameter) -> bool:
    return parameter.is_required or value != parameter.checked(parameter.default)


def _place_of(data: object, parameter: Parameter) -> str | list[str] | dict[str, str] | None:
    """Where a later call finds the same data, or None if that was in memory."""
    if isinstance(data, str | os.PathLike):
        return redact(data)
    if stored := stored_of(data):
        return redact(stored.url) if stored.owner is None else None
    if parameter.usage.several and isinstance(data, Mapping | list | tuple):
        paths = list(data.values() if isinstance(data, Mapping) else data)
        if all(isinstance(path, str | os.PathLike) for path in paths):
            shown = list(map(redact, paths))
            return dict(zip(map(str, data), shown, strict=True)) if isinstance(data, Mapping) else shown
    return None
