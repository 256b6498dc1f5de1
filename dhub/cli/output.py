"""What a command prints on stdout."""

from __future__ import annotations

import sys
from typing import Any

import click

from dhub.results.groups import GroupedLists
from dhub.results.streams import Entries, pieces


def json_of(result: Any) -> Entries:
    return Entries(iter((result._streamed() if isinstance(result, GroupedLists) else result.to_dict()).items()))


def emit(text: object, value: Any, as_json: bool) -> None:
    if as_json:
        sys.stdout.writelines(pieces(value))
    click.echo("" if as_json else str(text))
