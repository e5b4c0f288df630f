"""Finding the image or the labels among the variables of a .mat or .npz file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pixmill.errors import DataError, size_text
from pixmill.formats import axes, raw
from pixmill.formats.bands import nanometres
from pixmill.formats.limits import refuse
from pixmill.formats.options import Request
from pixmill.raster import Array, Raster

Shape = tuple[int, ...]

_SIDES = (("nrow", "ncol"), ("nrows", "ncols"), ("nl", "nc"), ("lines", "cols"), ("rows", "cols"), ("h", "w"))
_WAVELENGTHS = ("wavelength", "wavelengths", "wavelens", "wvl", "wl")


@dataclass(frozen=True)
class Store:
    """A file's numeric variables. Shapes come from headers, so only the chosen variable is loaded."""

    shapes: Mapping[str, Shape]
    load: Callable[[str], Array]
    matlab: bool = False
    """Whether a bands x pixels matrix can be folded into a cube. Only MATLAB has one custom for the pixels' order."""


def read(path: str, store: Store, request: Request) -> Raster:
    stated = _stated_sides(store)
    folds = {name: sides for name in store.shapes if (sides := _fold(store, name, stated or request.grid))}
    key = request.options.key or _choose(path, store, folds, request)
    if key not in store.shapes:
        raise _which(path, f"has no numeric variable {key!r}", store.shapes, request, "bad-option")
    array = store.load(key)
    axes.check_type(path, array.dtype)
    if key in folds and len(request.options.axes or "") != 2:
        rows, columns = folds[key]
        matrix = array.T if array.shape[1] == rows * columns else array
        pixels = matrix.reshape(columns, rows, -1).swapaxes(0, 1)  # MATLAB counts down the columns
    else:
        pixels = axes.settle(path, array, request)
    wavelengths = None if request.labels else _wavelengths(store, pixels.shape[-1])
    return Raster(pixels, path, wavelengths, mapped=raw.is_mapped(pixels))


def _stated_sides(store: Store) -> Shape | None:
    """Rows and columns, where scalars such as nRow and nCol give them."""
    scalars = {name.lower(): name for name, shape in store.shapes.items() if math.prod(shape) == 1}
    for pair in _SIDES:
        if all(name in scalars for name in pair):
            sides = [store.load(scalars[name]).item() for name in pair]
            if all(isinstance(side, int | float) and side >= 1 and float(side).is_integer() for side in sides):
                return tuple(map(int, sides))
    return None


def _fold(store: Store, name: str, sides: Shape | None) -> Shape | None:
    """The scene's rows and columns, if the variable is a matrix with one entry for each of its pixels."""
    shape = store.shapes[name]
    fits = sides and len(sides) == len(shape) == 2 and shape != sides and math.prod(sides) in shape
    return sides if store.matlab and fits else None


def _rank(shape: Shape) -> int:
    return sum(side > 1 for side in shape)


def _choose(path: str, store: Store, folds: Mapping[str, Shape], request: Request) -> str:
    """An image is a cube if there is one, and labels are flat if they can be. The pair's size narrows the choice."""
    arrays = {name: shape for name, shape in store.shapes.items() if _rank(shape) > 1 and all(shape)}
    cubes = [name for name, shape in arrays.items() if _rank(shape) > 2 or name in folds]
    flat = [name for name in arrays if name not in cubes]
    if request.labels:
        columns = [name for name in folds if name not in arrays and math.prod(store.shapes[name]) > 1]
        found = [name for name in arrays if arrays[name] == request.grid] or columns or flat or cubes
    else:
        found = cubes or flat
        if request.grid:
            found = [name for name in found if name in folds or axes.fitting(arrays[name], request.grid)] or found
    if len(found) == 1:
        return found[0]
    what = "labels" if request.labels else "image"
    if found:
        shapes = {name: store.shapes[name] for name in found}
        raise _which(path, f"has several variables that could be the {what}", shapes, request, "ambiguous-variable")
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
