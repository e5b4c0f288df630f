"""Putting a stored array's axes in the order (D,) H, W, C."""

from typing import Any

import numpy as np

from pixmill.errors import size_text
from pixmill.formats.limits import refuse
from pixmill.formats.options import Request
from pixmill.raster import Array

_USUAL = {2: "HW", 3: "HWC", 4: "DHWC"}
_OTHERS = {2: (), 3: ("DHW", "CHW", "HCW"), 4: ("CDHW",)}


def arrange(path: str, array: Array, axes: str) -> Array:
    """A channels-last view of an array whose stored order is `axes`."""
    axes = axes.upper()
    if len(axes) != array.ndim or len(set(axes)) != len(axes) or not set("HW") <= set(axes) <= set("DHWC"):
        raise refuse(
            path,
            f"has shape {size_text(array.shape)}, which axes={axes!r} does not describe. Give one letter for each "
            "stored axis: H for rows, W for columns, C for bands and D for slices, such as 'CHW'.",
            "bad-option",
        )
    if not array.size:
        raise refuse(path, f"holds an empty array of shape {size_text(array.shape)}. Save it again.", "empty")
    if "C" not in axes:
        array, axes = array[..., None], axes + "C"
    return array.transpose([axes.index(letter) for letter in "DHWC" if letter in axes])


def fitting(shape: tuple[int, ...], grid: tuple[int, ...] | None) -> list[str]:
    """The stored orders that would give an array the size `grid`. The usual order wins where it fits."""

    def fit(*orders: str) -> list[str]:
        return [axes for axes in orders if tuple(shape[axes.index(a)] for a in "DHW" if a in axes) == grid]

    if len(shape) not in _USUAL:
        return []
    found = fit(_USUAL[len(shape)]) or fit(*_OTHERS[len(shape)])
    return found or (fit("CWH") if len(shape) == 3 else [])  # a MATLAB cube that was copied out through HDF5


def settle(path: str, array: Array, request: Request) -> Array:
    """A channels-last view of an array whose file does not name its axes."""
    if request.labels:
        return arrange(path, *_label_axes(path, array, request))
    if request.options.axes:
        return arrange(path, array, request.options.axes)
    _check_rank(path, array)
    orders = fitting(array.shape, request.grid) or [_USUAL[array.ndim]]
    if len(orders) > 1:
        raise refuse(
            path,
            f"has shape {size_text(array.shape)}, which fits its labels both as {' and as '.join(orders)}. "
            "Say which with axes=.",
            "ambiguous-axes",
        )
    return arrange(path, array, orders[0])


def _label_axes(path: str, array: Array, request: Request) -> tuple[Array, str]:
    _check_rank(path, array)
    spatial = (request.options.axes or "").upper().replace("C", "")
    if array.ndim == len(spatial) == 3:  # a volume's mask is stored as the volume is
        return array, spatial
    if orders := fitting(array.shape, request.grid):
        return array, orders[0]
    one_channel = array.shape[-1] == 1
    return array, "DHW" if array.ndim == 3 and not (one_channel or request.colours) else _USUAL[array.ndim]


def _check_rank(path: str, array: Array) -> None:
    if array.ndim not in _USUAL or not array.size:
        raise refuse(
            path,
            f"holds an array of shape {array.shape}, which is no image. An image has 2 to 4 axes, none of them empty.",
            "no-image",
        )


def check_type(path: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif":
        kind = "pickled Python objects, which are never loaded" if dtype.hasobject else f"values of type {dtype}"
        raise refuse(path, f"holds {kind}. Save it as an array of integers or real numbers.", "unsupported")
