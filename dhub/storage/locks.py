"""One run at a time per output."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from dhub.errors import OutputError, StorageError
from dhub.storage import files
from dhub.storage.locations import is_local, redact

LOCK_NAME = ".lock"
#: A lease is renewed this often, and counts as abandoned after several missed renewals.
RENEW_SECONDS = 2.0
_MISSED_RENEWALS = 5

log = logging.getLogger("dhub")


def _busy(url: str) -> OutputError:
    return OutputError(f"Another run is writing to {redact(url)}. Wait for it, or choose another output.")


def _lock(descriptor: int, url: str) -> bool:
    """False on a mount without locks. There filelock would fall back on a marker that outlives a killed node."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return False
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise _busy(url) from None
        raise
    return True


@contextlib.contextmanager
def exclusive(url: str) -> Iterator[Callable[[], None]]:
    """Hold the output. The function yielded raises if the hold was lost."""
    if is_local(url):
        folder = files.locate(url)[1]
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, LOCK_NAME), "ab") as file:
            if _lock(file.fileno(), url):
                yield lambda: None
                return
    try:
        lease = _Lease(url)
    except (FileNotFoundError, PermissionError) as error:
        cause = " ".join(map(redact, str(error).split()))
        raise StorageError(f"Cannot write to {redact(url)}: {cause}.") from None
    with contextlib.closing(lease):
        yield lease.confirm


class _Lease:
    """An object that its holder keeps changing, so that no two clocks need to agree."""

    def __init__(self, url: str) -> None:
        self._url, self._token = url, uuid.uuid4().hex.encode()
        self._lease = files.child(url, LOCK_NAME)
        self._fs, self._path = files.locate(self._lease)
        self._closed, self._turn = threading.Event(), threading.Lock()
        if seen := self._read():
            log.info("%s is locked; checking whether its run is still alive.", redact(url))
            for _ in range(_MISSED_RENEWALS):
                time.sleep(RENEW_SECONDS)
                if self._read() not in (seen, b"", None):
                    raise _busy(url)
            files.write(self._lease, self._token)
            time.sleep(RENEW_SECONDS)  # of two that take over at once, the later write wins
        else:
            try:
                files.write(self._lease, self._token, mode="create" if seen is None else "overwrite")
            except FileExistsError:
                raise _busy(url) from None
        self.confirm()
        threading.Thread(target=self._renew, daemon=True).start()

    def _read(self) -> bytes | None:
        self._fs.invalidate_cache()
        try:
            return self._fs.cat_file(self._path)
        except FileNotFoundError:
            return None

    def confirm(self) -> None:
        with self._turn:
            if not (self._read() or b"").startswith(self._token):
                raise _busy(self._url)

    def _renew(self) -> None:
        while not self._closed.wait(RENEW_SECONDS):
            # Object-store clients raise their own types, and one failed renewal must not end the rest.
            with contextlib.suppress(Exception), self._turn:
                if self._closed.is_set() or not (self._read() or b"").startswith(self._token):
                    return
                files.write(self._lease, self._token + uuid.uuid4().hex.encode())

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(Exception):
            self.confirm()
            self._fs.rm_file(self._path)
