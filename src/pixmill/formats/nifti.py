"""NIfTI-1 and Analyze voxels.

ITK gives the geometry, but not the voxels: it fills a cut file with zeros, turns NaN into 0 and rounds scaled values.
"""

import math
import os
import re
import struct

import numpy as np

from pixmill.formats import raw
from pixmill.formats.limits import check_length, refuse
from pixmill.formats.rescale import rescale
from pixmill.raster import Array

_HEADER = 348
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_COLOURS = {128: 3, 2304: 4}


def pair(path: str) -> tuple[str, str]:
    """The header's file and the voxels'. They differ in a .hdr + .img pair."""
    if not (match := re.fullmatch(r"(.*)\.(hdr|img)(\.gz)?", path, re.IGNORECASE)):
        return path, path

    def beside(suffix: str) -> str:
        names = [f"{match[1]}.{end}" for end in (suffix, suffix.upper(), f"{suffix}.gz")]
        if not (found := next(filter(os.path.isfile, names), None)):
            raise refuse(path, f"is half of a pair, and {names[0]} is missing. Put it back.", "missing-file")
        return found

    return (path, beside("img")) if match[2].lower() == "hdr" else (beside("hdr"), path)


def voxels(path: str) -> Array:
    """(k, j, i, channels), with the slope and intercept applied. Axes past the third become channels."""
    header_path, data_path = pair(path)
    head, gzipped = raw.first_bytes(header_path, _HEADER)
    check_length(header_path, len(head), _HEADER)
    order = "<" if head[0] else ">"
    rank, *sides = struct.unpack_from(order + "8h", head, 40)
    (code,) = struct.unpack_from(order + "h", head, 70)
    offset, slope, intercept = struct.unpack_from(order + "3f", head, 108)
    if not 2 <= rank <= 7 or min(sides[:rank]) < 1:
        raise refuse(path, f"has the sizes {sides[: max(rank, 0)]}, but an image has 2 or more axes.", "bad-header")
    if code not in _TYPES and code not in _COLOURS:
        raise refuse(path, f"has NIfTI data type {code}. Save it as integers, real numbers or RGB.", "unsupported")
    width, height, depth, *others = [*sides[:rank], 1]
    shape = (math.prod(others), depth, height, width, _COLOURS.get(code, 1))
    if data_path == header_path:
        offset = max(offset, _HEADER + 4)
    else:
        gzipped = data_path.lower().endswith(".gz")
    array = raw.load(data_path, np.dtype(order + _TYPES.get(code, "u1")), shape, int(offset), gzipped)
    array = np.moveaxis(array, 0, -2).reshape(depth, height, width, -1)
    if code in _COLOURS or not slope or not math.isfinite(slope):  # the standard's ways to say "not scaled"
        return array
    return rescale(path, array, slope, intercept if math.isfinite(intercept) else 0)
