"""Run tasks on a Dask cluster, through a window that keeps the scheduler small."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, cast

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from dhub.engine.budget import Resources
from dhub.engine.runners.remote import make_entry, other_version
from dhub.engine.runners.tasks import Guard, Receive, Take, Task, stop_tasks
from dhub.engine.runners.workers import ANSWER_SECONDS, LOST, Workers
from dhub.errors import ClusterError
from dhub.storage import files
from dhub.storage.locations import is_local
from dhub.version import __version__

#: Tasks that the scheduler holds per worker thread in use: one that runs, and the next.
WINDOW_PER_SLOT = 2
#: Dask gives up on a task after a few of its workers die, but pre-emption is not the task's fault.
_RESUBMISSIONS = 2
_ANYWHERE = ""
_Finished = tuple[Future, Any, Exception | None]

log = logging.getLogger("dhub")


class ClusterRunner:
    shared = True

    def __init__(self, client: Client, memory: int | None, whole_process: bool, on_devices: bool = False) -> None:
        if client.asynchronous or client.status != "running":
            raise ClusterError("client must be a running, synchronous Dask client.")
        self._client, self._guard, self._keys = client, Guard(os.urandom(8).hex()), count()
        self._running = dict[Future, tuple[Task, str, int]]()
        self._enter, self._workers = make_entry(), Workers(client, on_devices)
        self._budget = memory, whole_process
        self.resources = self.measure()

    def measure(self) -> Resources:
        return self._workers.resources(*self._budget)

    def require(self, urls: Iterable[str]) -> None:
        """Refuse now if a worker cannot see these, and later for any that joins."""
        urls = list(urls)
        if any(map(files.is_private, urls)):
            raise ClusterError("Workers cannot see a memory:// location. Choose a shared one.")
        paths = [files.locate(url)[1] for url in urls if is_local(url)]
        self._guard = replace(self._guard, paths=(*self._guard.paths, *filter(os.path.exists, paths)))
        # A worker that is cut off never answers, and each task checks again anyway.
        with contextlib.suppress(TimeoutError):
            answers = self._client.run(self._guard.check, on_error="return", callback_timeout=ANSWER_SECONDS)
            for answer in answers.values():
                if isinstance(answer, ClusterError):
                    raise answer

    def run(self, take: Take, receive: Receive, at_once: int | None = None, title: str = "dhub") -> None:
        at_once = min(self.resources.threads, at_once or self.resources.threads)
        guard, done = replace(self._guard, gate=(os.urandom(8).hex(), at_once)), queue.SimpleQueue[_Finished]()
        queued, loop = Counter[str](), cast(Any, self._client.loop)

        async def fetch(future: Future) -> None:
            # On the client's event loop, so that neither a slow link nor a dead worker holds up the other tasks.
            try:
                # The worker of a task that returns nothing need not be asked, or even be alive.
                empty = future.status == "finished" and future.type is type(None)
                done.put((future, None if empty else await self._client.gather(future, asynchronous=True), None))
            except Exception as error:
                done.put((future, None, error))

        def submit(task: Task, place: str, attempt: int) -> None:
            if self._client.status != "running":
                raise ClusterError(LOST)
            # Dask groups tasks by what stands before the first hyphen and number.
            key = f"{title.replace('-', ' ')}-{next(self._keys)}-{guard.token}"
            packed = cloudpickle.dumps(partial(guard, task.call))
            future = self._client.submit(self._enter, __version__, packed, key=key, **self._workers.restrictions(place))
            self._running[future] = task, place, attempt
            queued[place] += 1
            future.add_done_callback(partial(loop.add_callback, fetch))

        def withdraw(future: Future) -> tuple[Task, str, int]:
            task, place, attempt = self._running.pop(future)
            queued[place] -= 1
            future.release()
            return task, place, attempt

        def offer(place: str) -> bool:
            room = queued[place] < WINDOW_PER_SLOT * min(self._workers.threads[place], at_once)
            if task := room and take(place):
                submit(task, place, 0)
            return bool(task)

        checked = -math.inf
        while True:
            if time.monotonic() - checked > 1:
                self._workers.refresh()
                for stranded in self._stranded():
                    task, _, attempt = withdraw(stranded)
                    submit(task, _ANYWHERE, attempt)
                checked = time.monotonic()
            places = list(self._workers.threads)
            while places:  # in turns, so that a few tasks are spread over the workers
                places = [place for place in places if offer(place)]
            if self._workers.threads and not self._running:
                return
            try:
                future, result, error = done.get(timeout=0.5)
            except queue.Empty:
                continue
            if future not in self._running:  # it was stranded
                continue
            task, place, attempt = withdraw(future)
            if error is None:
                receive(task, result)
            else:
                self._raise_unless_lost(error, attempt)
                log.warning("A task lost its workers and is submitted again.")
                submit(task, place, attempt + 1)

    def _stranded(self) -> list[Future]:
        """If a task's worker dies while there is no other, Dask does not offer it to those that join later."""
        places = {*self._workers.threads, _ANYWHERE}
        lost = [each for each, (_, place, _) in self._running.items() if place not in places and not each.done()]
        assigned = self._workers.assigned() if lost else set()
        return [each for each in lost if each.key not in assigned]

    def _raise_unless_lost(self, error: Exception, attempt: int) -> None:
        if isinstance(error, ImportError) and error.name == "dhub":
            raise other_version(error.args[0]) from None
        if not isinstance(error, KilledWorker | CancelledError | CommClosedError):
            raise error
        self._workers.refresh()
        if attempt == _RESUBMISSIONS:
            raise ClusterError(
                "Workers keep dying on one task. If they run out of memory, lower --memory (memory=); "
                "their logs say why."
            ) from error

    def everywhere(self, call: Callable[[], object]) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError, CancelledError):
                self._client.run(
                    self._enter, __version__, cloudpickle.dumps(call), on_error="ignore", callback_timeout=3
                )

    def close(self) -> None:
        if self._running and self._client.status == "running":
            with contextlib.suppress(OSError, CancelledError):
                self._client.cancel(list(self._running))
            self.everywhere(partial(stop_tasks, self._guard.token))
