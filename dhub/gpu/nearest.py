"""`fold_nearest` for a GPU. Panels too large for it pass through in parts."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from dhub.errors import DeviceError
from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.gpu.device import LANES, Device
from dhub.gpu.host import HostLists
from dhub.gpu.rows import DeviceKeys, DeviceRows
from dhub.gpu.sweep import MOST_WAITING, SURVIVOR_BYTES, WAITING_BYTES, DeviceSweep
from dhub.gpu.top_k import DeviceTopK
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points
from dhub.rescalings.base import Rescaling

#: The share of a lane's memory for a batch of survivors, and the sizes that are worth a batch.
_BATCH_SHARE, _LEAST_BATCH, _MOST_BATCH = 1 / 4, 2**10, 2**22
#: A row's threshold, statistics and terms, with their temporaries.
_TERM_BYTES = 400
#: Parts shorter than a tile would waste most of it.
_LEAST_ROWS = 128


@dataclass(frozen=True)
class Sizes:
    """How a GPU's memory is divided. Each lane has room for two parts and for its work on them."""

    #: The survivors in a batch, and the rows in a part.
    batch: int
    rows: int
    #: What all parts on the GPU may take together.
    cache_bytes: int

    @classmethod
    def of(cls, memory: int, left: Points, right: Points, k: int) -> Sizes:
        lane, each = memory // LANES, SURVIVOR_BYTES + 2 * WAITING_BYTES
        batch = min(max(int(lane * _BATCH_SHARE) // each, _LEAST_BATCH), _MOST_BATCH)
        working = _TERM_BYTES + MOST_WAITING * (k + 1) * WAITING_BYTES
        both = 2 * (DeviceRows.bytes_each(left) + working)
        if (rows := (lane - batch * each) // both) < _LEAST_ROWS:
            needed = LANES * max(_LEAST_ROWS * both / (1 - _BATCH_SHARE), _LEAST_ROWS * both + _LEAST_BATCH * each)
            raise DeviceError(
                f"Lists of {k:,} among rows of {left.rows.shape[1]:,} features need {needed // 1e6 + 1:,.0f} MB on the "
                f"card, and dhub has {memory // 1e6:,.0f} MB there. Stop what else uses it, raise the Dask setting "
                "dhub.card-memory, or use the CPU."
            )
        longest = min(rows, max(left.count, right.count))
        return cls(batch, rows, memory - LANES * (batch * each + 2 * longest * working))

    def parts(self, count: int) -> list[range]:
        step = -(-count // -(-count // self.rows))
        return [range(start, min(start + step, count)) for start in range(0, count, step)]


@dataclass(frozen=True)
class DeviceFold:
    device: Device
    #: What all lanes together may hold on the GPU.
    memory: int

    def __call__(
        self,
        metrics: Sequence[Metric],
        frame: Frame,
        left: Panel,
        right: Panel,
        left_lists: Sequence[Lists],
        right_lists: Sequence[Lists] | None,
        rescaling: Rescaling | None,
    ) -> None:
        """Update one set of lists per metric. A panel that meets itself passes the same lists twice."""
        sizes = Sizes.of(self.memory, left.points, right.points, left_lists[0].ranking.k)
        for at, metric in enumerate(metrics):
            queries = corpus = HostLists(metric, frame, left, left_lists[at], rescaling)
            if left is not right or right_lists is None:
                corpus = HostLists(metric, frame, right, right_lists[at] if right_lists else None, rescaling)
            for rows, columns in product(sizes.parts(left.points.count), sizes.parts(right.points.count)):
                if queries is not corpus or columns.start >= rows.start:
                    self._meet(DeviceKeys(metric, frame), sizes, queries, rows, corpus, columns)

    def _load(self, keys: DeviceKeys, points: Points, part: range) -> DeviceRows:
        self.device.make_room(len(part) * DeviceRows.bytes_each(points), self.memory)
        return DeviceRows(self.device, keys, points, part)

    def _meet(
        self, keys: DeviceKeys, sizes: Sizes, queries: HostLists, rows: range, corpus: HostLists, columns: range
    ) -> None:
        with self.device.lane(), contextlib.ExitStack() as held:

            def top_k(host: HostLists, part: range) -> DeviceTopK:
                points, size = host.points, len(part) * DeviceRows.bytes_each(host.points)
                load = partial(self._load, keys, points, part)
                holding = self.device.cache.holding(points, (keys.form, part), size, sizes.cache_bytes, load)
                return DeviceTopK(self.device, held.enter_context(holding), host)

            left = top_k(queries, rows)
            right = left if queries is corpus and rows == columns else top_k(corpus, columns)
            DeviceSweep(left, right, sizes.batch).run()
            found = left.release(right), right.release(left)
            del left, right
        # By now another thread has the lane.
        queries.decide(found[0], corpus)
        corpus.decide(found[1], queries)
