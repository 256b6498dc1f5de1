"""10x Genomics' counts. They are stored as features × cells, and read with cells as rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs import text
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.locations import redact
from dhub.storage.texts import TextSpool

_GENES = "Gene Expression"


def companions(url: str) -> dict[str, str]:
    """The lists of barcodes and features beside a matrix.mtx. Archives give all three names one prefix."""
    found: dict[str, str] = {}
    if match := re.fullmatch(r"(.*)matrix\.mtx(?:\.\w+)?(\?.*|::.*)?", url):
        for role, stem in (("barcodes", "barcodes"), ("features", "genes"), ("features", "features")):
            beside = (f"{match[1]}{stem}.tsv{ending}{match[2] or ''}" for ending in ("", ".gz"))
            if present := next(filter(files.exists, beside), None):
                found[role] = present
    return found


def read_companions(request: Request) -> tuple[np.ndarray | None, np.ndarray | None, list[str] | None]:
    """Each cell's barcode and each feature's type and name, as far as files beside the matrix give them."""
    urls = companions(request.url)

    def rows(role: str) -> Iterator[list[str]]:
        lines = text.lines(replace(request, url=urls[role], name=redact(urls[role])))
        return (line.strip("\n").split("\t") for line in lines if line.strip())

    barcodes = TextSpool(row[0] for row in rows("barcodes")).finish() if "barcodes" in urls else None
    features = list(rows("features")) if "features" in urls else []
    typed = features and all(len(row) > 2 for row in features)
    names = [row[:2][-1] for row in features] or None
    return barcodes, np.array([row[2] for row in features]) if typed else None, names


def cells(
    request: Request, blocks: Iterator[Any], shape: tuple[int, int], barcodes: Any, kinds: np.ndarray | None, names: Any
) -> Contents:
    """Counts of genes, antibodies and peaks share a file and no scale, so `--key` chooses one type."""
    contents = Contents("10x", blocks, vectors={} if barcodes is None else {"ids": [barcodes]})
    if names is not None and len(names) == shape[1]:
        contents.feature_names = _made_unique(names)
    if kinds is None:
        return contents
    if len(kinds) != shape[1]:
        raise InputError(f"{request.name} has {shape[1]:,} features, and its list of them has {len(kinds):,}.")
    counts = dict(zip(*(part.tolist() for part in np.unique(kinds, return_counts=True)), strict=True))
    key = request.options.key or (next(iter(counts)) if len(counts) == 1 else _GENES)
    if key not in counts:
        raise InputError(f"{request.name} has no features of the type {key!r}. --key takes: {listed(list(counts))}.")
    contents.key = key
    contents.left_out = [f"{kind} ({count:,} features)" for kind, count in counts.items() if kind != key]
    if contents.left_out:
        chosen = np.flatnonzero(kinds == key)
        contents.feature_names = contents.feature_names and [contents.feature_names[at] for at in chosen]
        contents.rows = (block[:, chosen] for block in blocks)
    return contents


def _made_unique(names: Any) -> list[str]:
    """A gene's symbol may occur twice. scanpy calls the second NAME-1."""
    seen: Counter[str] = Counter()
    unique = []
    for name in map(str, names):
        unique.append(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique
