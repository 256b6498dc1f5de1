"""Compiled kernels on disk. This uses private parts of numba, so pyproject.toml allows only the tested versions.

Each function and signature has a folder of its own, named by all that determines its code. Processes that race
therefore write the same thing, and the lock only saves work. Whatever fails here, the kernel is compiled anew.
"""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import platformdirs
from filelock import FileLock

from dhub.kernels.cache_key import cache_key

#: How long to wait for another process that compiles the same kernel. It may be dead, and its lock left behind.
WAIT_SECONDS = 30.0

log = logging.getLogger("dhub")
config: Any = numba.config  # its settings are made at run time
_compiling = threading.RLock()
_folders: dict[Callable, Path] = {}


def cpu_features() -> list[str]:
    """What numba compiles for, such as "+avx2"."""
    if config.CPU_FEATURES is not None:
        return config.CPU_FEATURES.split(",")
    try:
        found = llvmlite.binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:
        return []
    return [name for name in found if config.ENABLE_AVX or not name.startswith("+avx")]


def name_apart(function: Any) -> Any:
    """numba tells closures apart by a count that starts at 1 in every process.

    Two that different processes cached could share a symbol, and the first one loaded would then run for both.
    """
    function.__qualname__ += f"_{secrets.token_hex(8)}"
    return function


@dataclass
class Locator:
    """Tells numba an entry's folder, through its setting NUMBA_CACHE_LOCATOR_CLASSES."""

    folder: Path
    _py_file: str

    @classmethod
    def from_function(cls, function: Callable, file: str) -> Locator | None:
        return cls(_folders[function], file) if function in _folders else None

    def get_cache_path(self) -> str:
        return str(self.folder)

    def ensure_cache_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self.folder.name

    def get_disambiguator(self) -> str:
        return "0"


@contextlib.contextmanager
def _entry(function: Any, key: str) -> Iterator[None]:
    """While this is open, numba's cache for `function` is the folder of that key."""
    folder = Path(os.environ.get("DHUB_CACHE_DIR") or platformdirs.user_cache_dir("dhub"), key)
    before = config.CACHE_LOCATOR_CLASSES
    with contextlib.ExitStack() as stack:
        if not any(folder.glob("*.nbc")):
            folder.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
                stack.enter_context(FileLock(folder / "compile.lock", WAIT_SECONDS).acquire(poll_interval=0.02))
        _folders[function] = folder
        # Another thread may be defining a cached function of its own just now.
        config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator,{before or 'InTreeCacheLocator,UserWideCacheLocator'}"
        try:
            yield
        except Exception:
            shutil.rmtree(folder, ignore_errors=True)  # it may be damaged
            raise
        finally:
            config.CACHE_LOCATOR_CLASSES = before
            del _folders[function]


def compile_cached(function: Any, source: Any, signature: Any, compile_with: Callable[[bool], Any]) -> Any:
    """Call `compile_with(cache)` for `function`, whose code `source` determines."""
    cpu = config.CPU_NAME or llvmlite.binding.get_host_cpu_name(), cpu_features()
    tools = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
    settings = [os.environ.get(f"NUMBA_{name}") for name in ("OPT", "BOUNDSCHECK", "DEBUGINFO")]
    with _compiling:
        name, key = function.__qualname__, cache_key(source, str(signature), cpu, tools, settings)
        function.__qualname__ = f"{function.__name__}_{key or secrets.token_hex(8)}"  # the symbol's name
        try:
            if key:
                try:
                    with _entry(function, key):
                        return compile_with(True)
                except Exception as error:
                    log.debug("The cache failed for %s: %r", name, error)
            return compile_with(False)
        finally:
            function.__qualname__ = name


def cache_each_signature(dispatcher: Any) -> None:
    """The one patch. If numba stops calling `compile`, nothing is cached."""

    def compile_with(signature: Any, cache: bool) -> Any:
        if cache:
            dispatcher.enable_caching()
        try:
            return type(dispatcher).compile(dispatcher, signature)
        finally:
            dispatcher._cache.disable()

    def compile_one(signature: Any) -> Any:
        return compile_cached(dispatcher.py_func, dispatcher.py_func, signature, partial(compile_with, signature))

    dispatcher.compile = compile_one
