"""Optional libraries, and how to get them."""

import importlib
from typing import Any

from dhub.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra, purpose) from error


def missing_extra(module: str, extra: str, purpose: str) -> MissingExtraError:
    library = module.partition(".")[0]
    return MissingExtraError(f'{purpose} needs {library}. In the dhub checkout, run: pip install ".[{extra}]"')
