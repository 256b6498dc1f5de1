"""HDF5 files, .h5ad among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.extras import require
from dhub.storage import files
from dhub.storage.inputs.checks import decoding, matrix_shape, number_type, rows_of
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats import groups
from dhub.storage.inputs.raw import RawSource
from dhub.storage.locations import is_local
from dhub.storage.source import Rows, Source


def read(request: Request) -> Contents:
    h5py = require("h5py", "hdf5", "An HDF5 or .h5ad file")

    def children(group: Any) -> Iterator[tuple[str, Any]]:
        for name in group:
            # An external link names another file, which the user did not ask to read.
            if not isinstance(group.get(name, getlink=True), h5py.ExternalLink):
                node = group.get(name)
                if isinstance(node, h5py.Group | h5py.Dataset):
                    yield name, node

    def dense(dataset: Any, name: str) -> Source | Iterator[Rows]:
        matrix_shape(name, dataset.shape)
        number_type(name, dataset.dtype)
        if dataset.external or dataset.is_virtual:  # HDF5 reads an absent part as zeros
            raise InputError(f"{name} is stored in other files. Pass those, as a glob if there are several.")
        offset = dataset.id.get_offset()
        plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        if offset is not None and plain and dataset.id.get_storage_size() == dataset.nbytes:
            return RawSource(replace(request, name=name), dataset.shape, dataset.dtype, offset)
        return _blocks(request, dataset, name)

    # h5py closes the file with the last object that refers to it, which may be a stream of blocks.
    file = files.locate(request.url)[1] if is_local(request.url) else files.open_binary(request.url)
    with decoding(request.name, OSError):
        return groups.read(request, groups.Tree("hdf5", h5py.File(file, "r"), dense, _values, children))


def _values(dataset: Any, name: str, part: slice) -> np.ndarray:
    with decoding(name, OSError):
        return np.asarray(dataset[part])


def _blocks(request: Request, dataset: Any, name: str) -> Iterator[Rows]:
    step = request.block_rows(dataset.nbytes // len(dataset))
    height = dataset.chunks[0] if dataset.chunks else 1
    step = max(1, step // height) * height if height <= 8 * step else 8 * step
    for start in range(0, len(dataset), step):
        stop = min(start + step, len(dataset))
        yield _values(dataset, rows_of(name, start, stop), slice(start, stop))
