"""Python's values as an Arrow array, whatever they are."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

_UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_arrow(values: Any) -> pa.Array:
    """Values of no one type become text, so that a typo among numbers or vectors is named where it stands."""
    try:
        return pa.array(values, from_pandas=True)
    except _UNFIT:
        items = list(map(_builtin, values))
    try:
        return pa.array(items, from_pandas=True)
    except _UNFIT:
        texts = (None if item is None or item != item else str(item) for item in items)
        return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())


def _builtin(value: object) -> Any:
    """Lists in place of tensors, of sparse rows and of Spark's vectors."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    for method in ("toarray", "toArray"):
        if hasattr(value, method):
            value = getattr(value, method)()
    if hasattr(value, "tolist"):
        return value.tolist()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
