"""An AnnData object, read like its file: the same keys, `obs` for labels and ids, and `obs_names` as ids."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.storage.inputs.checks import EmptyError
from dhub.storage.inputs.contents import Contents, Request, choose_key, other_arrays
from dhub.storage.inputs.formats import groups


def read_anndata(data: Any, request: Request, read_object: Callable[[Any, Request], Contents]) -> Contents:
    if not data.n_obs:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    shapes = {"X": data.shape} if data.n_vars and data.X is not None else {}
    shapes |= {f"layers/{name}": data.shape for name in data.layers if name is not None}
    for part in ("obsm", "obsp", "varm", "varp"):
        shapes |= {f"{part}/{name}": array.shape for name, array in getattr(data, part).items()}
    if data.raw is not None:
        shapes["raw/X"] = data.raw.shape
    key = choose_key(request, shapes, "X")
    part, _, name = key.partition("/")
    matrix = data.X if key == "X" else data.raw.X if part == "raw" else getattr(data, part)[name]
    inner = replace(request, name=f"{request.name} ({key})", wanted={})
    if hasattr(matrix, "columns"):
        numbers = {str(name): column.dtype.kind in "biuf" for name, column in matrix.items()}
        arrays = {str(name): column.array for name, column in matrix.items()}
        contents = groups.stacked(inner, len(matrix), numbers, lambda name, rows: _values(arrays[name][rows]))
    elif hasattr(matrix, "to_memory"):  # sparse, and still in its file
        contents = Contents("anndata", _backed_blocks(matrix, request))
    else:
        contents = read_object(matrix, inner)
    contents.format, contents.key = "anndata", key
    contents.left_out += other_arrays(request, shapes, key)
    table = data.var if part.startswith("var") else data.obs
    contents.vectors["ids"] = [np.asarray(table.index, object)]
    if part in ("X", "layers", "raw"):
        contents.feature_names = list(map(str, (data.raw if part == "raw" else data).var_names))
    columns = {str(name): name for name in table.columns}
    columns |= {f"obs/{name}": columns[name] for name in columns if f"obs/{name}" in request.wanted.values()}
    return contents.offer(request, list(columns), lambda name: _values(table[columns[name]]))


def _values(column: Any) -> np.ndarray:
    """With None for a gap in a categorical or nullable column, as from a file."""
    gaps = np.asarray(column.isna())
    return np.where(gaps, np.array(None), np.asarray(column, object)) if gaps.any() else np.asarray(column)


def _backed_blocks(matrix: Any, request: Request) -> Iterator[Rows]:
    import h5py

    from dhub.storage.inputs.formats import hdf5, zarr

    values = hdf5.values if isinstance(matrix.group, h5py.Group) else zarr.read_values
    return groups.sparse_rows(request, values, matrix.group, request.name)
