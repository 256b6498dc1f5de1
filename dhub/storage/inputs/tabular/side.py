"""Labels, ids or weights that are gathered from a table, batch by batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhub.storage.inputs.cells import to_vector
from dhub.storage.inputs.excerpts import KEPT
from dhub.storage.inputs.tabular.kinds import is_text
from dhub.storage.inputs.vectors import joined
from dhub.storage.texts import TextSpool


def starts_of(cells: pa.Array) -> pa.Array:
    """Enough of each text for its excerpt, so that whole documents are not copied."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not (is_text(kind) or pa.types.is_string_view(cells.type)):
        return cells
    return pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(cells.cast(pa.large_string())), 0, 2 * KEPT)


class SideColumn:
    """In a table that is not `typed`, text that is all numbers becomes numbers."""

    def __init__(self, what: str, table: str, typed: bool) -> None:
        self._what, self._table, self._typed = what, table, typed
        self._parts: list[Any] = []

    def add(self, array: pa.Array) -> None:
        if not is_text(array.type):
            self._parts.append(
                np.array(array.to_pylist(), object) if array.null_count else array.to_numpy(False).copy()
            )
            return
        if not (self._parts and isinstance(self._parts[-1], TextSpool)):
            self._parts.append(TextSpool())
        cells = (array if self._typed else pc.utf8_trim_whitespace(array)).fill_null("").cast(pa.large_string())
        _, starts, utf8 = cells.buffers()
        offsets = np.frombuffer(starts, np.int64, len(cells) + 1, 8 * cells.offset)
        self._parts[-1].extend_encoded(np.diff(offsets), np.frombuffer(utf8 or b"", np.uint8)[offsets[0] : offsets[-1]])

    def finish(self, decimal: str) -> Any:
        values = joined([part.finish() if isinstance(part, TextSpool) else part for part in self._parts])
        untyped = not self._typed and isinstance(values[0], str)
        return to_vector(values, self._what, self._table, decimal) if untyped else values
