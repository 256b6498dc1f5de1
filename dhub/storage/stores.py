"""What converted stores and result stores share: a zarr group of chunked arrays, and text among them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np

from dhub.storage import files
from dhub.storage.chunks import ChunkWriter
from dhub.storage.locks import LOCK_NAME, exclusive
from dhub.storage.source import Source
from dhub.storage.texts import Texts, encoded

_DRAFT = ".dhub-partial"


@contextmanager
def drafting(url: str) -> Iterator[str]:
    """Where to write a folder that is to replace `url`. What a killed run left there is cleared first."""
    folder = url + _DRAFT
    with exclusive(folder):
        try:
            for name in files.entries(folder) - {LOCK_NAME}:
                files.remove(files.child(folder, name))
            yield files.child(folder, "new")
        finally:
            with suppress(OSError):
                files.remove(folder)


def clear_draft(url: str) -> None:
    if files.exists(url + _DRAFT):
        with drafting(url):
            pass


def write_group(url: str, attributes: Mapping[str, Any]) -> None:
    """Written last, a group's attributes are what makes a store readable."""
    files.make_folder(url)
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    files.write_whole(files.child(url, "zarr.json"), [json.dumps(group).encode()])


def write_array(url: str, name: str, values: np.ndarray | Source) -> dict[str, dict[str, Any]]:
    """Stream `values` into the group at `url`, and describe each array written. Text takes two."""
    if isinstance(values, Texts):  # whose bytes need no decoding
        return _write_text(url, name, values)
    blocks: Iterable[Any] = [values]
    if isinstance(values, Source):
        blocks = (values.read(*span) for span in values.spans(0, values.shape[0]))
    if values.dtype == object:
        return _write_text(
            url, name, chain.from_iterable(block.ravel() if block.ndim > 1 else block for block in blocks)
        )
    writer = ChunkWriter(files.child(url, name), values.dtype, values.shape[1:])
    for block in blocks:
        writer.append(block)
    return {name: writer.finish()}


def _write_text(url: str, name: str, texts: Iterable[str]) -> dict[str, dict[str, Any]]:
    offsets = ChunkWriter(files.child(url, f"{name}_offsets"), np.dtype(np.int64))
    utf8 = ChunkWriter(files.child(url, f"{name}_utf8"), np.dtype(np.uint8))
    offsets.append(np.zeros(1, np.int64))
    for lengths, joined in encoded(texts):
        offsets.append(utf8.rows + np.cumsum(lengths))
        utf8.append(joined)
    return {f"{name}_offsets": offsets.finish(), f"{name}_utf8": utf8.finish()}
