"""Run tasks on a pool of threads, as many as Dask's settings allow."""

from __future__ import annotations

import contextlib
import os
import queue
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import dask
from dask.system import CPU_COUNT

from dhub.engine import budget
from dhub.engine.runners.tasks import Guard, Receive, Take, Task, stop_tasks

PLACE = "this process"


def _next_of(done: queue.SimpleQueue[Future]) -> Future:
    # A wait without a timeout ignores Ctrl-C on Windows.
    while True:
        with contextlib.suppress(queue.Empty):
            return done.get(timeout=0.5)


class ThreadRunner:
    shared = False

    def __init__(self, memory: int | None, whole_process: bool, threads: int | None = None) -> None:
        threads = threads or dask.config.get("num_workers", None) or CPU_COUNT
        if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
            threads = 1
        self._budget = memory or budget.default_memory(), threads, whole_process
        self.resources = self.measure()
        self._pool = ThreadPoolExecutor(self.resources.threads, "dhub")
        self._guard = Guard(os.urandom(8).hex())

    def measure(self) -> budget.Resources:
        return budget.for_threads(*self._budget)

    def require(self, urls: Iterable[str]) -> None:
        """Threads see what the caller sees."""

    def run(self, take: Take, receive: Receive, at_once: int | None = None, title: str = "dhub") -> None:
        done, running = queue.SimpleQueue[Future](), dict[Future, Task]()
        threads = min(self.resources.threads, at_once or self.resources.threads)
        while True:
            while len(running) < threads and (task := take(PLACE)):
                future = self._pool.submit(self._guard, task.call)
                running[future] = task
                future.add_done_callback(done.put)
            if not running:
                return
            future = _next_of(done)
            receive(running.pop(future), future.result())

    def everywhere(self, call: Callable[[], object]) -> None:
        call()

    def close(self) -> None:
        stop_tasks(self._guard.token)
        self._pool.shutdown(cancel_futures=True)
