"""Finding the image or the labels among the variables of a .mat or .npz file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pixmill.errors import DataError, size_text
from pixmill.formats import axes
from pixmill.formats.bands import nanometres
from pixmill.formats.limits import refuse
from pixmill.formats.options import Request
from pixmill.raster import Array, Raster

Shape = tuple[int, ...]

_SIDES = (("nrow", "ncol"), ("nrows", "ncols"), ("lines", "cols"), ("rows", "cols"), ("h", "w"))
_WAVELENGTHS = ("wavelength", "wavelengths", "wavelens", "wvl", "wl")


@dataclass(frozen=True)
class Store:
    """A file's numeric variables. Shapes come from headers, so only the chosen variable is loaded."""

    shapes: Mapping[str, Shape]
    load: Callable[[str], Array]


def read(path: str, store: Store, request: Request) -> Raster:
    sides = _scene_sides(store)
    key = request.options.key or _choose(path, store, sides, request)
    if key not in store.shapes:
        raise _which(path, f"has no numeric variable {key!r}", store.shapes, request, "bad-option")
    array = store.load(key)
    axes.check_type(path, array.dtype)
    sides = sides or _borrowed_sides(store, key, request)
    if sides and _folds(array.shape, sides) and len(request.options.axes or "") != 2:
        matrix = array.T if array.shape[1] == math.prod(sides) else array
        pixels = matrix.reshape(sides[1], sides[0], -1).swapaxes(0, 1)  # MATLAB counts down the columns
    else:
        pixels = axes.settle(path, array, request)
    return Raster(pixels, path, None if request.labels else _wavelengths(store, pixels.shape[-1]))


def _scene_sides(store: Store) -> Shape | None:
    """Rows and columns, where scalars such as nRow and nCol give them."""
    scalars = {name.lower(): name for name, shape in store.shapes.items() if math.prod(shape) == 1}
    for pair in _SIDES:
        if all(name in scalars for name in pair):
            sides = [store.load(scalars[name]).item() for name in pair]
            if all(isinstance(side, int | float) and side >= 1 and float(side).is_integer() for side in sides):
                return tuple(map(int, sides))
    return None


def _borrowed_sides(store: Store, key: str, request: Request) -> Shape | None:
    """Rows and columns for a bands x pixels matrix, from its labels or from the maps stored beside it."""
    grids = {request.grid} if request.grid else {shape[:2] for shape in store.shapes.values()}
    found = [grid for grid in grids if len(grid) == 2 and min(grid) > 1 and _folds(store.shapes[key], grid)]
    return found[0] if len(found) == 1 else None


def _folds(shape: Shape, sides: Shape) -> bool:
    return len(shape) == 2 and shape != sides and math.prod(sides) in shape


def _choose(path: str, store: Store, sides: Shape | None, request: Request) -> str:
    arrays = {name: shape for name, shape in store.shapes.items() if sum(side > 1 for side in shape) > 1 and all(shape)}
    cubes, flat = {}, {}
    for name, shape in arrays.items():
        scene = sides or _borrowed_sides(store, name, request)
        deep = math.prod(shape[2:]) > 1 or (scene is not None and _folds(shape, scene))
        (cubes if deep else flat)[name] = shape
    found = (flat or cubes) if request.labels else (cubes or flat)
    if request.labels and request.grid:
        found = {name: shape for name, shape in arrays.items() if shape == request.grid} or found
    elif request.grid:
        grid = request.grid
        found = {
            name: shape for name, shape in found.items() if axes.fitting(shape, grid) or _folds(shape, grid)
        } or found
    if len(found) == 1:
        return next(iter(found))
    what = "labels" if request.labels else "image"
    if found:
        raise _which(path, f"has several variables that could be the {what}", found, request, "ambiguous-variable")
    raise _which(path, f"holds no {what}: no variable is an array of 2 or more axes", store.shapes, request, "no-image")


def _which(path: str, problem: str, shapes: Mapping[str, Shape], request: Request, code: str) -> DataError:
    listing = ", ".join(f"{name} ({size_text(shape) or 'scalar'})" for name, shape in list(shapes.items())[:20])
    option = "labels_key= (key= in read_mask)" if request.labels else "key="
    fix = f"Choose with {option} among: {listing}." if shapes else "Save it as a numeric variable."
    return refuse(path, f"{problem}. {fix}", code)


def _wavelengths(store: Store, bands: int) -> Array | None:
    for name, shape in store.shapes.items():
        if name.lower() in _WAVELENGTHS and bands > 1 and math.prod(shape) == bands:
            return nanometres(store.load(name).ravel().astype(np.float64), "")
    return None
