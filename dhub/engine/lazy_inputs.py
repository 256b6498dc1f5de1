"""Inputs that are Dask arrays which have yet to be computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.engine.job import Input
from dhub.storage.inputs import open_dataset
from dhub.storage.inputs.computing import compute
from dhub.storage.inputs.memory import is_a, origin_of, stored_array
from dhub.storage.preview import KEPT_VALUES, Preview
from dhub.storage.slicing import dask_array
from dhub.storage.source import SPAN_BYTES


def _is_lazy(data: Any) -> bool:
    """Whether it is a dense matrix of known shape that no store holds as it is."""
    if not is_a(stored_array(data), "dask.array", "Array") or origin_of(data) is not None:
        return False
    return data.ndim == 2 and type(data._meta) is np.ndarray and data.dtype.kind in "biuf" and data.size > 0


def previewed(inputs: Mapping[str, Input]) -> dict[str, Input]:
    """For a dry run, which computes only the first rows of each."""
    found = dict(inputs)
    for role, given in inputs.items():
        if _is_lazy(array := given.data):
            first = compute(array[: 1 + KEPT_VALUES // array.shape[1]])
            found[role] = replace(given, data=Preview([first], "the array", array.shape[0]))
    return found


def computed_together(inputs: Mapping[str, Input], staging: Callable[[], str | None], memory: int) -> dict[str, Input]:
    """Arrays of the same rows that share a part of their graphs are stored side by side, so it is computed once."""
    lazy = {role: given.data for role, given in inputs.items() if _is_lazy(given.data) and given.data.dtype.kind == "f"}
    for first in lazy.values():
        keys = first.__dask_graph__().keys()
        related = {
            role: array
            for role, array in lazy.items()
            if len(array) == len(first) and any(key in keys for key in array.__dask_graph__())
        }
        if len(related) > 1:
            break
    else:
        return dict(inputs)
    import dask.array as da

    source = open_dataset(da.hstack(list(related.values())), scratch=staging, memory=memory).source
    whole, start, found = dask_array(source, None, 1 + SPAN_BYTES // source.row_bytes, "inputs"), 0, dict(inputs)
    for role, array in related.items():
        found[role] = replace(inputs[role], data=whole[:, start : start + array.shape[1]].astype(array.dtype))
        start += array.shape[1]
    return found
