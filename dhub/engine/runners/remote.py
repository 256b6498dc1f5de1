"""Functions that run on a worker before dhub is known to be there. They are nested, so they travel by value."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable

from distributed import Worker, get_worker

from dhub.errors import ClusterError
from dhub.version import __version__


def _make_version() -> Callable[[], str]:
    def installed() -> str:
        try:
            from dhub.version import __version__ as version
        except ImportError:
            return "not installed"
        return version

    return installed


def make_probe() -> Callable[[], tuple[str, int]]:
    installed = _make_version()

    def probe() -> tuple[str, int]:
        import psutil

        return installed(), psutil.Process().memory_info().rss

    return probe


def make_profiler_stop() -> Callable[[Worker], None]:
    def stop_profiler(worker: Worker) -> None:
        # Python 3.11 can deadlock if it collects garbage during a profiler's sample (CPython gh-106883). A task's
        # garbage outlives it, so the profiler stays off.
        if sys.version_info < (3, 12) and (profiler := worker.periodic_callbacks.get("profile")):
            worker.loop.add_callback(profiler.stop)

    return stop_profiler


def make_entry() -> Callable[..., object]:
    """Tasks travel as bytes: the scheduler then needs no dhub, and a worker checks its own before it unpacks one."""
    installed, stop_profiler = _make_version(), make_profiler_stop()

    def enter(expected: str, packed: bytes, dask_worker: Worker | None = None) -> object:
        stop_profiler(dask_worker or get_worker())
        if (version := installed()) != expected:
            raise ImportError(version, name="dhub")
        return pickle.loads(packed)()

    return enter


def other_version(found: str) -> ClusterError:
    return ClusterError(
        f"The client has dhub {__version__}, and on some workers dhub is {found}. Install the same version everywhere."
    )
