"""NIfTI, MetaImage and NRRD volumes, with ITK's geometry."""

import math
import os
import re
from typing import Any, Literal

import numpy as np

from pixmill.formats import axes, nifti, raw
from pixmill.formats.limits import check_decoded, refuse
from pixmill.raster import Array, Raster

WRITABLE = (".nii", ".nii.gz", ".nrrd", ".mha")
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


def write_volume(path: str | os.PathLike[str], array: Array, like: Raster) -> None:
    """Write ([D,] H, W) or ([D,] H, W, C) values as NIfTI, NRRD or MHA, in the place where `like` lies."""
    import SimpleITK as sitk

    path = os.fspath(path)
    if not path.endswith(WRITABLE):
        raise ValueError(f"{os.path.basename(path)} is not a volume's name. End it with one of {', '.join(WRITABLE)}.")
    if array.shape[: len(like.size)] != like.size:
        raise ValueError(f"An array of shape {array.shape} does not lie on a grid of size {like.size}.")
    array = array.reshape(*like.size, -1)
    array = array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="), copy=False)
    several = array.shape[-1] > 1
    image = sitk.GetImageFromArray(array if several else array[..., 0], isVector=several)
    if like.spacing is not None:
        image.SetSpacing(like.spacing[::-1])
    if like.origin is not None:
        image.SetOrigin(like.origin)
    if like.direction is not None:
        image.SetDirection(like.direction)
    try:
        sitk.WriteImage(image, path, useCompression=not path.endswith(".nii"))
    except RuntimeError as error:
        raise OSError(f"{path} could not be written: {str(error).strip().splitlines()[-1]}") from error
