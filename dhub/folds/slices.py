"""Cut a long kernel call into short ones, between which a job can be stopped."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator

from dhub.kernels.pair import TILE_COLS

_SECONDS = 0.05


class Stopped(BaseException):
    """The job that this task belongs to was given up."""


class _Current(threading.local):
    stop = threading.Event()


#: The engine sets `current.stop` in the thread that runs a task.
current = _Current()


def check_stop() -> None:
    if current.stop.is_set():
        raise Stopped


def slices(count: int, step: int = TILE_COLS) -> Iterator[tuple[int, int]]:
    """Ranges that cover `count` in multiples of `step`, each sized by how long the last one took."""
    start, size = 0, step
    while start < count:
        check_stop()
        began = time.perf_counter()
        yield start, min(start + size, count)
        start += size
        pace = _SECONDS / max(time.perf_counter() - began, _SECONDS / 4)
        size = max(int(size * pace) // step, 1) * step
