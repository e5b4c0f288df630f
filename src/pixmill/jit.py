"""The one way that pixmill compiles a kernel: serial, without the GIL, cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call. numba's cache misses edits to other files, so keep a kernel's helpers in its own file."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    with suppress(RuntimeError):  # no cache folder is writable
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"}, forceinline=True))
