"""Folders that last as long as the objects that read from them."""

from __future__ import annotations

import contextlib
import os
import tempfile
import uuid
import weakref

from dhub.errors import StorageError
from dhub.storage import files
from dhub.storage.locations import absolute, is_local, redact


class Scratch:
    """A new folder, removed with the last reference in the process that made it."""

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        parent = absolute(parent or tempfile.gettempdir())
        self.url = files.child(parent, f"dhub-{uuid.uuid4().hex[:12]}")
        try:
            if is_local(self.url):
                os.makedirs(files.locate(self.url)[1], mode=0o700)
            files.write(files.child(self.url, "marker"), b"")
        except OSError as error:
            raise StorageError(f"Cannot write to the scratch folder {redact(parent)}: {error.strerror}.") from error
        self._finalizer = weakref.finalize(self, _remove_own, self.url, os.getpid())

    def fresh(self) -> str:
        return files.child(self.url, uuid.uuid4().hex[:12])

    def close(self) -> None:
        self._finalizer()

    def __getstate__(self) -> dict[str, str]:
        return {"url": self.url}

    def __deepcopy__(self, memo: object) -> Scratch:
        return self


def _remove_own(url: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError, RuntimeError):
            files.remove(url)
