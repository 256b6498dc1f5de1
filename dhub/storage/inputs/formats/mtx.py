"""Matrix Market files, alone or in a folder of 10x Genomics."""

from __future__ import annotations

import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs import text
from dhub.storage.inputs.checks import matrix_shape
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats import tenx
from dhub.storage.inputs.sparse import Triplets, sorted_blocks
from dhub.storage.inputs.stored import format_by_name
from dhub.storage.locations import is_local, redact

_BANNER = re.compile(
    r"%%?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern)"
    r"\s+(general|symmetric|skew-symmetric)"
)
_ENTRY = np.dtype([("row", np.int64), ("column", np.int64), ("value", np.float64)])


@dataclass(frozen=True)
class _Header:
    dense: bool
    field: str
    #: The factor by which an entry also stands across the diagonal, or 0 if it does not.
    mirror: int
    shape: tuple[int, int]
    entries: int
    last_line: int
    from_cell_ranger: bool


def read(request: Request) -> Contents:
    others: list[str] = []
    if (urls := files.expand(request.url)) != [request.url]:
        url = min((url for url in urls if format_by_name(url) == "mtx"), key=lambda url: url.count("/"))
        used = {url, *tenx.companions(url).values()}
        others = [other for other in urls if other not in used]
        request = replace(request, url=url, name=redact(url))
    header = _read_header(request)
    barcodes, kinds, names = tenx.read_companions(request)
    cells_are_columns = header.from_cell_ranger or barcodes is not None
    if barcodes is not None and len(barcodes) != header.shape[1]:
        if len(barcodes) != header.shape[0]:
            raise InputError(
                f"{request.name} is {header.shape[0]:,} × {header.shape[1]:,}, "
                f"and the barcodes beside it name {len(barcodes):,} cells."
            )
        cells_are_columns = False
    if not (cells_are_columns or barcodes is not None or request.options.transpose):
        _check_orientation(request, header.shape)
    shape = matrix_shape(request.name, header.shape[:: -1 if cells_are_columns else 1], sparse=not header.dense)
    blocks = _blocks(request, header, shape, cells_are_columns)
    contents = Contents("matrix market", blocks)
    if cells_are_columns or barcodes is not None:
        contents = tenx.cells(request, blocks, shape, barcodes, kinds, names)
    contents.left_out += [f"file {redact(url).rpartition('/')[2]}" for url in others]
    return contents


def _check_orientation(request: Request, shape: tuple[int, int]) -> None:
    """Lists of cells or genes beside the matrix tell which way round it is."""
    folder = request.url.rpartition("/")[0]
    for name in sorted(files.entries(folder)) if shape[0] != shape[1] and is_local(folder) else ():
        if found := re.search(r"(?:(cell|barcode)|gene|feature).*\.(tsv|txt|csv)(\.gz)?$", name, re.IGNORECASE):
            count = sum(1 for _ in text.lines(replace(request, url=files.child(folder, name), name=name)))
            if count - shape[1 if found[1] else 0] in (0, 1):  # it may have a header
                what = "column" if found[1] else "row"
                request.options.doubt(
                    "orientation",
                    f"{name} has a line for each {what} of {request.name}, so the cells seem to be its columns. "
                    "Pass --transpose to take them as the points.",
                )


def _read_header(request: Request) -> _Header:
    lines = ((number, line.strip()) for number, line in enumerate(text.lines(request), 1) if line.strip())
    first = next(lines, (0, ""))[1]
    if not (banner := _BANNER.fullmatch(first.lower())):
        raise InputError(
            f"{request.name} starts with {first[:60]!r}. A Matrix Market file of real numbers starts with a line "
            "like '%%MatrixMarket matrix coordinate real general'."
        )
    layout, field, symmetry = banner.groups()
    dense, mirror = layout == "array", {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry]
    from_cell_ranger = False
    for number, line in lines:
        if line.startswith("%"):
            from_cell_ranger |= line.startswith("%metadata_json")
            continue
        counts = [int(count) if re.fullmatch("[0-9]{1,18}", count) else -1 for count in line.split()]
        if len(counts) != (2 if dense else 3) or min(counts) < 0 or (mirror and counts[0] != counts[1]):
            raise InputError(f"{request.name}, line {number:,}, is not the size of a {symmetry} {layout} matrix.")
        rows, columns = counts[:2]
        entries = counts[2] if not dense else rows * (rows + mirror) // 2 if mirror else rows * columns
        return _Header(dense, field, mirror, (rows, columns), entries, number, from_cell_ranger)
    raise InputError(f"{request.name} is truncated: it ends before the line that gives its size.")


def _blocks(request: Request, header: _Header, shape: tuple[int, int], transposed: bool) -> Iterator[Rows]:
    # Sorting takes two passes, and parsing is the slow part, so the entries wait in a file.
    with tempfile.TemporaryFile(prefix="dhub-mtx-") as parsed:
        largest = 0.0
        for entries in _entries(request, header):
            parsed.write(entries.tobytes())
            largest = max(largest, abs(entries["value"]).max(initial=0))
        dtype = np.int32 if header.field not in ("real", "double") and largest < 2**31 else np.float64

        def triplets() -> Triplets:
            parsed.seek(0)
            while raw := parsed.read(request.block_rows(_ENTRY.itemsize) * _ENTRY.itemsize):
                entries = np.frombuffer(raw, _ENTRY)
                rows, columns = (entries[part] for part in ("row", "column")[:: -1 if transposed else 1])
                values = entries["value"].astype(dtype)
                yield rows, columns, values
                if header.mirror:
                    apart = rows != columns
                    yield columns[apart], rows[apart], values[apart] * header.mirror

        for block in sorted_blocks(request, shape, triplets):
            yield block.toarray() if header.dense else block


def _entries(request: Request, header: _Header) -> Iterator[np.ndarray]:
    seen = 0
    for number, block in text.blocks(request, request.block_bytes // 16, header.last_line + 1):
        entries = _checked(request.name, header, block.split("\n"), number, seen)
        seen += len(entries)
        yield entries
    if seen < header.entries:
        raise InputError(f"{request.name} is truncated: it has {seen:,} of its {header.entries:,} entries.")


def _checked(name: str, header: _Header, lines: list[str], number: int, seen: int) -> np.ndarray:
    """The entries of the lines from `number` on. Halving finds the first line at fault."""
    try:
        return _parse(header, lines, seen)
    except InputError as fault:
        if len(lines) == 1:
            raise InputError(f"{name}, line {number:,}, is {lines[0].strip()[:60]!r}, {fault}.") from None
    half = len(lines) // 2
    first = _checked(name, header, lines[:half], number, seen)
    return np.concatenate([first, _checked(name, header, lines[half:], number + half, seen + len(first))])


def _parse(header: _Header, lines: list[str], seen: int) -> np.ndarray:
    """SciPy's reader would hold the whole matrix, and takes 3,5 for 3."""
    parts = (["row", "column"] if not header.dense else []) + (["value"] if header.field != "pattern" else [])
    try:
        with warnings.catch_warnings(action="ignore"):  # of lines that are all blank
            found = np.loadtxt(lines, [(part, _ENTRY[part]) for part in parts], comments="%", ndmin=1)
    except ValueError:
        raise InputError(f"and an entry must be plain numbers between spaces: {' '.join(parts)}") from None
    if seen + len(found) > header.entries:
        raise InputError(f"past the {header.entries:,} entries that the file promises")
    entries = np.ones(len(found), _ENTRY)
    if header.dense:
        entries["row"], entries["column"] = _places(header, np.arange(seen, seen + len(found)))
    for part in parts:
        entries[part] = found[part] - (0 if part == "value" else 1)
    for part, size in zip(("row", "column"), header.shape, strict=True):
        if ((entries[part] < 0) | (entries[part] >= size)).any():
            raise InputError(f"and the {part}s go from 1 to {size:,}")
    if header.field.endswith("integer") and (entries["value"] != np.round(entries["value"])).any():
        raise InputError("and the file promises whole numbers")
    return entries


def _places(header: _Header, positions: np.ndarray) -> tuple[Any, Any]:
    """A dense matrix is listed column by column, and a symmetric one from the diagonal down."""
    rows, columns = header.shape
    if not header.mirror:
        return positions % rows, positions // rows
    tops = np.arange(columns) + (1 if header.mirror < 0 else 0)
    starts = np.cumsum(rows - tops) - (rows - tops)
    column = np.searchsorted(starts, positions, "right") - 1
    return tops[column] + positions - starts[column], column
