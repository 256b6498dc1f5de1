"""Rows stay on the GPU while the host holds their panel and there is room, so that they are copied once."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class _DeviceEntry:
    size: int
    users: int = 0
    value: Any = None
    loading: threading.Lock = field(default_factory=threading.Lock)


class DeviceCache:
    def __init__(self) -> None:
        #: The least recently used first.
        self._entries: dict[Hashable, _DeviceEntry] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def holding(self, owner: object, what: Hashable, size: int, room: int, load: Callable[[], Any]) -> Iterator[Any]:
        """What `load` gave for this part of `owner`. Entries that nobody uses make way until all fit in `room`."""
        key = id(owner), what
        with self._lock:
            if (entry := self._entries.pop(key, None)) is None:
                entry = _DeviceEntry(size)
                # Without the lock, since this can happen in any thread at any time.
                weakref.finalize(owner, self._entries.pop, key, None)
            self._entries[key] = entry
            entry.users += 1
            self._fit(room)
        try:
            with entry.loading:
                entry.value = entry.value or load()
            yield entry.value
        finally:
            with self._lock:
                entry.users -= 1

    def _fit(self, room: int) -> None:
        entries = self._entries.copy()
        excess = sum(entry.size for entry in entries.values()) - room
        for key, entry in entries.items():
            if excess > 0 and not entry.users:
                self._entries.pop(key, None)
                excess -= entry.size
