"""Wavelengths, and which bands of a raster are used."""

import re
from dataclasses import replace

import numpy as np

from pixmill.formats.limits import refuse
from pixmill.formats.options import ReadOptions
from pixmill.raster import Array, Raster, missing

_LENGTHS = {
    "nm|nanomet(er|re)s?": 1.0,
    "[uµμ]m|microns?|micromet(er|re)s?": 1e3,
    "mm|millimet(er|re)s?": 1e6,
    "cm|centimet(er|re)s?": 1e7,
    "m|met(er|re)s?": 1e9,
    "a|å|angstroms?": 0.1,
}
_FREQUENCIES = {r"wavenumbers?|cm\^?-1|1/cm": 1e7, "ghz": 299792458.0, "mhz": 299792458e3}
_SCANNED_WHOLE, _SAMPLED_VALUES = 2**27, 2**24
"""A mapped cube of more values than the first is judged by rows that hold about as many as the second."""


def unit_length(unit: str) -> float | None:
    """The nanometres in one of a unit of length."""
    return next((scale for pattern, scale in _LENGTHS.items() if re.fullmatch(pattern, unit.lower())), None)


def nanometres(values: Array, unit: str) -> Array | None:
    """Wavelengths in nanometres, or None where the values are not wavelengths."""
    unit = unit.strip().lower()
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        return None
    if unit in ("", "unknown", "<unspecified>"):
        if np.array_equal(values - values[0], np.arange(len(values))) and values[0] <= 1:
            return None  # band numbers
        unit = "um" if values.max() < 100 else "nm"  # no imager sees below 100 nm or above 100 micrometres
    if scale := unit_length(unit):
        return values if scale == 1 else np.round(values * scale, 6)  # so that 1.001 um is within 1001..1100 nm
    for pattern, scale in _FREQUENCIES.items():
        if re.fullmatch(pattern, unit) and values.all():
            return scale / values
    return None


def exact_nodata(raster: Raster) -> Raster:
    """The raster with its no-data value as its pixels hold it: headers write it in decimal, often rounded."""
    stored, nodata = raster.stored, raster.nodata
    if nodata is None or stored.dtype.kind != "f" or not np.isfinite(nodata):
        return raster
    largest = float(np.finfo(stored.dtype).max)
    extreme = largest if nodata > 0 else -largest
    if abs(nodata) >= largest or (abs(nodata) > 0.999 * largest and (stored[:: row_step(raster)] == extreme).any()):
        nodata = extreme
    return replace(raster, nodata=float(stored.dtype.type(nodata)))


def row_step(raster: Raster) -> int:
    """The step between the rows that stand for a raster: 1, unless it is mapped and huge."""
    return raster.stored.size // _SAMPLED_VALUES if raster.mapped and raster.stored.size > _SCANNED_WHOLE else 1


def annotate(raster: Raster, options: ReadOptions) -> Raster:
    """Add the user's wavelengths, and mark the bands that hold no data as bad."""
    if options.wavelengths is not None:
        wavelengths = np.asarray(options.wavelengths, np.float64)
        if wavelengths.shape != (raster.channels,):
            problem = f"has {raster.channels} bands, but wavelengths= gives {wavelengths.size}. Give one for each band."
            raise refuse(str(raster.path), problem, "bad-option")
        raster = replace(raster, wavelengths=wavelengths)
    if raster.channels > 1 and (raster.nodata is not None or raster.stored.dtype.kind == "f"):
        good = np.ones(raster.channels, bool) if raster.good_bands is None else raster.good_bands.copy()
        empty = _empty(raster, np.flatnonzero(good))
        if 0 < len(empty) < good.sum():  # a tile with no data at all says nothing about its bands
            good[empty] = False
            raster = replace(raster, good_bands=good)
    return raster


def _empty(raster: Raster, suspects: Array) -> Array:
    """Those of some bands that hold only no-data. Most cubes are cleared by one pixel."""
    stored, rows = raster.stored, len(raster.stored)
    step = row_step(raster)
    block = max(1, 2**22 // stored[0].size) if step == 1 else 1
    boxes = [(slice(row, row + block),) for row in range(min(step, rows) // 2, rows, step * block)]
    for box in (tuple(slice(side // 2, side // 2 + 1) for side in raster.size), *boxes):
        gone = missing(stored[box][..., suspects], raster.nodata)
        if gone is None or not len(suspects := suspects[gone.all(axis=tuple(range(gone.ndim - 1)))]):
            return suspects[:0]
    return suspects


def chosen(raster: Raster, options: ReadOptions) -> Array | None:
    """The stored bands that `bands` and `wavelength_range` ask for, in the order asked; None where neither is given."""
    if options.bands is None and options.wavelength_range is None:
        return None
    path, count = str(raster.path), raster.channels
    bands = np.arange(count) if options.bands is None else np.asarray(options.bands)
    if bands.ndim != 1 or bands.dtype.kind not in "iu" or not bands.size or bands.min() < 0 or bands.max() >= count:
        problem = f"has {count} bands, so bands= must list whole numbers from 0 to {count - 1}"
        raise refuse(path, f"{problem}, not {np.array2string(bands, threshold=8, separator=', ')}.", "bad-option")
    if options.wavelength_range is None:
        return bands
    if raster.wavelengths is None:
        problem = "has no wavelengths, which wavelength_range= needs. Give them with wavelengths=, or use bands=."
        raise refuse(path, problem, "bad-option")
    (low, high), wavelengths = options.wavelength_range, raster.wavelengths[bands]
    if not (inside := (wavelengths >= low) & (wavelengths <= high)).any():
        span = f"{wavelengths.min():g} to {wavelengths.max():g} nm"
        raise refuse(path, f"covers {span}, so wavelength_range=({low:g}, {high:g}) leaves no band.", "bad-option")
    return np.asarray(bands[inside])


def mark(raster: Raster, options: ReadOptions) -> Raster:
    """The raster with all its bands, but with only the chosen ones good: a mapped cube stays mapped."""
    if (bands := chosen(raster, options)) is not None:
        good = np.zeros(raster.channels, bool)
        good[bands] = True if raster.good_bands is None else raster.good_bands[bands]
        raster = replace(raster, good_bands=good)
    if raster.good_bands is not None and not raster.good_bands.any():
        problem = "has no band left: each chosen one is marked bad or holds no data."
        raise refuse(str(raster.path), f"{problem} Choose other bands, or correct its bad-band list.", "bad-option")
    return raster


def select(raster: Raster, options: ReadOptions) -> Raster:
    """The raster with only the chosen bands. A run of bands is a view; any other choice is a copy."""
    if (bands := chosen(raster, options)) is None:
        return raster
    run = bool((np.diff(bands) == 1).all())
    index = slice(bands[0], bands[-1] + 1) if run else bands
    return replace(
        raster,
        stored=raster.stored[..., index],
        wavelengths=None if raster.wavelengths is None else raster.wavelengths[index],
        good_bands=None if raster.good_bands is None else raster.good_bands[index],
        mapped=raster.mapped and run,
    )
