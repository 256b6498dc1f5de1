"""Compiler policy: the target CPU, numba's options and a cache that is safe to share.

Kernels are serial and release the GIL, because Dask supplies the threads. None allocates, and none
gets blanket fast-math, which would change canonical distances.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import secrets
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock
from numba.core.bytecode import FunctionIdentity
from numba.core.ccallback import CFunc
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

_config: Any = numba.config  # its settings are made at run time
_FEATURES = get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES


def cpu_has(feature: str) -> bool:
    return f"+{feature}" in _FEATURES.split(",")


#: float32 values in a vector register.
LANES = 16 if cpu_has("avx512f") else 8 if cpu_has("avx") else 4
REGISTERS = 32 if cpu_has("avx512f") or cpu_has("neon") else 16

#: Untyped, because callers leave out an intrinsic's first parameter.
intrinsic: Any = numba.extending.intrinsic

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


@cache
def _cache_folder() -> Path | None:
    """One folder per source text and CPU, since numba misses changes to a callee in another file."""
    digest = hashlib.sha256(f"{numba.__version__}{_config.CPU_NAME}{_FEATURES}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("DHUB_CACHE_DIR") or platformdirs.user_cache_dir("dhub")
    folder = Path(root, digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "probe.lock"):
            return folder if os.access(folder, os.W_OK) else None
    except (OSError, NotImplementedError):
        return None


@contextlib.contextmanager
def _own_cache() -> Iterator[bool]:
    folder, before = _cache_folder(), _config.CACHE_DIR
    _config.CACHE_DIR = str(folder or before)
    try:
        yield folder is not None
    finally:
        _config.CACHE_DIR = before


@contextlib.contextmanager
def _sole_compiler() -> Iterator[None]:
    """Workers wait for the first to compile and then load its code, instead of racing on the cache."""
    folder = _cache_folder()
    with FileLock(folder / "compile.lock", poll_interval=0.01) if folder else contextlib.nullcontext():
        # numba tells closures apart by a count that starts at 1 in every process. Two that were cached by
        # different processes could share a symbol, and the first one loaded would then run for both.
        FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))
        yield


def kernel(function: Callable | None = None, *, any_order: bool = False) -> Any:
    """An entry point called from Python. `any_order` lets its sums be reordered, and so vectorised."""
    if function is None:
        return lambda later: kernel(later, any_order=any_order)
    with _own_cache() as cached:
        dispatcher = numba.njit(cache=cached, nogil=True, fastmath=_math(any_order), **_OPTIONS)(function)
    dispatcher.compile = _sole_compiler()(dispatcher.compile)
    return dispatcher


def helper(function: Callable | None = None, *, any_order: bool = False) -> Any:
    """A function that only other compiled code calls."""
    if function is None:
        return lambda later: helper(later, any_order=any_order)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return numba.njit(fastmath=_math(any_order), **options)(function)


def _math(any_order: bool) -> set[str] | bool:
    return {"reassoc", "contract"} if any_order else False


_callbacks: list[Any] = []


def callback(signature: Any, name: str, function: Any) -> int:
    """Compile `function` for calls through its address, so that a fold compiles once for all metrics.

    `name` must determine the code, because it alone is the cache key.
    """
    function.__qualname__ = name
    with _sole_compiler(), global_compiler_lock, _own_cache() as cached:
        compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, dict(_OPTIONS))
        if cached:
            compiled.enable_caching()
            # numba would key on the closure, whose intrinsics pickle differently in each process.
            compiled._cache._index_key = lambda _, codegen: (name, codegen.magic_tuple())
        compiled.compile()
    _callbacks.append(compiled)
    return compiled.address
