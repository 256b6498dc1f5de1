"""Which runner a call gets."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhub.engine import budget
from dhub.engine.runners.tasks import Runner
from dhub.engine.runners.threads import ThreadRunner
from dhub.storage.inputs.computing import current_worker

if TYPE_CHECKING:
    from distributed import Client


@contextlib.contextmanager
def open_runner(
    client: Client | None, memory: int | None, whole_process: bool, on_devices: bool = False
) -> Iterator[Runner]:
    """The given client's cluster, else the default client's, else threads.

    Inside a Dask task, waiting for other tasks deadlocks as soon as all workers do the same. So there a call uses
    its own thread and that thread's share of the worker's memory, or with a given client, frees its place first.
    """
    worker, threads = current_worker(), None
    with contextlib.ExitStack() as stack:
        if worker is not None:
            from dhub.engine.runners.remote import make_profiler_stop

            make_profiler_stop()(worker)
            if client is None:
                limit = int((worker.memory_manager.memory_limit or 0) * budget.WORKER_SHARE)
                memory, threads = memory or (limit or budget.default_memory()) // worker.state.nthreads, 1
            else:
                stack.enter_context(sys.modules["distributed"].worker_client())
        elif client is None and "distributed" in sys.modules:
            with contextlib.suppress(ValueError):
                client = sys.modules["distributed"].default_client()
        if client is None:
            yield stack.enter_context(contextlib.closing(ThreadRunner(memory, whole_process, threads)))
        else:
            from dhub.engine.runners.cluster import ClusterRunner

            yield stack.enter_context(contextlib.closing(ClusterRunner(client, memory, whole_process, on_devices)))
