"""A matrix whose points are stored as columns, turned round in a temporary file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.raw import ColumnMajorSource
from dhub.storage.inputs.sources import blocks_of, is_sparse


def transposed(contents: Contents, request: Request) -> Contents:
    """Column names become ids, and the names of the rows those of the features."""
    turned = replace(contents, vectors={}, feature_names=None)
    if contents.key is None and contents.feature_names and not contents.feature_names[0].isdecimal():
        turned.vectors[CARRIED] = [np.array(contents.feature_names, object)]

    def rows() -> Iterator[Rows]:
        blocks: Iterator[Any] = blocks_of(contents.rows, request.block_bytes)
        first = next(blocks)
        yield from (_sparse if is_sparse(first) else _dense)(chain([first], blocks), request)
        turned.vectors |= {what: contents.vectors[what] for what in contents.answered}
        if names := contents.vectors.get(CARRIED):
            turned.feature_names = list(map(str, chain(*names)))

    turned.rows = rows()
    return turned


def _dense(blocks: Iterator[np.ndarray], request: Request) -> Iterator[Rows]:
    with tempfile.TemporaryDirectory(prefix="dhub-transposed-") as folder:
        path, height = Path(folder, "rows"), 0
        with path.open("wb") as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block).data)
                height += len(block)
        shape = block.size // len(block), height
        source = ColumnMajorSource(replace(request, url=str(path)), shape, block.dtype, 0)
        yield from blocks_of(source, request.block_bytes)


def _sparse(blocks: Iterator[Any], request: Request) -> Iterator[Rows]:
    from dhub.storage.inputs.sparse import Triplets, sorted_blocks

    with tempfile.TemporaryFile(prefix="dhub-transposed-") as file:
        height = width = count = 0
        for block in (rows.tocoo() for rows in blocks):
            for part in (block.col, block.row.astype(np.int64) + height, block.data):
                np.save(file, part)
            height, width, count = height + block.shape[0], max(width, block.shape[1]), count + 1

        def triplets() -> Triplets:
            file.seek(0)
            return ((np.load(file), np.load(file), np.load(file)) for _ in range(count))

        yield from sorted_blocks(request, (width, height), triplets)
