"""The Dask array that `load` returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import dask.array as da

from dhub.storage.inputs.contents import Contents
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.sources import SlicedSource
from dhub.storage.slicing import dask_array
from dhub.storage.source import Source

_BLOCK_BYTES = 2**26


@dataclass(frozen=True)
class Origin:
    """Where a loaded array's rows come from."""

    #: What `load` was given.
    given: object
    url: str | None
    options: ReadOptions
    whole: Contents
    source: Source
    rows: range
    #: Set if the rows are a converted copy, which later changes to the file do not reach.
    fingerprint_at_load: str | None

    def contents(self) -> Contents:
        start, stop = self.rows.start, self.rows.stop
        source = self.source if len(self.rows) == self.source.shape[0] else SlicedSource(self.source, start, stop)
        vectors = {what: [parts[0][start:stop]] for what, parts in self.whole.vectors.items()}
        return replace(self.whole, rows=source, vectors=vectors, warnings=list(self.whole.warnings))


class LoadedArray(da.Array):
    """A Dask array that remembers its source, so that dhub reads it and its row slices in place."""

    _origin: tuple[str, Origin]

    def origin(self) -> Origin | None:
        # Assigning to elements renames a Dask array, and its values are then no longer the source's.
        name, origin = getattr(self, "_origin", (None, None))
        return origin if name == self.name else None

    def __getitem__(self, index: Any) -> Any:
        result, origin = super().__getitem__(index), self.origin()
        rows, *others = index if isinstance(index, tuple) and index else (index,)
        whole_rows = all(part is Ellipsis or (isinstance(part, slice) and part == slice(None)) for part in others)
        if origin is None or not whole_rows or not isinstance(rows, slice) or rows.step not in (None, 1):
            return result
        return _remember(result, replace(origin, rows=origin.rows[rows])) if len(result) else result


def _remember(array: da.Array, origin: Origin) -> LoadedArray:
    if hasattr(array, "expr"):  # Dask's query planning is on
        loaded = LoadedArray(array.expr)  # type: ignore[call-arg]
    else:
        loaded = LoadedArray(array.dask, array.name, array.chunks, meta=array._meta)
    loaded._origin = (loaded.name, origin)
    return loaded


def as_dask(origin: Origin) -> LoadedArray:
    source = origin.source
    rows = max(1, _BLOCK_BYTES // (source.shape[1] * source.dtype.itemsize))
    array = dask_array(source, origin.url, max(1, rows // source.chunk_rows) * source.chunk_rows, "load")
    return _remember(array, origin)
