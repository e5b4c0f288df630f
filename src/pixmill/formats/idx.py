"""The IDX files of MNIST and its relatives, gzipped or not."""

import struct

import numpy as np

from pixmill.formats import axes, raw
from pixmill.formats.limits import check_length, guarded, refuse
from pixmill.formats.options import Request
from pixmill.raster import Array, Raster

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_AXES = 4


def is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _TYPES and 1 <= head[3] <= _MOST_AXES


def read_idx(path: str) -> Array:
    """The file's array in native byte order: (N,) for labels, (N, H, W) for images."""
    path = str(path)
    with guarded(path):
        head, gzipped = raw.first_bytes(path, 4 + 4 * _MOST_AXES)
        if not is_idx(head):
            found = f"starts with the bytes {head[:4].hex(' ')}" if head else "is empty"
            raise refuse(path, f"{found}, but an IDX file starts like 00 00 08 03. Download it again.")
        offset = 4 + 4 * head[3]
        check_length(path, len(head), offset)
        shape = struct.unpack_from(f">{head[3]}I", head, 4)
        if not all(shape):
            raise refuse(path, f"holds an empty array of shape {shape}. Download it again.", "empty")
        array = raw.load(path, np.dtype(_TYPES[head[2]]), shape, offset, gzipped)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read(path: str, request: Request) -> Raster:
    """The pictures of an IDX file as the slices of one raster."""
    array = read_idx(path)
    if array.ndim == 1:
        raise refuse(path, f"holds {len(array):,} labels and no image. Open its folder as a dataset.", "no-image")
    stored = request.options.axes or {2: "HW", 3: "DHW", 4: "DHWC"}[array.ndim]
    return Raster(axes.arrange(path, array, stored), path, mapped=raw.is_mapped(array))
