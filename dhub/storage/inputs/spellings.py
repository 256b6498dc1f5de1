"""The ways in which a whole vector is written into one cell of text."""

from __future__ import annotations

import re

_FLOAT = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = re.compile(rf"\s*(?:{_FLOAT}|[-+]?(?:nan|inf(?:inity)?)|null|none|na|\.\.\.|…|)\s*", re.IGNORECASE)
#: Such as `[`, `[[`, `{`, `array([`, `tensor([[`, `c(` and `DenseVector([`, `{values: [` and Postgres' `[0:767]={`.
_OPENING = re.compile(r"\s*(?:\[\d+:\d+\]=|\{\s*\w+:\s*(?=\[)|[A-Za-z][\w.]*(?=[\[(]))?[\[({<][\[({\s]*")
_CLOSING = re.compile(r"[\])}>\s]+(?:,\s*[a-z_]+=[^\[\]]*\)\s*)?")
_SCALAR = re.compile(r"(?:np|numpy)\.\w+\(([^()]*)\)")
_SPARK_SPARSE = re.compile(r"\s*\((?P<size>\d+),\s*\[(?P<indices>[\d,\s]*)\],\s*\[(?P<values>[^\]]*)\]\)\s*")
_PGVECTOR_SPARSE = re.compile(r"\s*\{([^{}]*)\}/(\d+)\s*")
_LOOSE_NUMBER = re.compile(rf"(?<![\w.]){_FLOAT}")
_ENCODED = re.compile(r"(?=.*[\d+=])(?:data:\S*base64,)?[A-Za-z0-9+/=_\\\n-]{44,}|b['\"].{32,}", re.DOTALL)
_DIGEST = re.compile(r"(?=.*[a-f])[0-9a-f]{64}|(?:data:\S*base64,)?(?:iVBORw0|/9j/).*", re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
#: This many characters show what a longer text is made of.
_ENOUGH = 1024


def is_bits(cell: str) -> bool:
    return len(cell) >= 8 and not cell.strip("01")


def body_of(cell: str) -> str | None:
    """The numbers of a dense vector and what separates them; None if a bracket is not closed."""
    if is_bits(cell):
        return ",".join(cell)
    if "y" in cell or "p" in cell:  # a list of NumPy's scalars
        cell = _SCALAR.sub(r"\1", cell)
    if '"' in cell or "'" in cell:
        cell = cell.replace('"', "").replace("'", "")
    if not (opening := _OPENING.match(cell)):
        return cell.strip()
    ends = [at for mark in "])}>" if (at := cell.find(mark, opening.end())) >= 0]
    if not ends or not _CLOSING.fullmatch(cell, min(ends)):
        return None
    return cell[opening.end() : min(ends)].rstrip().removesuffix(",")


def separator_of(body: str) -> str | None:
    """None stands for any white space."""
    return next((mark for mark in ";|," if mark in body), None)


def sparse_parts(cell: str) -> tuple[int, list[int], list[str]] | None:
    """The size, indices from 0 and values of Spark's `(9,[0,4],[1.5,2])` or pgvector's `{1:1.5,5:2}/9`."""
    if found := _SPARK_SPARSE.fullmatch(cell):
        indices, values = (found[part].replace(",", " ").split() for part in ("indices", "values"))
        return int(found["size"]), list(map(int, indices)), values
    if found := _PGVECTOR_SPARSE.fullmatch(cell):
        pairs = [pair.partition(":") for pair in found[1].split(",") if pair.strip()]
        if all(index.strip().isdecimal() for index, _, _ in pairs):
            return int(found[2]), [int(index) - 1 for index, _, _ in pairs], [value for _, _, value in pairs]
    return None


def vector_width(cell: str, named: bool = False) -> int:
    """The length of the vector that a cell spells, or 0. `named` is whether its column's name promises one."""
    if sparse := sparse_parts(cell):
        return sparse[0]
    body = body_of(cell) or ""
    values = body.split(separator_of(body))
    ends = values[:24] + values[24:][-24:]
    filled = sum(value.strip() != "" for value in ends)
    if filled < 2 or not all(map(_VALUE.fullmatch, ends)):
        return 0
    # Without brackets, a few whole numbers are sooner a date or a telephone number.
    plausible = named or _OPENING.match(cell) or filled >= 8 or body.count(".") >= 2
    return len(values) if plausible else 0


def numbers_in(cell: str) -> int:
    """How many numbers text in an unknown spelling might hold; 0 for prose, names, dates, addresses and digests."""
    if len(cell) > _ENOUGH:
        return numbers_in(cell[:_ENOUGH]) * len(cell) // _ENOUGH
    numbers = _LOOSE_NUMBER.findall(cell)
    fractions = sum("." in number.rstrip(".") for number in numbers)
    if (fractions >= 4 and 5 * sum(map(len, numbers)) >= len(cell)) or (
        len(numbers) >= 12 and 4 * sum(map(len, numbers)) >= len(cell) and not re.fullmatch(r"[0-9a-f-]{36}", cell)
    ):
        return len(numbers)
    if cell.isdecimal():  # a string of bits
        return len(cell) if len(cell) >= 24 else 0
    short = len(cell) < 128 and not (len(cell) % 4 == 0 and _BASE64.fullmatch(cell)) and "\\" not in cell
    unbroken = len(cell) >= 256 and cell.isascii() and not re.search(r"\s|^\w+://", cell) and not cell.isalpha()
    encoded = unbroken or (_ENCODED.fullmatch(cell) and not short)
    return 3 * len(cell) // 4 if encoded and not _DIGEST.fullmatch(cell) else 0
