"""The limits on input, and the errors that all readers share."""

from __future__ import annotations

import gzip
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dhub.errors import DhubError, InputError

MAX_ROWS = 2**31 - 1
MAX_DENSE_FEATURES = 2**20
MAX_SPARSE_FEATURES = 2**24
MAX_LINE_CHARACTERS = 2**24

_DECODING_ERRORS = (
    ValueError,
    RuntimeError,
    EOFError,
    LookupError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


class EmptyError(InputError):
    """An input without rows, which among shards does no harm."""


def check_features(name: str, features: int, *, sparse: bool) -> None:
    limit = MAX_SPARSE_FEATURES if sparse else MAX_DENSE_FEATURES
    if features > limit:
        kind = "sparse" if sparse else "dense"
        raise InputError(f"{name} has {features:,} features; the limit for {kind} data is {limit:,}.")


def matrix_shape(name: str, shape: Sequence[int], *, sparse: bool = False) -> tuple[int, int]:
    """Rows and features. A 1-D array holds points of one feature."""
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} has {len(shape)} dimensions, shape {tuple(shape)}; it must be 2-D, one row per point."
            + (
                " Save it again without the axis of length 1, as array.squeeze()."
                if len(shape) == 3 and 1 in shape
                else ""
            )
        )
    rows, features = int(shape[0]), int(shape[1]) if len(shape) == 2 else 1
    if rows <= 0 or features <= 0:
        raise EmptyError(f"{name} is empty: it has {rows:,} rows and {features:,} features.")
    if rows > MAX_ROWS:
        raise InputError(f"{name} has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
    check_features(name, features, sparse=sparse)
    return rows, features


def number_type(name: str, dtype: np.dtype) -> np.dtype:
    """The native type in which values of `dtype` are handed on."""
    if dtype.name == "bfloat16" or dtype.name.startswith("float8"):
        return np.dtype(np.float32)
    if dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "O": "Python objects"}
        advice = " NumPy saves bfloat16 in this way: pass --dtype bfloat16." if dtype.str == "|V2" else ""
        raise InputError(f"{name} holds {kinds.get(dtype.kind, 'values')} of type {dtype}, not real numbers.{advice}")
    if dtype.itemsize > 8:
        raise InputError(f"{name} has type {dtype}, which is wider than dhub computes; cast it to float64.")
    return dtype.newbyteorder("=")


@contextmanager
def decoding(place: str, *also: type[Exception]) -> Iterator[None]:
    """Report a library's failure to decode as damage. Storage errors pass, so that they can be retried."""
    damage: tuple[type[Exception], ...] = (*_DECODING_ERRORS, *also)
    try:
        yield
    except DhubError:
        raise
    except damage as error:
        raise InputError(f"{place} is damaged or truncated: {error}") from error


def lacks_chunks(name: str, missing: int) -> str:
    return (
        f"{name} lacks {missing:,} of its chunks. Either its writer did not finish, or they held only the fill value "
        "and were skipped."
    )


def rows_of(name: str, start: int, stop: int) -> str:
    return f"{name}, in rows {start:,} to {stop - 1:,},"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
