"""The TEXMEX formats .fvecs, .bvecs and .ivecs: each row is its length as an int32, then its values."""

from __future__ import annotations

import math

import numpy as np

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import MAX_DENSE_FEATURES, EmptyError
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.raw import RawSource

_TYPES = {"fvecs": "<f4", "bvecs": "u1", "ivecs": "<i4"}


def read(request: Request) -> Contents:
    kind = str(request.options.format)
    dtype, size = np.dtype(_TYPES[kind]), files.size_of(request.url)
    if not size:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    with files.open_binary(request.url) as file:
        features = int.from_bytes(file.read(4), "little", signed=True)
    if not 0 < features <= MAX_DENSE_FEATURES:
        raise InputError(
            f"{request.name} is not a .{kind} file: row 0 claims {features:,} features, "
            f"and the limit is {MAX_DENSE_FEATURES:,}."
        )
    rows = math.ceil(size / (4 + features * dtype.itemsize))
    return Contents(kind, RawSource(request, (rows, features), dtype, 0, counted=True))
