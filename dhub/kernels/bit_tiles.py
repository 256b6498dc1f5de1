"""Tiles for the metrics that count features: packed bits, and any values compared one by one."""

from __future__ import annotations

from functools import cache

from dhub.kernels.tiles import OFFSET, WIDE, Recipe, Terms
from dhub.kernels.vectors import F32, F64, I8, I32, Vec

#: A byte holds the count of this many bytes' bits.
_BLOCK = 31


def _count_differing(totals: list[Vec], x: Vec, y: Vec, p: Vec, one: Vec) -> list[Vec]:
    """Counts stay in bytes, which most CPUs count in far fewer steps than words."""
    gaps = x.op("xor", y).convert("bitcast", I8)
    counts = gaps.call(f"llvm.ctpop.v{gaps.lanes}i8")
    return [(totals[0].convert("bitcast", I8) + counts).convert("bitcast", I32)]


def _add_bytes(total: Vec, counts: Vec) -> Vec:
    halves = counts.op("and_", 0x00FF00FF) + counts.op("lshr", 8).op("and_", 0x00FF00FF)
    return total + halves.op("and_", 0xFFFF) + halves.op("lshr", 16)


def _count_unequal(totals: list[Vec], x: Vec, y: Vec, p: Vec, one: Vec) -> list[Vec]:
    return [totals[0] + x.compare("!=", y).choose(one, 0)]


def _share(total: Vec, terms: Terms) -> Vec:
    """OFFSET is 1 / the number of features."""
    return (total.convert("sitofp", F32) * terms.left(OFFSET)).times_plus(terms.shrink, terms.absolute_error)


def _share_of_union(total: Vec, terms: Terms) -> Vec:
    """OFFSET is a row's number of ones. Those of both rows and the differing bits make twice the union."""
    differing = total.convert("sitofp", F32)
    unions = (differing + terms.left(OFFSET) + terms.right(OFFSET)).max(1)
    return (differing + differing).op("fdiv", unions).times_plus(terms.shrink, terms.absolute_error)


@cache
def recipe(name: str, itemsize: int = 4) -> Recipe:
    if name == "unequal":
        return Recipe(F32 if itemsize == 4 else F64, 4, WIDE if itemsize == 4 else 1, _count_unequal, _share)
    bound = {"bits": _share, "sets": _share_of_union}[name]
    return Recipe(I32, 4, WIDE, _count_differing, bound, join=_add_bytes, block=_BLOCK)
