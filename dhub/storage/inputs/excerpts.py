"""The start of each row's text, which reports quote. Many of them stay in a temporary file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.ids import id_text
from dhub.storage.texts import Texts, TextSpool, blocks

#: The characters that are kept of a text.
KEPT = 200


class OwnColumn(str):
    """The name of a column that is used if the input has it. It is never a file, and nothing is wrong without it."""


def _excerpt(value: object, place: str) -> str:
    if not isinstance(value, str):
        if isinstance(value, list | tuple | dict | np.ndarray):
            raise InputError(f"The {place} must be one text for each row, not several.")
        is_missing = value is None or type(value).__name__ in ("NAType", "NaTType") or value != value
        value = "" if is_missing else id_text(value)
    text = value.strip()
    return text if len(text) <= KEPT else text[: KEPT - 1] + "…"


def excerpts(values: Any, place: str) -> Iterator[str]:
    """Numbers become text, and a missing value an empty one."""
    if not isinstance(values, Texts):
        values = np.fromiter(values, object, len(values)) if isinstance(values, list | tuple) else np.asarray(values)
        values = values.reshape(-1) if values.ndim == 2 and 1 in values.shape else values
        if values.ndim != 1:
            raise InputError(f"The {place} must be one text for each row, not an array of shape {values.shape}.")
    return (_excerpt(value, place) for _, block in blocks(values) for value in block)


def in_order(texts: Any, order: np.ndarray) -> Any:
    """As `texts[order]`, without holding texts that are in storage."""
    return TextSpool(texts.each_of(order)).finish() if isinstance(texts, Texts) else texts[order]
