"""Loaded panels that the threads of one process share during a pass."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

#: A worker whose client was killed gives the memory back after this long.
_IDLE_SECONDS = 30


@dataclass
class _CacheEntry:
    size: float
    loading: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None


class PanelCache:
    """Keeps what was used last, up to `capacity` bytes. Threads that want the same thing load it once."""

    def __init__(self, capacity: float) -> None:
        self._free, self._entries, self._lock = capacity, OrderedDict[Hashable, _CacheEntry](), threading.Lock()
        self.users = 0
        self.expiry: threading.Timer | None = None

    def get(self, key: Hashable, size: float, load: Callable[[], Any]) -> Any:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                self._free -= size
                while self._free < 0 and self._entries:
                    self._free += self._entries.popitem(last=False)[1].size
                entry = self._entries[key] = _CacheEntry(size)
            self._entries.move_to_end(key)
        with entry.loading:
            if entry.value is None:
                entry.value = load()
            return entry.value


_caches, _guard = dict[str, PanelCache](), threading.Lock()


@contextlib.contextmanager
def cache_of(token: str, capacity: float) -> Iterator[PanelCache]:
    """This process's cache for one pass."""
    with _guard:
        cache = _caches.setdefault(token, PanelCache(capacity))
        cache.users += 1
        if cache.expiry:
            cache.expiry.cancel()
    try:
        yield cache
    finally:
        with _guard:
            cache.users -= 1
            if not cache.users and token in _caches:
                cache.expiry = threading.Timer(_IDLE_SECONDS, drop_cache, [token])
                cache.expiry.daemon = True
                cache.expiry.start()


def drop_cache(token: str) -> None:
    with _guard:
        if (cache := _caches.pop(token, None)) and cache.expiry:
            cache.expiry.cancel()
