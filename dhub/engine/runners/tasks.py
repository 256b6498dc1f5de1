"""What happens around every task, in whichever process runs it."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

import tenacity

from dhub.engine.budget import Resources
from dhub.errors import ClusterError, DhubError, StorageError
from dhub.folds import slices
from dhub.storage.locations import redact

ATTEMPTS, FIRST_WAIT_SECONDS = 6, 0.25
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_T = TypeVar("_T")
_stops: defaultdict[str, threading.Event] = defaultdict(threading.Event)
_gates, _making_gate = WeakValueDictionary[str, threading.Semaphore](), threading.Lock()


@dataclass(frozen=True)
class Task:
    call: Callable[[], Any]
    #: Its share of the progress bar.
    weight: float = 1
    #: For the caller, who gets it back with the result.
    tag: Any = None


#: Gives the next task for a place (a worker's address), or None if nothing is ready for it now.
Take = Callable[[str], Task | None]
Receive = Callable[[Task, Any], None]


class Runner(Protocol):
    resources: Resources
    #: Whether tasks run in other processes.
    shared: bool

    def measure(self) -> Resources:
        """What `resources` would be now."""

    def require(self, urls: Iterable[str]) -> None:
        """Refuse locations that some process cannot see."""

    def run(self, take: Take, receive: Receive, at_once: int | None = None, title: str = "dhub") -> None:
        """Run tasks until none is running and `take` has none, with at most `at_once` at a time in each process.

        `take` is called whenever a place has room, and `receive` as each task ends, both in this thread.
        A task may run elsewhere than at its place, and more than once if its worker dies.
        `title` names the tasks on Dask's dashboard.
        """

    def everywhere(self, call: Callable[[], object]) -> None:
        """Run a quick call once in every process that answers."""

    def close(self) -> None: ...


def in_order(tasks: Iterable[Task]) -> Take:
    """For tasks that are all ready, and may run anywhere."""
    pending = iter(tasks)
    return lambda _: next(pending, None)


def _is_remote_failure(error: BaseException) -> bool:
    """Object-store clients raise their own types for a dropped connection."""
    return type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp")


def _is_transient(error: BaseException) -> bool:
    if _is_remote_failure(error):
        return "Credential" not in type(error).__name__
    lasting = DhubError, FileNotFoundError, PermissionError, NotADirectoryError, FileExistsError
    return isinstance(error, OSError) and not isinstance(error, lasting) and error.errno not in (*_FULL, errno.EROFS)


def explained(error: BaseException) -> BaseException:
    """A storage failure as an error for the user; anything else as it is."""
    if isinstance(error, DhubError) or not (isinstance(error, OSError) or _is_remote_failure(error)):
        return error
    place = f" ({redact(str(name))})" if (name := getattr(error, "filename", None)) else ""
    if getattr(error, "errno", None) in _FULL:
        return StorageError(f"The disk is full{place}. Free some space and run the same command again.")
    cause = " ".join(map(redact, (getattr(error, "strerror", None) or str(error)).split()))
    return StorageError(f"Storage failed{place}: {cause or type(error).__name__}.")


def with_retries(call: Callable[[], _T]) -> _T:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=FIRST_WAIT_SECONDS),
        sleep=tenacity.sleep_using_event(slices.current.stop),
        reraise=True,
    )
    try:
        return retrying(call)
    except Exception as error:
        if (clear := explained(error)) is error:
            raise
        raise clear from None


def stop_tasks(token: str) -> None:
    _stops[token].set()


@contextlib.contextmanager
def _turn(name: str, places: int) -> Iterator[None]:
    """Wait until fewer than `places` tasks of this process are inside the gate of that name."""
    with _making_gate:
        gate = _gates.setdefault(name, threading.Semaphore(places))
    while not gate.acquire(timeout=0.1):
        slices.check_stop()
    try:
        yield
    finally:
        gate.release()


@dataclass(frozen=True)
class Guard:
    """Checked before each task, because workers may join at any time."""

    token: str
    #: Local paths that the job uses. zarr would read an invisible one as zeros.
    paths: tuple[str, ...] = ()
    #: A name, and how many tasks that bear it may run at once in one process.
    gate: tuple[str, int] | None = None

    def check(self) -> None:
        for path in self.paths:
            if not os.path.exists(path):
                raise ClusterError(
                    f"The worker on {socket.gethostname()} cannot see {path}. Put the input, --out and --scratch "
                    "(scratch=) on a file system or object store that all workers share."
                )

    def __call__(self, call: Callable[[], _T]) -> _T | None:
        self.check()
        before, slices.current.stop = slices.current.stop, _stops[self.token]
        try:
            with _turn(*self.gate) if self.gate else contextlib.nullcontext():
                slices.check_stop()
                return with_retries(call)
        except slices.Stopped:
            return None
        finally:
            slices.current.stop = before
