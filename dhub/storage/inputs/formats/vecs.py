"""Raw vectors of search benchmarks.

In TEXMEX's .fvecs, .bvecs and .ivecs each row is its length as an int32, then its values. In big-ann-benchmarks'
.fbin and its kin, the counts of rows and features come once, at the start.
"""

from __future__ import annotations

import math

import numpy as np

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import MAX_DENSE_FEATURES, EmptyError
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.raw import RawSource

_TEXMEX = {"fvecs": "<f4", "bvecs": "u1", "ivecs": "<i4"}
_BIG_ANN = {"fbin": "<f4", "f16bin": "<f2", "u8bin": "u1", "i8bin": "i1", "ibin": "<i4"}


def read(request: Request) -> Contents:
    kind = str(request.options.format)
    dtype, size = np.dtype((_TEXMEX | _BIG_ANN)[kind]), files.size_of(request.url)
    if not size:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    with files.open_binary(request.url) as file:
        first, second = (int.from_bytes(file.read(4), "little") for _ in range(2))
    features = first if kind in _TEXMEX else second
    if not 0 < features <= MAX_DENSE_FEATURES:
        raise InputError(
            f"{request.name} is not a .{kind} file: it claims {features:,} features, "
            f"and the limit is {MAX_DENSE_FEATURES:,}."
        )
    if kind in _TEXMEX:
        rows = math.ceil(size / (4 + features * dtype.itemsize))
        return Contents(kind, RawSource(request, (rows, features), dtype, 0, counted=True))
    promised = first * features * dtype.itemsize
    # A file of true neighbours holds their indices and then as many distances.
    with_distances = kind == "ibin" and size - 8 == 2 * promised
    if size - 8 > promised and not with_distances:
        raise InputError(
            f"{request.name} has {size - 8:,} bytes of values, and its {first:,} × {features:,} in {dtype.name} "
            f"take {promised:,}. If the type is another, name its --format: {', '.join(_BIG_ANN)}."
        )
    return Contents(
        kind, RawSource(request, (first, features), dtype, 8), left_out=["distances"] if with_distances else []
    )
