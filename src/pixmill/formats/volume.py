"""NIfTI, MetaImage and NRRD volumes, through SimpleITK."""

import os

import numpy as np

from pixmill.formats.limits import check_decoded
from pixmill.formats.options import Request
from pixmill.raster import Array, Raster

WRITABLE = (".nii", ".nii.gz", ".nrrd", ".mha")
_READERS = {"NIfTI": "NiftiImageIO", "MetaImage": "MetaImageIO", "NRRD": "NrrdImageIO"}


def read(path: str, request: Request, kind: str) -> Raster:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS[kind])
    reader.SetFileName(path)
    reader.ReadImageInformation()
    shape = (*reader.GetSize()[::-1], reader.GetNumberOfComponents())
    check_decoded(path, shape, 2)
    array = sitk.GetArrayFromImage(reader.Execute()).reshape(shape)
    return Raster(
        array, path, spacing=reader.GetSpacing()[::-1], origin=reader.GetOrigin(), direction=reader.GetDirection()
    )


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
