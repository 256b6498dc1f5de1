"""What a column holds, judged from its type and its first cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhub.storage.inputs.cells import holds_numbers, is_missing, is_number, is_whole, to_number
from dhub.storage.inputs.roles import ID_NAME
from dhub.storage.inputs.spellings import is_bits, numbers_in, vector_width

#: "aside" holds numbers that are features only with --keep, and "digits" whole numbers saved as text.
#: "spelled" is a vector as text, and "unread" anything else that could hold one.
Kind: TypeAlias = Literal["number", "aside", "digits", "vector", "spelled", "unread", "other"]

#: How many rows the checks on values look at, and how many of them where cells are large.
SAMPLE_ROWS, FEW_ROWS = 200, 16
VECTOR_NAME = re.compile(r"(.*[\W_])?(embed(ding)?|emb|vec(tor)?|feature|encoding|fingerprint|descriptor)s?", re.I)
#: What another separator leaves of a vector's first or last value, as in "doc7:0.2531".
_STUCK_NUMBER = re.compile(r"[\s:;|=\[({]-?\d\.\d{3,}(e-?\d+)?$|^-?\d\.\d{3,}(e-?\d+)?[\s\])};|]")
_WRAPPERS = ("element", "item", "v", "N", "$numberDouble")
_MEDIA = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF|%PDF|fLaC|OggS|ID3|....ftyp", re.DOTALL)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    #: The table's column that it lies in, and the way down to it: a struct's field, or None for a list of one.
    source: int
    path: tuple[str | None, ...] = ()
    #: How many numbers a cell holds, or might.
    width: int = 1
    #: The first values of a column of numbers.
    sample: np.ndarray | None = None
    #: For an unread column, what it holds, in words.
    holds: str = ""
    #: Its first value, if that is bytes or text.
    example: bytes | str | None = None
    #: The first cells of a column of text, by which it may be known as one of ids.
    texts: tuple[str, ...] = ()
    #: The size of a cell of the table's column.
    cell_bytes: int = 0
    #: Whether the table marks it as its index.
    is_index: bool = False

    @property
    def is_encoded(self) -> bool:
        """Whether it holds bytes, or text that may encode them."""
        return isinstance(self.example, bytes) or bool(
            self.example and not re.search(r"[ ,]|\d\.\d|^[01]+$", self.example)
        )

    @property
    def holds_a_feature(self) -> bool:
        """Whether the separator left a value of the row in it."""
        return self.width == 2 and isinstance(self.example, str) and bool(_STUCK_NUMBER.search(self.example))


def is_number_type(kind: pa.DataType) -> bool:
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def is_sparse_struct(kind: pa.DataType) -> bool:
    """Spark ML's vector, which is dense or sparse row by row, and its imitations."""
    return pa.types.is_struct(kind) and {"indices", "values"} <= {field.name for field in kind}


def _wraps_a_value(kind: pa.DataType) -> bool:
    """Such as BigQuery's `{"element": 0.1}` and MongoDB's `{"$numberDouble": "0.1"}`."""
    return pa.types.is_struct(kind) and kind.num_fields == 1 and kind[0].name in _WRAPPERS


def plain(array: pa.Array) -> pa.Array:
    """The values, without the layers that only say how they are stored."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return pc.run_end_decode(array)
    if pa.types.is_list(array.type) and _wraps_a_value(array.type.value_type):
        values = array.values.flatten()[0]
        return pa.ListArray.from_arrays(pa.array(array.offsets.to_numpy()), values, mask=array.is_null())
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def columns_in(
    name: str, source: int, head: pa.Array, *, typed: bool, decimal: str = ".", path: tuple[str | None, ...] = ()
) -> Iterator[Column]:
    """The column itself, or the fields of a struct under dotted names. A `typed` table tells text from numbers."""
    categories = pa.types.is_dictionary(head.type)
    if "pandas." in str(head.type):  # periods and intervals, which are stored as numbers
        yield Column(name, "other", source, path)
        return
    kind = (head := plain(head)).type
    if pa.types.is_struct(kind) and kind.num_fields and not is_sparse_struct(kind):
        for field, child in zip(kind, head.flatten(), strict=True):
            yield from columns_in(f"{name}.{field.name}", source, child, typed=True, path=(*path, field.name))
        return
    if is_list(kind) and not is_number_type(kind.value_type) and set(_lengths(head)) == {1}:  # a batch of one
        inner = list(columns_in(name, source, head.flatten(), typed=True, path=(*path, None)))
        if any(column.kind in ("vector", "spelled") for column in inner):
            yield from (column for column in inner if column.kind in ("vector", "spelled", "unread"))
            return
    if is_number_type(kind):
        values = head.to_numpy(False).astype(np.float64) if not head.null_count else np.full(1, np.nan)
        yield Column(name, "aside" if categories else "number", source, path, sample=values)
    elif is_text(kind) and (bits := _bits(name, head)):
        yield Column(name, "spelled", source, path, bits)
    elif is_text(kind) and (values := _spelled_numbers(head, typed or categories, decimal)) is not None:
        digits = typed and all(is_whole(cell) or is_missing(cell) for cell in head.drop_null().to_pylist())
        yield Column(name, "aside" if categories else "digits" if digits else "number", source, path, sample=values)
    else:
        found, width, holds = _contents(name, head)
        example = [] if pa.types.is_nested(kind) or pa.types.is_temporal(kind) else head.drop_null()[:1].to_pylist()
        texts = tuple(head.drop_null()[:FEW_ROWS].to_pylist()) if is_text(kind) and found == "other" else ()
        yield Column(name, found, source, path, width, holds=holds, example=next(iter(example), None), texts=texts)


def _bits(name: str, head: pa.Array) -> int:
    """The length of strings such as pgvector's `bit(16)`, or 0."""
    if not (head[0].is_valid and is_bits(head[0].as_py())) or ID_NAME.fullmatch(name):
        return 0
    cells = head.drop_null().to_pylist()
    return len(cells[0]) if all(is_bits(cell) and len(cell) == len(cells[0]) for cell in cells) else 0


def _spelled_numbers(head: pa.Array, typed: bool, decimal: str) -> np.ndarray | None:
    """The values of text that is meant as numbers. Where they could have been saved as such, it must be plain."""
    if decimal == "." and head[0].is_valid and is_number(head[0].as_py()):
        with suppress(pa.ArrowInvalid):
            return head.cast(pa.float64()).to_numpy(False)
    cells = [cell or "" for cell in head.to_pylist()]
    filled = [cell for cell in cells if not is_missing(cell)]
    meant = 2 * sum(map(is_number, filled)) > len(filled) if typed else holds_numbers(filled)
    return np.array([to_number(cell, decimal) for cell in cells]) if meant else None


def _lengths(lists: pa.Array) -> list[int]:
    return lists.value_lengths().drop_null().to_pylist()


def _contents(name: str, head: pa.Array) -> tuple[Kind, int, str]:
    kind, named = head.type, bool(VECTOR_NAME.fullmatch(name))
    if is_list(kind) and is_number_type(kind.value_type):
        return "vector", max(_lengths(head), default=0), ""
    if pa.types.is_temporal(kind):
        return "other", 0, ""
    cells = [cell for cell in head.slice(0, SAMPLE_ROWS).drop_null()[:FEW_ROWS].to_pylist() if cell != ""]
    if is_sparse_struct(kind) and "size" in [field.name for field in kind]:
        return "vector", max((cell["size"] or len(cell["values"] or ()) for cell in cells), default=0), ""
    if is_list(kind) and cells and all(cell and all(isinstance(value, str) for value in cell) for cell in cells):
        cells = [",".join(cell) for cell in cells]
    if cells and all(isinstance(cell, str) for cell in cells):
        widths = [vector_width(cell, named) for cell in cells]
        if 2 * sum(map(bool, widths)) >= len(widths):
            return "spelled", max(widths), ""
    counts = sorted(map(_count, cells))
    # What is named for vectors, or is no text and empty in the first rows, gets the benefit of the doubt.
    unseen = not cells and not (is_text(kind) or pa.types.is_null(kind))
    doubt = 2 * (unseen or (named and not is_list(kind) and all(cell == {} or len(str(cell)) >= 24 for cell in cells)))
    stuck = 2 * (is_text(kind) and bool(cells) and all(map(_STUCK_NUMBER.search, cells)))
    width = max(counts[len(counts) // 2] if counts else 0, doubt, stuck)
    holds = "text that may be numbers" if is_text(kind) else f"values of type {kind}"
    shown = f", such as {repr(cells[0])[:40]}" if cells else ", and nothing in its first rows"
    return ("unread", width, holds + shown) if width > 1 else ("other", 0, "")


def _count(value: object) -> int:
    """How many numbers a value of any make might hold."""
    if isinstance(value, str):
        return numbers_in(value) or int("." in value and is_number(value))
    if isinstance(value, bytes):
        return 0 if _MEDIA.match(value) or len(value) <= 16 else len(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_count, value.values() if isinstance(value, dict) else value))
    return int(hasattr(value, "__float__"))
