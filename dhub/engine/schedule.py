"""The order of a pass's tasks. It has no barriers: a block is merged as soon as its own inputs are there."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache

from dhub.engine.grid import Cell, Grid


@dataclass(frozen=True)
class Visit:
    """Fold the pairs of one cell."""

    name: str
    cell: Cell
    wave: int
    #: For each block that the cell serves, the checkpoint of its latest merged result, to prune by.
    earlier: tuple[str | None, ...]


@dataclass(frozen=True)
class Merge:
    """Add a wave's partial results to a block's result."""

    name: str
    block: int
    wave: int
    earlier: str | None
    #: Each visit's checkpoint, and which of the blocks that it serves this one is.
    partials: tuple[tuple[str, int], ...]


class Schedule:
    """Hands out steps and learns of their ends. It touches no storage, so a simulation can drive it too.

    `saved` are the checkpoints of an earlier run. If `final`, each visit is a whole result and nothing is merged.
    """

    def __init__(self, name: str, grid: Grid, final: bool, saved: Container[str] = ()) -> None:
        self._name, self._grid, self._final, self._saved = name, grid, final, saved
        self._waves, blocks = grid.waves(), range(len(grid.rows))
        self._merged = [
            max((wave for wave in range(len(self._waves)) if self._state(wave, block) in saved), default=-1)
            for block in blocks
        ]
        self._arrived, self._readers = Counter[tuple[int, int]](), Counter[str | None]()
        self._merges, self._merging = deque[Merge](), set[int]()
        self._queues: dict[str, deque[tuple[Cell, int]]] = {}
        self._super_blocks = self._remaining()
        self._awaited = cache(lambda band, wave: len(grid.cells_of(band * grid.super_block, self._waves[wave])))
        #: Pairs that an earlier run finished, as far as they have been passed.
        self.resumed = 0.0
        #: Checkpoints that no step will read again.
        self.obsolete: list[str] = []

    @property
    def results(self) -> list[str]:
        rows, columns = range(len(self._grid.rows)), range(len(self._grid.columns))
        if self._final:
            return [self._partial((block, other)) for block in rows for other in columns]
        return [self._state(len(self._waves) - 1, block) for block in rows]

    def _partial(self, cell: Cell) -> str:
        return f"{self._name}.task{cell[1]}.{cell[0]}"

    def _state(self, wave: int, block: int) -> str:
        return f"{self._name}.wave{wave}.{block}"

    def _latest(self, block: int) -> str | None:
        return self._state(self._merged[block], block) if self._merged[block] >= 0 else None

    def _remaining(self) -> Iterator[deque[tuple[Cell, int]]]:
        for wave, offsets in enumerate(self._waves):
            for super_block in self._grid.super_blocks(offsets):
                missing = deque[tuple[Cell, int]]()
                for cell in super_block:
                    if self._partial(cell) in self._saved or self._is_merged(cell, wave):
                        self.resumed += self._grid.pairs(cell)
                        self._arrive(cell, wave)
                    else:
                        missing.append((cell, wave))
                if missing:
                    yield missing

    def _is_merged(self, cell: Cell, wave: int) -> bool:
        return all(self._merged[block] >= wave for block in self._grid.served_by(cell))

    def _arrive(self, cell: Cell, wave: int) -> None:
        for block in () if self._final else self._grid.served_by(cell):
            if self._merged[block] < wave:
                self._arrived[block, wave] += 1
                self._merge_if_ready(block)

    def _merge_if_ready(self, block: int) -> None:
        wave = self._merged[block] + 1
        if block in self._merging or not self._arrived[block, wave]:
            return
        if self._arrived[block, wave] == self._awaited(block // self._grid.super_block, wave):
            cells = self._grid.cells_of(block, self._waves[wave])
            partials = tuple((self._partial(cell), self._grid.served_by(cell).index(block)) for cell in cells)
            self._merging.add(block)
            self._merges.append(Merge(self._state(wave, block), block, wave, self._latest(block), partials))

    def take(self, place: str) -> Visit | Merge | None:
        """Merges come first, since they free storage and tighten the thresholds that later visits prune by."""
        queue = self._queues.setdefault(place, deque())
        if not queue and not self._merges:
            queue.extend(next(self._super_blocks, deque()) or self._stolen())
        if self._merges:
            return self._merges.popleft()
        if not queue:
            return None
        cell, wave = queue.popleft()
        earlier = tuple(map(self._latest, self._grid.served_by(cell)))
        self._readers.update(earlier)
        return Visit(self._partial(cell), cell, wave, earlier)

    def _stolen(self) -> list[tuple[Cell, int]]:
        """Half of the longest queue, which may be that of a worker that has gone."""
        longest = max(self._queues.values(), key=len)
        return [longest.pop() for _ in range((len(longest) + 1) // 2)]

    def done(self, step: Visit | Merge) -> None:
        if isinstance(step, Visit):
            self._readers.subtract(step.earlier)
            for block, state in zip(self._grid.served_by(step.cell), step.earlier, strict=True):
                self._retire(block, state)
            self._arrive(step.cell, step.wave)
            return
        self._merged[step.block] = step.wave
        self._merging.remove(step.block)
        del self._arrived[step.block, step.wave]
        self._retire(step.block, step.earlier)
        cells = self._grid.cells_of(step.block, self._waves[step.wave])
        self.obsolete += [self._partial(cell) for cell in cells if self._is_merged(cell, step.wave)]
        self._merge_if_ready(step.block)

    def _retire(self, block: int, state: str | None) -> None:
        if state and state != self._latest(block) and not self._readers[state]:
            self.obsolete.append(state)
