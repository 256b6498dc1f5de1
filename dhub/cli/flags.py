"""Flags, made from the parameters of the same names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any, get_args, get_origin, get_type_hints

import click

from dhub.checks import one_or_many
from dhub.declaration.descriptions import RUN_OPTIONS, SHARED
from dhub.declaration.parameters import Parameter, Usage
from dhub.results.call import READ_OPTIONS, REPEATED, flag_of
from dhub.storage.inputs import ReadOptions

JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON, and nothing else, on stdout.")
CLUSTER = (
    click.Option(["--workers"], type=click.IntRange(1), metavar="N", help="Start a local cluster of N processes."),
    click.Option(["--scheduler"], metavar="ADDRESS", help="Join a Dask cluster, by address or scheduler file."),
)


class CommaList(click.ParamType):
    name = "list"

    def __init__(self, item: click.ParamType) -> None:
        self._item = item

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[object]:
        items = value.split(",") if isinstance(value, str) else map(str, one_or_many(value))
        return [self._item.convert(item.strip(), param, ctx) for item in items if item.strip()]


def _switch_or_names(ctx: click.Context, param: click.Parameter, value: str | None) -> bool | str:
    return value or value is not None


class SwitchWithNames(click.Option):
    """`--remedies`, or `--remedies csls,nnn`. A path after it stays an argument of the command."""

    def __init__(self, flag: str, metavar: str, meaning: str) -> None:
        super().__init__([flag], metavar=metavar, help=meaning, callback=_switch_or_names)

    def with_value(self, words: list[str]) -> list[str]:
        """The same words, in which a bare switch has an empty value."""
        has_names = [re.fullmatch(r"[A-Za-z_][\w, ]*", word) and not os.path.exists(word) for word in [*words[1:], ""]]
        return [
            f"{word}=" if word in self.opts and not names else word
            for word, names in zip(words, has_names, strict=False)
        ]


def flag_for(parameter: Parameter, *aliases: str) -> click.Option:
    name, flag, default = parameter.name, flag_of(parameter.name), None if parameter.is_required else parameter.default
    meaning = re.sub(r"\bX\b", "DATA", parameter.meaning).replace("`", "")
    if parameter.type is bool and parameter.usage.metavar:
        return SwitchWithNames(flag, parameter.usage.metavar, meaning)
    if parameter.type is bool:
        flags = flag if default is False else f"{flag}/{flag_of(f'no_{name}')}"
        return click.Option([flags], is_flag=True, default=default, help=meaning)
    kind: Any = parameter.type if parameter.type in (int, float) else str
    if get_origin(parameter.type) is Iterable:
        kind = CommaList(click.types.convert_type(get_args(parameter.type)[0]))
        default = ",".join(default) if isinstance(default, tuple) else default
    shown: dict[str, Any] = {"metavar": parameter.usage.metavar, "help": meaning, "show_default": True}
    return click.Option([name, flag, *aliases], type=kind, default=default, multiple=name.endswith(REPEATED), **shown)


def shared_flag(name: str, annotation: object) -> click.Option:
    return flag_for(Parameter.of(name, annotation, None, SHARED[name].meaning))


def read_flags() -> list[click.Option]:
    hints = get_type_hints(ReadOptions)
    return [shared_flag(name, hints[name]) for name in READ_OPTIONS]


def own_read_flag(name: str, option: str) -> click.Option:
    """A read option for one further input, such as --queries-header. The help leaves these out."""
    flag = flag_for(Parameter.of(name, get_type_hints(ReadOptions)[option], None, ""))
    flag.hidden = True
    return flag


def run_flags(names: Iterable[str] = RUN_OPTIONS) -> list[click.Option]:
    flags = []
    for name in names:
        default, about = RUN_OPTIONS[name].default, RUN_OPTIONS[name].metadata
        if about["flag"]:
            option = Parameter(
                name, bool if about["kind"] == "bool" else str, Usage(about["metavar"]), default, about["meaning"]
            )
            flags.append(flag_for(option, "-o") if name == "out" else flag_for(option))
    return flags
