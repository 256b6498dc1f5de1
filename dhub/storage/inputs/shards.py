"""Several files as one matrix."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError, listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.sources import StackedSource, blocks_of
from dhub.storage.locations import absolute, redact
from dhub.storage.source import Source

_NEVER_DATA = (".md", ".json", ".crc", ".yaml", ".yml", "/license", "/readme", "/readme.txt")
_JSON_PART = re.compile(r"/(part-[^/]*|\d+)\.json$")


def read_shards(
    request: Request,
    urls: list[str],
    read_file: Callable[[Request], Contents],
    format_by_name: Callable[[str], str | None],
) -> Contents:
    chosen = _data_files(request, urls, format_by_name)
    shards = _Shards(request, read_file)
    opened = shards.open_all(chosen)
    first = next(opened, None)
    if first is None:
        raise EmptyError(f"{request.name} is empty: its {len(chosen):,} files have 0 rows.")
    skipped = [f"file {redact(url).rpartition('/')[2]}" for url in sorted(set(urls) - set(chosen))]
    whole = replace(first, left_out=first.left_out + skipped, vectors=shards.vectors, warnings=shards.warnings)
    whole.format = f"{first.format}, {len(chosen):,} {'file' if len(chosen) == 1 else 'files'}"
    # Shards that must be streamed are opened one by one, since each may hold a file open.
    parts = [first]
    while _is_dense_source(parts[-1]) and (part := next(opened, None)) is not None:
        parts.append(part)
    if _is_dense_source(parts[-1]):
        sources = [part.rows for part in parts if isinstance(part.rows, Source)]
        for part, source in zip(parts, sources, strict=True):
            shards.check_width(part, source.shape[1])
            shards.collect(part)
        whole.rows = StackedSource(sources, request.name)
    else:
        whole.rows = shards.blocks(part for group in (parts, opened) for part in group)
    return whole


def _is_dense_source(part: Contents) -> bool:
    return isinstance(part.rows, Source) and part.rows.nnz is None


def _data_files(request: Request, urls: list[str], format_by_name: Callable[[str], str | None]) -> list[str]:
    """The shards, without the labels, ids and notes that lie beside them."""
    beside = {absolute(name) for name in request.wanted.values()}
    urls = [url for url in urls if url not in beside]
    if files.exists(request.url):  # a folder; a glob means what it matches
        formats = {url: format_by_name(url) for url in urls}
        known = sorted({found for found in formats.values() if found})
        wanted = request.options.format
        # Beside other shards, JSON Lines are texts or metadata, and the rest were made from the shards.
        for extra in ("jsonl", "ibin", "faiss"):
            if len(known) > 1 and wanted != extra and not (extra == "faiss" and "csv" in known):
                known = [found for found in known if found != extra]
        if len(known) > 1 and wanted not in known:
            raise InputError(f"{request.name} mixes {listed(known)} files. Choose with --format or a glob.")
        if known and wanted in (None, *known):
            urls = [url for url in urls if formats[url] == (wanted or known[0])]
        # Spark and Dask call their JSON Lines part-0.json or 0.json.
        urls = [url for url in urls if not url.lower().endswith(_NEVER_DATA)] or list(filter(_JSON_PART.search, urls))
    if not urls:
        raise InputError(f"{request.name} has no data files.")
    return urls


class _Shards:
    """Holds each shard to the first one's columns."""

    def __init__(self, request: Request, read_file: Callable[[Request], Contents]) -> None:
        self._request, self._read_file = request, read_file
        self._names: dict[int, str] = {}
        self._first_name = ""
        self._flaws: set[str] = set()
        self._width: int | None = None
        self.vectors: dict[str, list[np.ndarray]] = {}
        self.warnings: list[str] = []

    def open_all(self, urls: list[str]) -> Iterator[Contents]:
        first, options = None, self._request.options
        for url in urls:
            name = redact(url)
            try:
                part = self._read_file(replace(self._request, url=url, name=name, options=options))
            except EmptyError:
                continue
            if first is None:
                first, self._first_name, options = part, name, replace(options, **part.settled)
            for what, own, expected in (
                ("columns", part.feature_names or [], first.feature_names or []),
                ("arrays", [str(part.key)], [str(first.key)]),
                ("labels and ids", sorted(part.vectors), sorted(first.vectors)),
            ):
                if own != expected:
                    raise InputError(
                        f"The shards differ in their {what}: {name} has {listed(own) or 'none'}, "
                        f"and {self._first_name} has {listed(expected) or 'none'}."
                    )
            self._names[id(part)] = name
            yield part

    def check_width(self, part: Contents, width: int) -> None:
        self._width = self._width or width
        if width != self._width and part.format != "libsvm":  # whose width is only the largest index so far
            raise InputError(
                f"The shards differ in width: {self._names[id(part)]} has {width:,} features and "
                f"{self._first_name} has {self._width:,}. A glob can choose among the files."
            )

    def collect(self, part: Contents) -> None:
        for what, pieces in part.vectors.items():
            self.vectors.setdefault(what, []).extend(pieces)
        # A thousand shards with one flaw get one warning, which names the first of them.
        for message in part.warnings:
            if (flaw := message.replace(self._names[id(part)], "")) not in self._flaws:
                self._flaws.add(flaw)
                self.warnings.append(message)

    def blocks(self, parts: Iterator[Contents]) -> Iterator[Rows]:
        for part in parts:
            for block in blocks_of(part.rows, self._request.block_bytes):
                self.check_width(part, block.shape[1] if block.ndim == 2 else 1)
                yield block
            self.collect(part)
