"""The photo formats that Pillow reads for us: BMP, WebP, GIF, PNM, and unusual JPEGs."""

import io
from typing import TYPE_CHECKING

import numpy as np

from pixmill.formats import exif
from pixmill.formats.limits import animated, check_photo, refuse
from pixmill.formats.options import Request
from pixmill.raster import Array, Raster

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_PLAIN = {"1": "L", "CMYK": "RGB", "YCbCr": "RGB", "PA": "RGBA", "I": "I;16"}


def parse(path: str, data: bytes, kind: str) -> "ImageFile":
    """A picture's header. `Image.open` is passed over because its size limit is global, and lower than ours."""
    from PIL import Image

    if kind not in Image.OPEN:
        Image.init()
    picture = Image.OPEN[kind][0](io.BytesIO(data), "")
    check_photo(path, picture.height, picture.width)
    return picture


def _mode(picture: "ImageFile") -> str:
    if picture.mode == "P":
        return "RGBA" if picture.has_transparency_data else "RGB"
    return _PLAIN.get(picture.mode, picture.mode)


def header(path: str, data: bytes, kind: str) -> tuple[int, int, int, int]:
    """Stored height and width, channels once decoded, and EXIF orientation."""
    from PIL import Image

    picture = parse(path, data, kind)
    return picture.height, picture.width, Image.getmodebands(_mode(picture)), _turn(picture)


def pixels(picture: "ImageFile", ids: bool = False) -> Array:
    """(H, W, C) grey or RGB, with alpha where there is any. With `ids`, palette indices and bits stay as they are."""
    mode = "P" if ids and picture.mode == "P" else _mode(picture)
    array = np.array(picture if mode == picture.mode else picture.convert(mode))
    if picture.mode == "1" and ids:
        array >>= 7
    return array.reshape(picture.height, picture.width, -1)


def from_inks(light: Array, top: int) -> Array:
    """RGB from the share of light, out of `top`, that each of four inks lets through."""
    rgb = np.empty((*light.shape[:-1], 3), light.dtype)
    black = light[..., 3].astype(f"u{2 * light.itemsize}")
    for channel in range(3):
        rgb[..., channel] = (light[..., channel] * black + top // 2) // top
    return rgb


def _turn(picture: "ImageFile") -> int:
    return exif.orientation(picture.info.get("exif", b""))


def read(path: str, data: bytes, kind: str, request: Request) -> Raster:
    picture = parse(path, data, kind)
    if getattr(picture, "is_animated", False):
        raise animated(path)
    if request.labels and kind == "PPM" and picture.tile[0][0] != "raw":  # Pillow would stretch the ids
        raise refuse(path, "is a PNM file that is not plain 8 or 16 bit. Save masks as PNG.", "unsupported")
    ids = request.labels and not request.colours
    palette = bytes(picture.getpalette() or ()) if ids and picture.mode == "P" else None
    if palette and kind == "GIF" and palette[0::3] == palette[1::3] == palette[2::3]:
        array, palette = np.array(picture.convert("L"))[..., None], None  # GIF has no other way to store grey
    else:
        array = pixels(picture, ids)
    return Raster(exif.upright(array, _turn(picture) if request.options.exif else 1), path, palette=palette)
