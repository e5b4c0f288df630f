"""NIfTI, MetaImage and NRRD volumes, with ITK's geometry."""

import math
import os
import re
from typing import Any, Literal

import numpy as np

from pixmill.formats import axes, nifti, raw
from pixmill.formats.limits import check_decoded, refuse
from pixmill.raster import Array, Raster

_READERS = {"NIfTI": "NiftiImageIO", "MetaImage": "MetaImageIO", "NRRD": "NrrdImageIO"}
_USUAL_HEADER_BYTES = 2**16
_HEADER = re.compile(rb"NRRD[^\0]*?(\n\r?\n|\Z)|[^\0]*?ElementDataFile[^\n]*(\n|\Z)")
_DEFLATED = re.compile(rb"(?im)^(encoding: *gz|CompressedData *= *true)")
_BIG_ENDIAN = re.compile(rb"(?im)^(endian: *big|\w+ByteOrderMSB *= *true)")
_SKIPS = re.compile(rb"(?im)^(byte ?skip|line ?skip|HeaderSize)")
_DATA_FILE = re.compile(rb"(?im)^(?:data ?file:|ElementDataFile *=) *([^\r\n]*\S)")


def read(path: str, kind: str) -> Raster:
    array = nifti.voxels(path) if kind == "NIfTI" else None
    reader = _reader(path, kind)
    rank = reader.GetDimension()
    if array is None:
        array = _voxels(path, reader)
    spatial = min(rank, 3)
    direction = np.reshape(reader.GetDirection(), (rank, rank))[:spatial, :spatial]
    return Raster(
        array if spatial == 3 else array[0],
        path,
        spacing=reader.GetSpacing()[:spatial][::-1],
        origin=reader.GetOrigin()[:spatial],
        direction=tuple(direction.ravel().tolist()),
        mapped=raw.is_mapped(array),
    )


def _reader(path: str, kind: str) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS[kind])
    reader.SetFileName(path)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
        problem = "has a sheared affine, which no spacing and direction describe. Resample it onto a square grid."
        raise refuse(path, problem, "unsupported") from None
    return reader


def _voxels(path: str, reader: Any) -> Array:
    """(k, j, i, channels). Axes past the third become channels."""
    import SimpleITK as sitk

    sides: list[int] = list(reader.GetSize())
    width, height, depth, *others = [*sides, 1]
    shape = (math.prod(others), depth, height, width, reader.GetNumberOfComponents())
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    axes.check_type(path, dtype)
    check_decoded(path, shape, dtype.itemsize)
    array = _inflated(path, dtype, math.prod(shape)) if shape[-1] == 1 else None
    if array is None:
        array = sitk.GetArrayFromImage(reader.Execute())
    return np.moveaxis(array.reshape(shape), 0, -2).reshape(depth, height, width, -1)


def _inflated(path: str, dtype: np.dtype[Any], count: int) -> Array | None:
    """The voxels, where they are one deflated stream. ITK would pass over a wrong checksum, and is slower."""
    header = _HEADER.match(raw.first_bytes(path, _USUAL_HEADER_BYTES)[0])
    if not header or header.end() == _USUAL_HEADER_BYTES or not _DEFLATED.search(header[0]) or _SKIPS.search(header[0]):
        return None
    source, start = path, header.end()
    if (named := _DATA_FILE.search(header[0])) and named[1].upper() != b"LOCAL":
        source, start = os.path.join(os.path.dirname(path), os.fsdecode(named[1])), 0
    if not os.path.isfile(source):  # a list or a pattern of files
        return None
    order: Literal["<", ">"] = ">" if _BIG_ENDIAN.search(header[0]) else "<"
    return raw.inflate(source, count * dtype.itemsize, start).view(dtype.newbyteorder(order))
