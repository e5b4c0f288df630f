"""From files to a picture, on disk or in a window."""

import os
from contextlib import closing
from pathlib import Path

from pixmill import formats, pictures
from pixmill.errors import DataError, size_text
from pixmill.output import atomic, check_output
from pixmill.raster import Array, Raster
from pixmill.rendering.presets import choose_preset
from pixmill.rendering.scene import Scene, has_display
from pixmill.rendering.sheet import PANEL, sheet


def render(
    scan: Raster,
    mask: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    preset: str = "auto",
    mip: bool = False,
    azimuth: float = 0,
    elevation: float = 0,
    at: tuple[int, ...] | None = None,
    force: bool = False,
) -> None:
    """Write a scan's sheet, with a mask file's non-zero voxels over it, as a PNG. With no `out`, open a window."""
    inputs = [path for path in (scan.path, mask) if path]
    if out is None and not has_display():
        raise ValueError("There is no display to open a window on. Write a picture with --out, or use pixmill view.")
    if out is not None:
        if Path(out).suffix.lower() != ".png":
            raise ValueError(f"{out} is not a PNG's name. End it with .png.")
        check_output(out, force, inputs)
    look, labels = choose_preset(scan, preset), None if mask is None else _read_mask(os.fspath(mask), scan)
    with closing(Scene(scan, PANEL, off_screen=out is not None)) as scene:
        scene.set_preset(look, mip)
        scene.set_mask(labels)
        scene.set_camera(azimuth, elevation)
        if out is None:
            scene.plotter.show(title="pixmill")
            return
        rendered = scene.screenshot()
    with atomic(out, force, inputs) as scratch:
        scratch.write_bytes(pictures.png(sheet(scan, labels, look, rendered, at)))


def _read_mask(path: str, scan: Raster) -> Array:
    labels = formats.read_labels(path, like=scan)
    if labels.size != scan.size:
        raise DataError(
            f"{path} is {size_text(labels.size)}, but {scan.path} is {size_text(scan.size)}. "
            "Give a mask that was made on this scan.",
            "mask-size",
            [path],
        )
    return labels.array[..., 0]
