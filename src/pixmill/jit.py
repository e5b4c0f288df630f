"""The one way that pixmill compiles a kernel: serial, without the GIL, cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: F) -> F:
    """Compile on first call. numba's cache misses edits to other files, so keep a kernel's helpers in its own file."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled.enable_caching()
    return cast(F, compiled)


def native(function: Callable[..., Any], signature: Any) -> Any:
    """Compile now, to a C function that kernels call by its `address`."""
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.cfunc(signature, **_OPTIONS)(function)


def helper(function: F) -> F:
    """A function that only kernels call. Leaving out its Python wrapper saves compile time."""
    return cast(F, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS))


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(function, nogil=True, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS))
