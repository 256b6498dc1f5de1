"""safetensors: a JSON header and raw tensors.

The library maps local files into memory and hides the offsets, so the header is read here.
"""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.extras import require
from dhub.storage import files
from dhub.storage.inputs.checks import decoding
from dhub.storage.inputs.contents import Contents, Request, choose_key
from dhub.storage.inputs.raw import RawSource

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_TYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "FIU" for bits in (8, 16, 32, 64)
}
_SMALL_FLOATS = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}


def read(request: Request) -> Contents:
    with files.open_binary(request.url) as file, decoding(request.name, TypeError, AttributeError):
        size = int.from_bytes(file.read(8), "little")
        if size > _MAX_HEADER_BYTES:
            raise InputError(f"{request.name} is not a safetensors file: its header claims {size:,} bytes.")
        tensors = json.loads(file.read(size))
        tensors.pop("__metadata__", None)
        shapes = {key: tuple(map(int, tensor["shape"])) for key, tensor in tensors.items()}
    key = choose_key(request, shapes)

    def source(key: str) -> RawSource:
        with decoding(request.name, TypeError):
            dtype, (start, stop) = _dtype(request.name, tensors[key]), tensors[key]["data_offsets"]
            if start < 0 or stop - start != math.prod(shapes[key]) * dtype.itemsize:
                raise ValueError(f"the offsets of {key} do not fit its shape")
        return RawSource(request, shapes[key], dtype, 8 + size + start)

    vectors = [name for name, shape in shapes.items() if len(shape) == 1]
    contents = Contents("safetensors", source(key), key)
    return contents.offer(request, vectors, lambda name: np.ravel(source(name).read(0, shapes[name][0])))


def _dtype(name: str, tensor: dict[str, Any]) -> np.dtype:
    code = tensor["dtype"]
    if code in _SMALL_FLOATS:
        return np.dtype(getattr(require("ml_dtypes", "safetensors", f"{code} tensors"), _SMALL_FLOATS[code]))
    if code not in _TYPES:
        raise InputError(f"{name} has a tensor of type {code}, which dhub does not read.")
    return np.dtype(_TYPES[code])
