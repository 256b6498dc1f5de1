"""Several files as one matrix."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import EmptyError, listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.excerpts import excerpts
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.inputs.roles import TEXTS
from dhub.storage.inputs.sources import StackedSource, blocks_of
from dhub.storage.locations import absolute, redact
from dhub.storage.source import Source
from dhub.storage.texts import TextSpool

_NEVER_DATA = (".md", ".json", ".crc", ".yaml", ".yml", "/license", "/readme", "/readme.txt")
_NUMBERING = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{6,}|\d+")
_PART_OF_A_TASK = re.compile(
    r"(?<![a-z])(train|test|val|valid|validation|dev|query|queries|corpus|base|labels?)(?![a-z])"
)
_JSON_PART = re.compile(r"/(part-[^/]*|\d+)\.json$")


def read_shards(
    request: Request,
    urls: list[str],
    read_file: Callable[[Request], Contents],
    format_by_name: Callable[[str], str | None],
) -> Contents:
    chosen = data_files(request, urls, format_by_name)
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
        # One 1-D array for each item.
        alike = len(sources) > 1 and {source.shape for source in sources} == {(sources[0].shape[0], 1)}
        if alike and first.format == "npy" and "one-feature" not in request.options.accept:
            whole.rows = (source.read(0, source.shape[0]).T for source in sources)
    else:
        whole.rows = shards.blocks(part for group in (parts, opened) for part in group)
    return whole


def _given(part: Contents) -> list[str]:
    """pandas saves an index with one shard and not with the next, so what is carried may differ."""
    return sorted(what for what in part.vectors if not what.startswith(CARRIED))


def _is_dense_source(part: Contents) -> bool:
    return isinstance(part.rows, Source) and part.rows.nnz is None


def data_files(request: Request, urls: list[str], format_by_name: Callable[[str], str | None]) -> list[str]:
    """The shards, without the labels, ids and notes that lie beside them."""
    beside = {absolute(name) for name in request.wanted.values()} | request.others
    inside = tuple(f"{url}/" for url in beside if url.startswith(f"{request.url}/"))
    urls = [url for url in urls if url not in beside and not url.startswith(inside)] or urls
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
        _check_one_kind(request, urls)
        _check_complete(request, urls)
    if not urls:
        raise InputError(f"{request.name} has no data files.")
    return urls


def _check_one_kind(request: Request, urls: list[str]) -> None:
    """Shards are numbered in one series. Two series side by side, or a training and a test set, are two inputs."""
    series: dict[str, set[tuple[str, ...]]] = {}
    for name in (re.sub(r"[^/]*=[^/]*/", "", url.removeprefix(request.url)).lstrip("/") for url in urls):
        series.setdefault(_NUMBERING.sub("*", name), set()).add(tuple(_NUMBERING.findall(name)))
    numberings = [frozenset(numbers) for numbers in series.values() if numbers != {()}]
    parts = {frozenset(_PART_OF_A_TASK.findall(pattern.lower())) for pattern in series}
    if len(parts) > 1 or len(set(numberings)) < len(numberings):
        request.options.doubt(
            "mixed-files",
            f"{request.name} seems to hold files of several kinds: {listed(list(series), 6)}. Name one kind, "
            f"as in {shlex.quote(request.name.rstrip('/') + '/' + next(iter(series)))}.",
        )


def _check_complete(request: Request, urls: list[str]) -> None:
    """Names such as train-00001-of-00004 state how many shards there are."""
    series: dict[tuple[str, str], set[int]] = {}
    for found in filter(None, (re.fullmatch(r"(.*?)(\d+)[-_]of[-_](\d+)[^/]*", url) for url in urls)):
        series.setdefault((found[1], found[3]), set()).add(int(found[2]))
    for (_, total), numbers in series.items():
        if len(numbers) < int(total):
            first = 1 if int(total) in numbers else 0
            absent = (f"{at:0{len(total)}}" for at in range(first, first + int(total)) if at not in numbers)
            raise InputError(
                f"{request.name} has {len(numbers):,} of its {int(total):,} shards, and lacks "
                f"{', '.join(islice(absent, 12))}. Fetch them, or name those that you mean with a glob."
            )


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
        self._texts = TextSpool()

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
                ("labels and ids", _given(part), _given(first)),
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
            kept: list[Any] = pieces
            if what == TEXTS:
                kept = [self._texts.added(excerpts(each, f"texts of {self._names[id(part)]}")) for each in pieces]
            self.vectors.setdefault(what, []).extend(kept)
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
