"""What a command prints on stdout."""

from __future__ import annotations

import json
from typing import Any

import click


def emit(text: object, value: Any, as_json: bool) -> None:
    click.echo(json.dumps(value, allow_nan=False) if as_json else str(text))
