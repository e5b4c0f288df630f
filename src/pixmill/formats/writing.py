"""Writing rasters. Each function writes straight to its path; callers wrap it in `output.atomic`."""

import os
from pathlib import Path

import imagecodecs
import numpy as np

from pixmill.raster import Array, Raster

WRITABLE = (".nii", ".nii.gz", ".nrrd", ".mha")


def write_lossless(stem: Path, raster: Raster) -> Path:
    """Write a raster in the plainest format that keeps all of it, and give the file: `stem` plus an extension."""
    array = raster.array
    if raster.origin is not None or (raster.spacing is not None and len(raster.size) == 3):
        write_volume(path := Path(f"{stem}.nrrd"), array, raster)
    elif _fits_png(raster):
        (path := Path(f"{stem}.png")).write_bytes(imagecodecs.png_encode(array.copy()))  # it wants exactly C strides
    else:
        from pixmill.formats import tiff

        tiff.write(path := Path(f"{stem}.tif"), raster)
    return path


def _fits_png(raster: Raster) -> bool:
    plain = raster.nodata is None and raster.wavelengths is None
    return plain and len(raster.size) == 2 and raster.channels <= 4 and raster.array.dtype in (np.uint8, np.uint16)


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
