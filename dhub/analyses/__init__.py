"""The analyses. Each folder here is one, and gives a function and a command of its name.

    __init__.py   Its docstring's first line is the command's line in `dhub --help`.
    analysis.py   The declaration: a function that builds a job from the user's arguments.
    compute.py    The passes that the job runs and what it makes of them, if that is more than a few lines.
    result.py     What the user gets, with the one document that describes it.
    charts.py     The drawings in that document. They take plain values, and never a result.

Nothing lists the analyses: they are found by their folders. `grouping` serves those that take `groups`, and
`quoting` those that take `show`.
"""

from __future__ import annotations

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dhub.declaration.analysis import Analysis


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]


def summary(name: str) -> str:
    """It loads none of the analysis's code, which keeps `dhub --help` quick."""
    return (import_module(f"{__name__}.{name}").__doc__ or "").partition("\n")[0]


def declared(name: str) -> Analysis:
    from dhub.declaration.analysis import DECLARED

    import_module(f"{__name__}.{name}.analysis")
    return DECLARED[name]
