"""One image whose channels lie in separate files, as the modalities of an MRI case do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixmill.errors import DataError, size_text
from pixmill.formats import geometry
from pixmill.raster import Raster


class Channels(str):
    """The path of the first file, which also knows the others. It serves wherever an image's path does."""

    files: tuple[str, ...]
    case: str
    """The name that the files share."""
    endings: tuple[str, ...]
    """What tells them apart."""

    @classmethod
    def of(cls, case: str, files: dict[str, str]) -> "Channels":
        """`files` are by ending, in the order of the channels."""
        path = cls(next(iter(files.values())))
        path.files, path.case, path.endings = tuple(files.values()), case, tuple(files)
        return path


def files_in(path: str) -> tuple[str, ...]:
    return path.files if isinstance(path, Channels) else (path,)


def stack(path: Channels, parts: Sequence[Raster]) -> Raster:
    """The files' channels in one raster, on the first file's grid."""
    first, arrays = parts[0], []
    for part in (geometry.align(part, first, "channel") for part in parts):
        if _grid(part) != _grid(first):
            raise DataError(
                f"{part.path} has {_grid(part)}, but {first.path} has {_grid(first)}, and they are channels of one "
                "image. Register and save them alike.",
                "size-mismatch",
                [part.path, first.path],
            )
        arrays.append(part.array)
    stored = np.concatenate(arrays, axis=-1)
    return replace(first, stored=stored, path=path, wavelengths=None, good_bands=None, mapped=False)


def _grid(raster: Raster) -> str:
    return f"size {size_text(raster.size)}" + ("" if raster.nodata is None else f" and no-data {raster.nodata}")
