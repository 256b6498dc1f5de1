"""The geometry of a pass: blocks of rows, the pairs of blocks that are its tasks, and the panels of a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

#: The most tasks per slot between two merges of a block, which bounds the partial results in storage.
_WIDEST_WAVE = 16
SHORTEST_PANEL = 4

#: A row block and a column block, by their numbers.
Cell = tuple[int, int]
Cut = Callable[[range], list[range]]


@dataclass(frozen=True)
class Blocks:
    count: int
    step: int

    def __len__(self) -> int:
        return -(-self.count // self.step)

    def __getitem__(self, at: int) -> range:
        start = range(0, self.count, self.step)[at]
        return range(start, min(start + self.step, self.count))

    def __iter__(self) -> Iterator[range]:
        return (self[at] for at in range(len(self)))


@dataclass(frozen=True)
class Grid:
    """Cells are handed out in square super-blocks, column by column: a process keeps a few blocks while others pass."""

    rows: Blocks
    columns: Blocks
    #: Whether only the cells on and above the diagonal exist, each of which serves both of its blocks.
    symmetric: bool
    #: The slots that the waves were sized for.
    slots: int
    #: Blocks along a super-block's side.
    super_block: int = 1

    @property
    def tasks(self) -> int:
        count = len(self.rows)
        return count * (count + 1) // 2 if self.symmetric else count * len(self.columns)

    @cached_property
    def _bands(self) -> tuple[Blocks, Blocks]:
        return Blocks(len(self.rows), self.super_block), Blocks(len(self.columns), self.super_block)

    def waves(self) -> list[range]:
        """Ranges of offsets, counted in super-blocks. They start short, since what one wave finds prunes the next."""
        rows, columns = self._bands
        last = len(rows) // 2 + 1 if self.symmetric else len(columns)
        waves, rounds = [range(0)], 1
        while (start := waves[-1].stop) < last:
            width = max(rounds * self.slots // len(self.rows), min(rounds // 2, 4)) // self.super_block
            waves.append(range(start, min(start + max(width, 1), last)))
            rounds = min(2 * rounds, _WIDEST_WAVE)
        return waves[1:]

    def _partner(self, band: int, offset: int) -> int | None:
        if not self.symmetric:
            return offset
        count = len(self._bands[0])
        return None if 2 * offset == count and band >= offset else (band + offset) % count

    def _cell(self, block: int, other: int) -> Cell:
        return (other, block) if self.symmetric and other < block else (block, other)

    def super_blocks(self, offsets: range) -> Iterator[list[Cell]]:
        rows, columns = self._bands
        for offset in offsets:
            for band, blocks in enumerate(rows):
                if self.symmetric and not offset:
                    yield [(block, block + gap) for gap in range(len(blocks)) for block in blocks[: len(blocks) - gap]]
                elif (partner := self._partner(band, offset)) is not None:
                    yield [self._cell(block, other) for other in columns[partner] for block in blocks]

    def cells_of(self, block: int, offsets: range) -> list[Cell]:
        """The cells of a wave that add to a row block's result."""
        (rows, columns), band = self._bands, block // self.super_block
        bands = list(offsets)
        if self.symmetric:
            bands = sorted({(band + sign * offset) % len(rows) for offset in offsets for sign in (1, -1)})
        return [self._cell(block, other) for each in bands for other in columns[each]]

    def served_by(self, cell: Cell) -> list[int]:
        return list(cell) if self.symmetric and cell[0] != cell[1] else [cell[0]]

    def pairs(self, cell: Cell) -> float:
        return (
            len(self.rows[cell[0]]) * len(self.columns[cell[1]]) / (2 if self.symmetric and cell[0] == cell[1] else 1)
        )


def cut(rows: range, most: int, chunk_rows: int = 1) -> list[range]:
    """Parts of at most `most` rows: equal ones, or where it spares decoding a chunk twice, whole chunks."""
    if len(rows) > most >= chunk_rows > 1:
        first = (rows.start + most) // chunk_rows * chunk_rows
        edges = [rows.start, *range(first, rows.stop, most - most % chunk_rows), rows.stop]
        return [range(*both) for both in pairwise(edges)]
    step = -(-len(rows) // -(-len(rows) // most)) if rows else 1
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def walk(rows: range, columns: range, diagonal: bool, left: Cut, right: Cut) -> Iterator[tuple[range, list[range]]]:
    """Each left panel of a task, with the right panels that pass it. The diagonal meets each pair of rows once."""
    for long in left(rows):
        if not diagonal:
            yield long, right(columns)
            continue
        own, later = right(long), right(range(long.stop, columns.stop))
        if own == [long]:
            yield long, own + later
            continue
        for at, part in enumerate(own):
            yield part, own[at:]
        if later:
            yield long, later
