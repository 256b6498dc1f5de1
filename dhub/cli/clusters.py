"""The cluster that a command starts or joins."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhub.errors import ClusterError, InputError
from dhub.storage.locations import redact

if TYPE_CHECKING:
    from distributed import Client

#: Ctrl-C reaches the whole process group, and it is the command that stops its workers.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextlib.contextmanager
def client_for(workers: int | None, scheduler: str | None, on_devices: bool = False) -> Iterator[Client | None]:
    if workers and scheduler:
        raise InputError("Give either --workers or --scheduler, not both.")
    if not workers and not scheduler:
        yield None
        return
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    with contextlib.ExitStack() as stack:
        if scheduler:
            if scheduler.endswith(".json") and not os.path.isfile(scheduler):
                raise ClusterError(f"The scheduler file {scheduler} does not exist. Start the scheduler first.")
            place = {"scheduler_file": scheduler} if os.path.isfile(scheduler) else {"address": scheduler}
            try:
                client = Client(**place)
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                cause = " ".join(map(redact, str(error.__cause__ or error).split()))
                raise ClusterError(f"Cannot reach the Dask scheduler at {redact(scheduler)}: {cause}") from None
        else:
            # dhub plans within --memory itself; a limit here would pause workers that are inside it.
            cluster = LocalCluster(
                n_workers=workers,
                # It takes several threads to keep a GPU busy.
                threads_per_worker=max(CPU_COUNT // (workers or 1), 1) if on_devices else 1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                preload=[_IGNORE_CTRL_C],
                silence_logs=logging.CRITICAL,
            )
            client = Client(stack.enter_context(cluster))
        yield stack.enter_context(client)
