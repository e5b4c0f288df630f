"""The volume view: three slices, a 3D picture, and a region grown from clicks."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixmill import formats, pictures
from pixmill.errors import DataError
from pixmill.growing import Region, grow
from pixmill.raster import Array, Raster
from pixmill.rendering import PRESETS, Plane, Preset, choose_preset, planes
from pixmill.rendering.presets import MASK_COLOUR
from pixmill.viewer import drawing
from pixmill.viewer.jobs import Job
from pixmill.viewer.opened import Opened, Recent
from pixmill.viewer.query import Endpoint, Json, Query
from pixmill.viewer.renderer import Renderer, Settings

_LARGEST_FRAME = 2048
_PROJECTION = "MIP"
_BY = " \N{MULTIPLICATION SIGN} "

Voxel = tuple[int, ...]
Layer = tuple[Array, Callable[[Array], Array]]
"""A volume, and how to draw a slice of it."""


class Scan(NamedTuple):
    """One channel of an item, with its ways of being shown."""

    raster: Raster
    planes: dict[str, Plane]
    presets: dict[str, Preset]
    """The one that suits the scan comes first."""


class Growth(NamedTuple):
    scan: tuple[int, int]
    seeds: tuple[Voxel, ...]
    multiplier: float
    iterations: int


class Volume:
    def __init__(self, opened: Opened, renderer: Renderer) -> None:
        self._opened = opened
        self._renderer = renderer
        self._scan = Recent(self._load, 1)
        self._region = Recent(self._grow, 2)

    def endpoints(self) -> dict[str, Endpoint]:
        return {
            "volume": self.describe,
            "volume/voxel": self.voxel,
            "volume/slices": self.slices,
            "volume/frame": self.frame,
            "volume/mask": self.mask,
        }

    def describe(self, query: Query) -> Json:
        key = self._key(query)
        raster, views, presets = self._scan(key)
        # Loading the kernels takes longer than growing a lung, so it is done before the first click.
        Job("", lambda _: grow(np.zeros((4, 4, 4), raster.array.dtype), [(0, 0, 0)])).start()
        name = self._opened.title(int(self._opened.data.rows[key[0]]))
        facts = {"File": name, "Voxels": _BY.join(map(str, raster.size[::-1]))}
        if raster.spacing:
            facts["Spacing"] = _BY.join(f"{mm:.2f}".rstrip("0").rstrip(".") for mm in raster.spacing[::-1]) + " mm"
        if not raster.direction:
            facts["Orientation"] = "not in the file"
        return {
            "facts": facts,
            "mask_name": f"{Path(name).name.split('.')[0]}-mask.nii.gz",
            "channels": self._opened.raster(key[0]).channels,
            "centre": [side // 2 for side in raster.size],
            "planes": [_describe_plane(plane) for plane in views.values()],
            "windows": list(presets),
            "presets": [*presets, _PROJECTION],
        }

    def voxel(self, query: Query) -> Json:
        """The voxel under a click, which is given as shares of the slice's width and height."""
        plane = query.choice("plane", self._scan(self._key(query)).planes)
        slices, rows, columns = plane.shape
        row = min(int(query.number("down", 0, 1) * rows), rows - 1)
        column = min(int(query.number("across", 0, 1) * columns), columns - 1)
        return {"voxel": plane.voxel(query.index("slice", slices), row, column)}

    def slices(self, query: Query) -> Json:
        growth = self._growth(query)
        raster, views, presets = self._scan(growth.scan)
        (voxel,) = _voxels(query, "voxel", raster)
        preset, labels = query.choice("window", presets), self._labels(query)
        try:
            region = self._region(growth) if growth.seeds else None
            warning = region and region.leak
        except DataError as error:  # such as a seed on NaN: the slices still show where it is
            region, warning = None, str(error)
        layers: dict[str, Layer] = {"picture": (raster.array[..., 0], preset.grey)}
        if labels is not None:
            layers["overlay"] = (labels, self._tint)
        if region is not None:
            layers["region"] = (region.mask, partial(drawing.paint, rgb=MASK_COLOUR))
        low, high = preset.window
        return {
            "planes": [_slice(plane, voxel, growth.seeds, layers) for plane in views.values()],
            "window": f"W {high - low:.4g} L {(high + low) / 2:.4g}",
            "cursor": _reading(raster, voxel),
            "seeds": [_reading(raster, seed) for seed in growth.seeds],
            "region": _describe_region(region) if region else None,
            "legend": [] if labels is None else drawing.legend(self._opened.data.classes),
            "warning": warning,
        }

    def frame(self, query: Query) -> bytes:
        growth = self._growth(query)
        raster, _, presets = self._scan(growth.scan)
        looks = {name: (preset, False) for name, preset in presets.items()}
        looks[_PROJECTION] = (next(iter(presets.values())), True)
        camera = (query.number("azimuth", -360, 360), query.number("elevation", -90, 90), query.number("zoom", 0.2, 10))
        mask = self._region(growth).mask if growth.seeds else self._labels(query)
        if mask is not None and not growth.seeds:
            mask = (mask != 0) & (mask != self._opened.data.ignore_index)
        settings: Settings = {
            "set_mask": (growth if growth.seeds else mask is None, (mask,)),
            "set_preset": (query.text("preset"), query.choice("preset", looks)),
            "set_camera": (camera, camera),
        }
        width, height = (int(query.number(side, 1, _LARGEST_FRAME)) for side in ("width", "height"))
        return self._renderer.frame(raster, settings, (width, height))

    def mask(self, query: Query) -> bytes:
        """The region as a NIfTI file. The browser saves it, so the server never writes among the user's files."""
        growth = self._growth(query)
        with tempfile.TemporaryDirectory(prefix="pixmill-") as folder:
            path = Path(folder, "mask.nii.gz")
            formats.write_volume(path, self._region(growth).mask.view(np.uint8), self._scan(growth.scan).raster)
            return path.read_bytes()

    def _key(self, query: Query) -> tuple[int, int]:
        index = self._opened.item(query)
        return index, query.index("channel", self._opened.raster(index).channels)

    def _load(self, key: tuple[int, int]) -> Scan:
        whole = self._opened.raster(key[0])
        raster = replace(whole, stored=np.ascontiguousarray(whole.array[..., key[1], None]), good_bands=None)
        suited = choose_preset(raster)
        return Scan(raster, planes(raster), {suited.name: suited, **PRESETS})

    def _growth(self, query: Query) -> Growth:
        key = self._key(query)
        seeds = _voxels(query, "seeds", self._scan(key).raster)
        return Growth(key, seeds, query.number("multiplier", 0, 100), query.index("iterations", 101))

    def _grow(self, growth: Growth) -> Region:
        return grow(self._scan(growth.scan).raster, growth.seeds, growth.multiplier, growth.iterations)

    def _labels(self, query: Query) -> Array | None:
        if not (self._opened.data.has_masks and query.has("labels")):
            return None
        self._opened.classes.result()
        return self._opened.mask(self._opened.item(query))

    def _tint(self, labels: Array) -> Array:
        return self._opened.tint(labels, max(labels.shape))


def _slice(plane: Plane, voxel: Voxel, seeds: tuple[Voxel, ...], layers: dict[str, Layer]) -> Json:
    index = plane.pixel(voxel)[0]
    return {
        **{name: pictures.data_url(draw(plane.take(volume, index))) for name, (volume, draw) in layers.items()},
        "cursor": _place(plane, voxel),
        "seeds": [_place(plane, seed) for seed in seeds if plane.pixel(seed)[0] == index],
    }


def _voxels(query: Query, name: str, raster: Raster) -> tuple[Voxel, ...]:
    """Voxels written as z,y,x,z,y,x and so on."""
    numbers = query.indices(name, max(raster.size))
    voxels = tuple(zip(numbers[0::3], numbers[1::3], numbers[2::3], strict=True))
    if voxels and (np.array(voxels) >= raster.size).any():
        raise ValueError(f"{name} must lie inside the scan.")
    return voxels


def _reading(raster: Raster, voxel: Voxel) -> str:
    """A voxel as `pixmill grow --seed` takes it, with its value."""
    return "({2}, {1}, {0}) = {3:.6g}".format(*voxel, raster.array[voxel][0])


def _place(plane: Plane, voxel: Voxel) -> tuple[float, float]:
    """A voxel's centre, as shares of the slice's width and height."""
    _, row, column = plane.pixel(voxel)
    return (column + 0.5) / plane.shape[2], (row + 0.5) / plane.shape[1]


def _describe_plane(plane: Plane) -> Json:
    (slices, rows, columns), (height, width) = plane.shape, plane.spacing
    aspect = columns * width / (rows * height)
    return {"name": plane.name, "axes": plane.axes, "slices": slices, "aspect": aspect, "letters": plane.letters}


def _describe_region(region: Region) -> dict[str, str]:
    facts = {} if region.millilitres is None else {"Volume": f"{region.millilitres:,.1f} mL"}
    return facts | {
        "Voxels": f"{region.voxels:,}",
        "Values": "{:.5g} to {:.5g}".format(*region.bounds),
    }
