"""The numbers that normalise a batch, which come from training data only."""

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from pixmill.dataset import Dataset
from pixmill.draws import key_of, shuffled
from pixmill.errors import DataError
from pixmill.form import Form, readable
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map
from pixmill.transforms import Intensity

_VALUES = 1 << 26
"""Data with more values than this is sampled."""
_FEWEST_ITEMS, _MOST_FILES = 8, 2048
_RUN = 256  # neighbouring pixels share the pages of a mapped file


class _Pair(NamedTuple):
    mean: Array
    std: Array


class Stats(_Pair):
    """(mean, std) for each channel: a batch is (values / unit - mean) / std."""

    unit: float | None = None
    """255 if they were measured on 8-bit data alone, and otherwise 1. None is 255 for each item that is 8-bit."""

    @classmethod
    def of(cls, mean: Any, std: Any, unit: float | None) -> "Stats":
        stats = cls(np.asarray(mean, np.float64), np.asarray(std, np.float64))
        stats.unit = unit
        return stats


def given(normalize: Any) -> Stats:
    """A user's (mean, std)."""
    try:
        mean, std = (np.atleast_1d(np.asarray(part, np.float64)) for part in normalize)
        mean, std = np.broadcast_arrays(mean, std)
    except (TypeError, ValueError):
        raise ValueError(f'normalize is "auto", "max", None or (mean, std), not {normalize!r}.') from None
    if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std > 0).all()):
        raise ValueError(f"normalize needs finite means and deviations above 0, not {normalize!r}.")
    return Stats.of(mean.flatten(), std.flatten(), getattr(normalize, "unit", None))


def fitted(stats: Stats, channels: int) -> Stats:
    if len(stats.mean) not in (1, channels):
        raise DataError(
            f"normalize has values for {len(stats.mean)} channels, but the images have {channels}. "
            "Give one value, or one for each channel."
        )
    return Stats.of(np.resize(stats.mean, channels), np.resize(stats.std, channels), stats.unit)


def source(data: Dataset, shuffle: bool, how: str) -> Dataset:
    """The data that statistics may be taken from."""
    if data.training is not None:
        return data.training
    if not shuffle:
        raise DataError(
            f'normalize="{how}" takes statistics from training data, but this data has no training split and is not '
            "shuffled, so it is probably test data. Pass normalize=train_loader.stats (or shuffle=True to train on it)."
        )
    return data


_measured: "weakref.WeakKeyDictionary[Dataset, dict[object, Array]]" = weakref.WeakKeyDictionary()


def measure(data: Dataset, how: str, form: Form, intensity: Intensity) -> Stats:
    """Mean and deviation ("auto"), or zero and the maximum ("max"), of each band, without no-data."""
    known, key = _measured.setdefault(data, {}), (form, intensity.window, how)
    if key not in known:
        known[key] = _moments(data, form, intensity, how == "max")
    count, total, squares, wide, top = known[key]
    unit = 1.0 if wide.any() else 255.0
    span = intensity.scale(unit)[1]
    if how == "max":
        return Stats.of(np.zeros(form.channels), np.where(top > 0, top / span, 1.0), unit)
    mean = total / count.clip(1)
    variance = squares / count.clip(1) - mean**2
    variance[variance <= 1e-12 * mean**2] = span**2  # a constant band becomes 0
    return Stats.of(mean / span, np.sqrt(variance) / span, unit)


def _moments(data: Dataset, form: Form, intensity: Intensity, with_top: bool) -> Array:
    """Rows of count, sum, sum of squares, items that are not 8-bit and maximum, over a fixed sample."""
    if not len(data):
        raise DataError("The training split is empty, so it gives no statistics. Pass normalize=(mean, std).")
    _, first = next(readable(data, range(len(data))))
    stacked = isinstance(data.catalog.images, np.ndarray) and not data.has_masks
    count = max(_VALUES // first.stored.size, _FEWEST_ITEMS)
    count = min(count, len(data), len(data) if stacked else _MOST_FILES)
    chosen = np.sort(shuffled(np.arange(count), len(data), key_of("statistics")))

    def of_raster(raster: Raster, index: int) -> Array:
        values = _training_values(data, index, raster, _VALUES // min(count, _FEWEST_ITEMS // 2))
        convert, is_bytes = form.conversion(data, raster, data.item_name(index))
        return _sums(convert(values), intensity, is_bytes, with_top)

    def of_item(index: int) -> Array | DataError:
        try:
            return of_raster(data.raster(index), index)
        except DataError as error:  # it is reported when its turn as a sample comes
            return error

    if stacked and not first.stored.size * _FEWEST_ITEMS > _VALUES:
        images = np.asarray(data.catalog.images)[data.rows[chosen]]
        return of_raster(Raster(images.reshape(-1, *images.shape[2:])), 0)
    results = list(parallel_map(of_item, chosen.tolist()))
    parts = np.array([result for result in results if not isinstance(result, DataError)])
    if not len(parts):
        raise next(result for result in results if isinstance(result, DataError))
    return np.vstack([parts[:, :4].sum(axis=0), parts[:, 4].max(axis=0)])


def _training_values(data: Dataset, index: int, raster: Raster, limit: int) -> Array:
    """An item's pixels, or of a scene its labelled ones; evenly spread runs of them where there are too many."""
    total, flat = math.prod(raster.size), None
    if data.has_masks and (raster.is_cube or data.regions is not None):
        flat = np.flatnonzero(data.mask(index, raster) != data.ignore_index)
        total = len(flat)
    runs = max((limit // 4 if raster.mapped else limit) // raster.channels // _RUN, 1)
    if total > runs * _RUN:
        picks = (np.linspace(0, total - _RUN, runs).astype(np.int64)[:, None] + np.arange(_RUN)).ravel()
        flat = picks if flat is None else flat[picks]
    return data.values(raster, () if flat is None else np.unravel_index(flat, raster.size))


def _sums(values: Array, intensity: Intensity, is_bytes: bool, with_top: bool) -> Array:
    channels = values.shape[-1]
    values, zero = values.reshape(-1, channels), intensity.scale(1)[0]
    sums, step = np.zeros((5, channels)), max(1, (1 << 16) // channels)
    sums[3] = not is_bytes
    for at in range(0, len(values), step):
        chunk = values[at : at + step].T.astype(np.float64, order="C" if channels < 16 else "K")
        if intensity.window:
            chunk = chunk.clip(intensity.window.low, intensity.window.high) - zero
        sums[0] += chunk.shape[1]
        if values.dtype.kind == "f" and (gone := np.isnan(chunk)).any():
            chunk[gone] = 0
            sums[0] -= gone.sum(axis=1)
        sums[1] += chunk.sum(axis=1)
        sums[2] += np.einsum("cn,cn->c", chunk, chunk)
        if with_top:
            sums[4] = np.maximum(sums[4], chunk.max(axis=1))
    return sums
