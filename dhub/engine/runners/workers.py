"""Which workers a cluster has, what they can hold, and the wait when it has none."""

from __future__ import annotations

import contextlib
import logging
import time
from concurrent.futures import CancelledError
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future

from dhub.engine import budget
from dhub.engine.runners.remote import make_probe, other_version
from dhub.errors import ClusterError
from dhub.version import __version__

#: A worker that is cut off never answers.
ANSWER_SECONDS = 20
LOST = "The connection to the Dask scheduler was lost."
#: The Dask resource, and what a task takes of it: little, since a worker's threads share its GPU.
_DEVICE, _DEVICE_SHARE = "GPU", 2.0**-10

log = logging.getLogger("dhub")


class Workers:
    def __init__(self, client: Client, on_devices: bool = False) -> None:
        """A job `on_devices` keeps to the workers that declare the resource GPU, once any does."""
        self._on_devices, self._declared = on_devices, False
        self._client, self._patience = client, parse_timedelta(dask.config.get("dhub.worker-timeout", "10m"))
        #: Each worker's number of threads, by address, as of the last `refresh`.
        self.threads: dict[str, int] = {}
        self._demand: Future | None = None
        self._alone_since = 0.0
        self._wanted = int(dask.config.get("dhub.wait-for-workers", 1))

    def _ask(self, question: str, **arguments: Any) -> Any:
        try:
            return self._client.sync(getattr(self._client.scheduler, question), **arguments)
        except (OSError, AttributeError, RuntimeError, CancelledError) as error:
            raise ClusterError(LOST) from error

    def _serving(self) -> dict[str, Any]:
        workers = self._ask("identity", n_workers=-1)["workers"]
        declaring = {address: each for address, each in workers.items() if each["resources"].get(_DEVICE)}
        self._declared |= self._on_devices and bool(declaring)
        return declaring if self._declared else workers

    def restrictions(self, place: str) -> dict[str, Any]:
        """Dask may move a task to any idle worker, so one for a GPU is held to its place."""
        where = {"workers": [place], "allow_other_workers": not self._on_devices} if place in self.threads else {}
        return where | ({"resources": {_DEVICE: _DEVICE_SHARE}} if self._declared else {})

    def refresh(self) -> int:
        """Count the workers. While there are none, say so, ask for some, and in the end give up."""
        if self._on_devices:
            self.threads = {address: worker["nthreads"] for address, worker in self._serving().items()}
        else:
            self.threads = self._ask("ncores")
        if self.threads:
            self._demand = None
        elif self._demand is None:
            log.warning(
                "The Dask scheduler has no workers. Waiting up to %g s for one; an adaptive cluster starts it by "
                "itself. If the workers died, restart the cluster.",
                self._patience,
            )
            # An adaptive cluster grows only while a task waits.
            self._demand = self._client.submit(int, pure=False, **self.restrictions(""))
            self._alone_since = time.monotonic()
        elif time.monotonic() - self._alone_since > self._patience:
            self._demand = None
            raise ClusterError(
                f"The Dask scheduler has had no workers for {self._patience:g} s. Start some, or raise the "
                "Dask setting dhub.worker-timeout."
            )
        return len(self.threads)

    def assigned(self) -> set[str]:
        """The keys of the tasks that some worker has."""
        return {key for keys in self._ask("processing").values() for key in keys}

    def _wait(self) -> dict[str, Any]:
        """Tasks are sized for the workers that are there at the start, so a batch job waits for those it asked for."""
        wanted, began, self._wanted = self._wanted, time.monotonic(), 1
        if 0 < (present := self.refresh()) < wanted:
            log.warning("%d of %d workers are there. Waiting up to %g s for the rest.", present, wanted, self._patience)
        while True:
            enough = present >= wanted or time.monotonic() - began > self._patience
            if enough and (workers := self._serving()):
                return workers
            time.sleep(0.2)
            present = self.refresh()

    def resources(self, memory: int | None, whole_process: bool) -> budget.Resources:
        """The most threads and the least memory of any worker, so that every thread is used and every task fits."""
        workers, probes = self._wait(), {}
        with contextlib.suppress(TimeoutError):
            probes = self._client.run(make_probe(), on_error="ignore", callback_timeout=ANSWER_SECONDS)
        if other := {version for version, _ in probes.values()} - {__version__}:
            raise other_version(" and ".join(sorted(other)))
        shares = []
        for address, worker in workers.items():
            limit = int((worker["memory_limit"] or 0) * budget.WORKER_SHARE)
            allowed = min(memory or limit or budget.default_memory() // len(workers), limit or 2**62)
            covers_process = whole_process or allowed == limit
            resident = probes[address][1] if covers_process and address in probes else None
            shares.append((budget.usable(allowed, resident), allowed))
        driver = budget.for_threads(memory or budget.default_memory(), 1, whole_process)
        threads = max(worker["nthreads"] for worker in workers.values())
        return budget.Resources(len(workers), threads, *min(shares), driver.driver_bytes)
