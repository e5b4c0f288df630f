"""Refusing a file: past a limit, cut short, or rejected by the library that reads it."""

import math
from collections.abc import Sequence

from pixmill.errors import DataError, size_text

MAX_PHOTO_PIXELS = 2**29
MAX_DECODED_BYTES = 2**35
MAX_HEADER_BYTES = 2**24
MAX_BANDS = 2**16
MAX_FRAMES = 2**17
_ALWAYS_FITS = 2**28


def refuse(path: str, problem: str, code: str = "unreadable") -> DataError:
    """The error for one file. `problem` continues a sentence that starts with the path."""
    return DataError(f"{path} {problem}", code, [path])


def damaged(path: str, cause: object) -> DataError:
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    reason = lines[-1].strip().rstrip(".")[:300]  # ITK puts its source location first and the reason last
    return refuse(path, f"is damaged or cut short and cannot be decoded ({reason}). Copy or download it again.")


def animated(path: str) -> DataError:
    return refuse(path, "is an animation, not one picture. Save the frames that you want as files.", "unsupported")


def check_length(path: str, found: int, needed: int, holds: str = "holds") -> None:
    if found < needed:
        raise refuse(
            path,
            f"is cut short: it {holds} {found:,} bytes, but its header describes {needed:,}. "
            "Copy or download it again.",
            "truncated",
        )


def check_photo(path: str, height: int, width: int) -> None:
    if height * width > MAX_PHOTO_PIXELS:
        raise refuse(
            path,
            f"claims {height} x {width} pixels, over the limit of {MAX_PHOTO_PIXELS:,} for a photo. "
            "If it is really so large, cut it into tiles or save it as an uncompressed TIFF.",
            "too-large",
        )


def check_decoded(path: str, shape: Sequence[int], itemsize: int) -> None:
    """Call before allocating an array whose shape comes from a header."""
    needed = math.prod(map(int, shape)) * itemsize
    if needed <= _ALWAYS_FITS:
        return
    from pixmill.system import memory

    if needed > (limit := min(MAX_DECODED_BYTES, memory())):
        raise refuse(
            path,
            f"claims {size_text(shape)} values ({needed / 2**30:,.1f} GiB), over the limit of {limit / 2**30:.1f} GiB "
            "for one decoded array. If it is really so large, save it uncompressed (ENVI, .npy or untiled TIFF), "
            "which is memory-mapped.",
            "too-large",
        )


def _explained(path: str, error: Exception) -> DataError:
    """Any failure to read a file as a DataError. Decoders raise nearly every kind of exception on damaged input."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return refuse(path, "does not exist. Check the path.", "missing-file")
    if isinstance(error, OSError) and error.filename is not None:
        return refuse(path, f"cannot be opened: {error.strerror}.")
    if isinstance(error, MemoryError):
        return refuse(path, "needs more memory than is free. Cut it into tiles or save it uncompressed.", "too-large")
    return damaged(path, error)


class guarded:
    """A context that does `_explained`. It is entered for every file, and a generator is slower to enter."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, DataError | ImportError):
            raise _explained(self._path, error) from error
