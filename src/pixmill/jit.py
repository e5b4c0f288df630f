"""The one way that pixmill compiles a kernel: serial, without the GIL, cached on disk where that is possible."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


@cache
def _digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), Path(__file__), Path(__file__).with_name("native.py")]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"


def _versioned(function: F) -> F:
    """Name a function after the source of its folder. numba's cache goes by name, and misses edits to other files."""
    function.__qualname__ = f"{function.__name__}_{_digest(Path(function.__code__.co_filename).parent)}"
    return function


def kernel(function: F) -> F:
    """Compile on first call."""
    compiled = numba.njit(_versioned(function), nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled.enable_caching()
    return cast(F, compiled)


def native(function: Callable[..., Any], signature: Any) -> Any:
    """Compile now, to a C function that kernels call by its `address`."""
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(_versioned(function))
    except RuntimeError:  # no cache folder is writable
        return numba.cfunc(signature, **_OPTIONS)(function)


def uncounted(compiled: F) -> F:
    """Count no references in a function that allocates nothing.

    numba cannot always prove the counting needless, and then spends atomic operations in the innermost loop.
    """
    compiled.targetoptions["_nrt"] = False  # type: ignore[attr-defined]
    return compiled


def helper(function: F) -> F:
    """A function that only kernels call. Leaving out its Python wrapper saves compile time."""
    return cast(F, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS))


def summing(function: F) -> F:
    """A helper whose sums may be taken in any order, which lets them vectorise."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return cast(F, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options))


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(function, nogil=True, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS))
