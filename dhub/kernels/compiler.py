"""Compiler policy: the target CPU and numba's options.

Kernels are serial and release the GIL, because Dask supplies the threads. None allocates, and none
gets blanket fast-math, which would change canonical distances.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numba

from dhub.errors import DhubError
from dhub.kernels.cache import cache_each_signature, compile_cached, config, cpu_features, name_apart

_FEATURES = cpu_features()


def cpu_has(feature: str) -> bool:
    return f"+{feature}" in _FEATURES


#: float32 values in a vector register.
LANES = 16 if cpu_has("avx512f") else 8 if cpu_has("avx") else 4
REGISTERS = 32 if cpu_has("avx512f") or cpu_has("neon") else 16

# What numba hands to an intrinsic and its code generator. An intrinsic gives a signature and that generator.
TypingContext: TypeAlias = "numba.core.typing.Context"
BaseContext: TypeAlias = "numba.core.base.BaseContext"
Signature: TypeAlias = "numba.core.typing.Signature"
Intrinsic: TypeAlias = tuple[Signature, Callable[..., object]]

#: Untyped, because callers leave out an intrinsic's first parameter.
intrinsic: Any = numba.extending.intrinsic

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _refuse_without_jit(*_: object) -> None:
    raise DhubError("dhub's kernels only run compiled, and NUMBA_DISABLE_JIT forbids that. Unset this variable.")


def kernel(function: Callable | None = None, *, any_order: bool = False) -> Any:
    """An entry point called from Python. `any_order` lets its sums be reordered, and so vectorised."""
    if function is None:
        return lambda later: kernel(later, any_order=any_order)
    if config.DISABLE_JIT:
        return _refuse_without_jit
    dispatcher = numba.njit(nogil=True, fastmath=_math(any_order), **_OPTIONS)(function)
    cache_each_signature(dispatcher)
    return dispatcher


def helper(function: Callable | None = None, *, any_order: bool = False) -> Any:
    """A function that only other compiled code calls."""
    if function is None:
        return lambda later: helper(later, any_order=any_order)
    return numba.njit(fastmath=_math(any_order), **_NO_WRAPPERS, **_OPTIONS)(name_apart(function))


def inlined(function: Callable) -> Any:
    """A function whose body becomes part of the compiled code that calls it."""
    return numba.njit(inline="always")(function)


def _math(any_order: bool) -> set[str] | bool:
    return {"reassoc", "contract"} if any_order else False


_callbacks: list[Any] = []


def callback(signature: Any, name: str, function: Any) -> int:
    """Compile `function` for calls through its address, so that a fold compiles once for all metrics."""
    if config.DISABLE_JIT:
        _refuse_without_jit()
    # numba would look a closure up by its pickle, which differs in each process. So it is given a plain function.
    arguments = ", ".join(f"a{at}" for at in range(len(signature.args)))
    scope = {"__name__": __name__, "body": inlined(function)}
    entry = eval(f"lambda {arguments}: body({arguments})", scope)
    entry.__name__ = name

    def compile_with(cache: bool) -> Any:
        return numba.cfunc(signature, cache=cache, **_OPTIONS)(entry)

    compiled = compile_cached(entry, function, (name, signature), compile_with)
    _callbacks.append(compiled)
    return compiled.address
