"""A table of neighbour lists, which may be short, and may hold ids where others hold row numbers."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhub.errors import InputError
from dhub.storage.inputs.ids import keys_of_text
from dhub.storage.inputs.tabular.blocks import Place
from dhub.storage.inputs.tabular.kinds import is_list, is_text, plain

_ENTRY = re.compile(r"""(?:np\.\w+\()?(?:'([^']*)'|"([^"]*)"|([^\s,;|()]+))""")
_FRACTION = r"^(-?\d+\.\d*([eE][-+]?\d+)?|0|-?[1-9]\d{0,14})$"


def list_blocks(batches: Iterable[tuple[list[pa.Array], Place]], one_column: bool) -> Iterator[np.ndarray]:
    """The keys of the entries, with -1 for an empty slot. They wait in a file until the longest list is known."""
    with tempfile.TemporaryFile(prefix="dhub-lists-") as file:
        count, longest = 0, 1
        for arrays, place in batches:
            block = _of_cells(arrays[0], place) if one_column else np.column_stack([_keys(a, place) for a in arrays])
            np.save(file, block)
            count, longest = count + 1, max(longest, block.shape[1])
        file.seek(0)
        for block in (np.load(file) for _ in range(count)):
            yield np.pad(block, ((0, 0), (0, longest - block.shape[1])), constant_values=-1)


def _of_cells(cells: pa.Array, place: Place) -> np.ndarray:
    if is_text(cells.type):
        entries = list(map(_entries, cells.fill_null("").to_pylist()))
        if None in entries:
            raise InputError(f"{place(entries.index(None))} has a list that is cut off.")
        cells = pa.array(entries, pa.list_(pa.string()))
    if not is_list(cells.type):
        raise InputError(f"{place(0)} holds {cells.type}, not a list.")
    lengths = cells.value_lengths().fill_null(0).to_numpy()
    block = np.full((len(cells), lengths.max()), -1)
    owners = np.repeat(np.arange(len(cells)), lengths)
    block[np.arange(block.shape[1]) < lengths[:, None]] = _keys(plain(cells.flatten()), lambda at: place(owners[at]))
    return block


def _entries(cell: str) -> list[str] | None:
    """Of a list as Python, NumPy, JSON or Postgres writes it."""
    if (body := cell.strip()).startswith(("[", "{", "(")):
        if not body.endswith(("]", "}", ")")):
            return None
        body = body[1:-1]
    return ["".join(parts) for parts in _ENTRY.findall(body)]


def _keys(entries: pa.Array, place: Place) -> np.ndarray:
    if not len(entries) or pa.types.is_null(entries.type):
        return np.full(len(entries), -1)
    if is_text(entries.type):
        written = pc.utf8_trim_whitespace(entries.fill_null(""))
        empty = pc.equal(written, "")
        if not pc.all(pc.or_(empty, pc.match_substring_regex(written, _FRACTION))).as_py():
            return np.where(empty, -1, keys_of_text(written))
        entries = pc.if_else(empty, None, written).cast(pa.float64())
    values = entries.fill_null(0).to_numpy(False)
    if values.dtype.kind == "f":
        for at in np.flatnonzero((values != np.round(values)) | (abs(values) > 2**53))[:1]:
            raise InputError(
                f"{place(at)} holds {values[at]:g}, which is no exact row number. Were its distances passed?"
            )
    # Libraries with unsigned labels mark an empty slot by the largest one.
    empty = entries.is_null().to_numpy(False) | ((values == 2**32 - 1) & (values.dtype == np.uint32))
    return np.where(empty, -1, values.astype(np.int64))
