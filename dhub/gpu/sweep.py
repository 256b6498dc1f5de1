"""Screen all pairs of two panels on the GPU, and keep for each row the few that may enter its list."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from dhub.folds.slices import check_stop
from dhub.gpu import launch
from dhub.gpu.top_k import DeviceTopK, Pairs

#: A waiting pair with what sorting it takes, and a survivor with what unpacking and measuring it take.
WAITING_BYTES, SURVIVOR_BYTES = 128, 640
#: Per wanted neighbour, how many pairs may wait before they are narrowed.
MOST_WAITING = 3
#: A rectangle has at most this many pairs per survivor that a batch holds, and this many columns.
_PAIRS_PER_SURVIVOR, _WIDEST = 512, 32768
#: A screen is given up when it lets this share of the pairs through in vain, beside a few for each list place.
_WASTE_SHARE, _WASTE_PER_PLACE = 1 / 32, 4
_FASTEST_GROWTH = 64


class DeviceSweep:
    """A part that meets itself is both sides."""

    def __init__(self, left: DeviceTopK, right: DeviceTopK, batch: int) -> None:
        self._left, self._right, self._batch = left, right, batch
        self._directions = [(left, right)] if left is right else [(left, right), (right, left)]
        self._places = sum(top_k.places for top_k, _ in self._directions)
        self._screens = list(launch.SCREEN)
        self._terms: list[torch.Tensor] = []

    def run(self) -> None:
        """Stage by stage, all rows meet a longer prefix of the other side, and their thresholds fall."""
        m, n = self._left.rows.count, self._right.rows.count
        mirrored = self._right.wanted and self._right is not self._left
        # Columns that start at a multiple of 32 let the screen load their terms as vectors.
        seen, upto = 0, 32 * -(-self._left.wanted // 16)
        while seen < (min(m, n) if mirrored else n):
            rectangles = [(range(seen if self._right.wanted else 0, m), range(seen, min(upto, n)))]
            if mirrored:
                rectangles.append((range(seen, min(upto, m)), range(upto, n)))
            taken = self._stage(rectangles)
            if 8 * taken > self._places:
                self._narrow()
            # The next stage is sized to find about as many pairs as the lists have places.
            seen, upto = upto, upto * min(max(self._places // (taken + 1), 2), _FASTEST_GROWTH)
        self._narrow()

    def _stage(self, rectangles: list[tuple[range, range]]) -> int:
        """Returns how many of its pairs were within a row's threshold."""
        pairs = passed = taken = 0
        for rows, columns in (piece for rectangle in rectangles for piece in self._pieces(*rectangle)):
            check_stop()
            for i, j in self._survivors(self._screen(rows, columns)):
                check_stop()
                passed, taken = passed + len(i), taken + self._consider(i + rows.start, j + columns.start)
                if any(top_k.waiting > MOST_WAITING * top_k.places for top_k, _ in self._directions):
                    self._narrow()
            pairs += len(rows) * len(columns)
            if self._screens[1:] and passed - taken > _WASTE_SHARE * pairs + _WASTE_PER_PLACE * self._places:
                self._screens, self._terms = self._screens[1:], []
        return taken

    def _screen(self, rows: range, columns: range) -> torch.Tensor:
        left, right, precision = self._left, self._right, self._screens[0]
        terms = self._terms = self._terms or [top_k.terms(precision) for top_k, _ in self._directions]
        operands = left.rows.operands[precision], right.rows.operands[precision]
        return launch.screen(*operands, (terms[0], terms[-1]), rows, columns, left.form, left is right)

    def _pieces(self, rows: range, columns: range) -> Iterator[tuple[range, range]]:
        area = self._batch * _PAIRS_PER_SURVIVOR
        for left_edge in range(0, len(columns), _WIDEST):
            part = columns[left_edge : left_edge + _WIDEST]
            height = max(area // len(part), 1)
            # Of a panel and itself, only the pairs on and under the diagonal count.
            first = part.start - rows.start if self._left is self._right else 0
            yield from ((rows[top : top + height], part) for top in range(first, len(rows), height))

    def _survivors(self, bits: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """The row and column of each set bit, a batch at a time."""
        words, shifts = bits.reshape(-1), torch.arange(32, dtype=torch.int32, device=bits.device)
        for places in words.nonzero()[:, 0].split(self._batch // 4):
            at, bit = (words[places, None] >> shifts & 1).nonzero(as_tuple=True)
            for start in range(0, len(at), self._batch):
                word = places[at[start : start + self._batch]]
                yield word // bits.shape[1], word % bits.shape[1] * 32 + bit[start : start + self._batch]

    def _consider(self, i: torch.Tensor, j: torch.Tensor) -> int:
        left, right = self._left, self._right
        low, high = left.rows.distances(i, right.rows, j)
        turned = Pairs(j, i, low, high)
        if left is right:
            turned = turned.at((i != j).nonzero()[:, 0])
        return left.consider(Pairs(i, j, low, high), right) + right.consider(turned, left)

    def _narrow(self) -> None:
        self._terms = []
        for top_k, others in self._directions:
            top_k.narrow()
            # No bound parts ties, so the CPU must take them before they fill the GPU.
            while top_k.is_crowded:
                top_k.host.decide(top_k.release(others), others.host)
