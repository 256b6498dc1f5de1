"""Run tasks on Dask's threaded scheduler."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import dask
import dask.threaded
from dask.system import CPU_COUNT

from dhub.engine import budget
from dhub.engine.tasks import Guard, Task, stop_tasks

#: Tasks in one graph.
_BATCH = 10_000


class ThreadRunner:
    shared = False

    def __init__(self, memory: int | None, whole_process: bool) -> None:
        threads = dask.config.get("num_workers", None) or CPU_COUNT
        if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
            threads = 1
        self.resources = budget.for_threads(memory or budget.default_memory(), threads, whole_process)
        self._pool = ThreadPoolExecutor(self.resources.slots, "dhub")
        self._guard = Guard(os.urandom(8).hex())

    def require(self, urls: Iterable[str]) -> None:
        """Threads see what the caller sees."""

    def run(self, tasks: Iterable[Task], receive: Callable[[Task, Any], None]) -> None:
        pending = iter(tasks)
        while batch := list(islice(pending, _BATCH)):
            self._run_batch(batch, receive)

    def _run_batch(self, batch: list[Task], receive: Callable[[Task, Any], None]) -> None:
        # Dask keeps every output until the graph ends, so each comes in a box that is emptied at once.
        def finished(key: tuple[str, int], box: list[Any], *_: Any) -> None:
            receive(batch[key[1]], box.pop())

        graph = {("task", at): (partial(self._boxed, task),) for at, task in enumerate(batch)}
        dask.threaded.get(graph, list(graph), pool=self._pool, callbacks=[(None, None, None, finished, None)])

    def _boxed(self, task: Task) -> list[Any]:
        return [self._guard(task.call)]

    def close(self) -> None:
        stop_tasks(self._guard.token)
        self._pool.shutdown(cancel_futures=True)
