"""What `pixmill info` says about a file or a dataset: plain values for JSON, and the same as text."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from pixmill import formats
from pixmill.dataset import Dataset
from pixmill.errors import DataError, size_text
from pixmill.formats import dicom, masks
from pixmill.formats.bands import row_step
from pixmill.formats.options import ReadOptions
from pixmill.labels import count_ids, listing
from pixmill.raster import Array, Raster, missing
from pixmill.system import parallel_map

Summary = dict[str, Any]
Progress = Callable[[float, float], None] | None

_SAMPLED_ITEMS = 64
"""A dataset's shapes and range come from this many items."""
_MOST_IDS = 64
_SHEETS = (".csv", ".tsv", ".xlsx")
_LISTS = (".json", ".txt", ".lst")
_READ_OPTIONS = {field.name for field in fields(ReadOptions)}


def summarise(path: str | os.PathLike[str], progress: Progress = None, **options: Any) -> Summary:
    """Describe an image file, a DICOM series or a dataset. `options` are those of `pm.open`."""
    from pixmill.layouts import open

    path = os.fspath(path)
    if os.path.isdir(path):
        has_table = any(name.lower().endswith(_SHEETS) for name in os.listdir(path))
        one_image = dicom.holds_dicom(path) and not has_table and len(dicom.pictures(path)) < 2
    else:
        one_image = not path.lower().endswith(_SHEETS + _LISTS)
    if one_image and options.keys() <= _READ_OPTIONS:
        return {"path": path} | _file(path, options)
    return {"path": path} | _dataset(open(path, **options), progress)


def _file(path: str, options: dict[str, Any]) -> Summary:
    probe, variables = formats.probe(path), formats.variables(path)
    summary: Summary = {"format": probe.format}
    if variables:
        summary["variables"] = {name: list(shape) for name, shape in variables.items()}
    if probe.orientation != 1:
        summary["exif_orientation"] = probe.orientation
    try:
        raster = formats.read(path, **options)
    except DataError as error:
        if not variables or error.code not in ("ambiguous-variable", "no-image"):
            raise
        return summary | {"note": str(error)}  # the listing is what the user needs in order to choose
    good = None if raster.good_bands is None else np.flatnonzero(raster.good_bands)
    return summary | _image(raster, good) | _ids(raster, probe.format)


def _image(raster: Raster, kept: Array | None) -> Summary:
    span, sampled = _range(raster, kept)
    return {
        "shape": list(raster.stored.shape),
        "dtype": raster.stored.dtype.name,
        "range": span,
        "sampled": sampled,
        "nodata": raster.nodata if raster.nodata is None or math.isfinite(raster.nodata) else str(raster.nodata),
        "wavelengths": None if raster.wavelengths is None else raster.wavelengths.tolist(),
        "bad_bands": [] if kept is None else np.setdiff1d(range(raster.channels), kept).tolist(),
        "spacing": raster.spacing,
        "origin": raster.origin,
        "direction": raster.direction,
    }


def _range(raster: Raster, bands: Array | None) -> tuple[list[float] | None, bool]:
    """The lowest and highest value in some bands, without no-data, and whether only some rows were looked at."""
    stored, ends = raster.stored, []
    step = row_step(raster)
    rows = stored[::step]
    for block in np.array_split(rows, min(len(rows), -(-rows.size // 2**22))):
        values = block if bands is None else block[..., bands]
        if (gone := missing(values, raster.nodata)) is not None:
            values = values[~gone]
        if values.size:
            ends += [values.min().item(), values.max().item()]
    return [min(ends), max(ends)] if ends else None, step > 1


def _ids(raster: Raster, kind: str) -> Summary:
    """How often each stored id occurs, where there are few enough for the file to be a label raster."""
    if raster.mapped or kind == "JPEG" or (raster.channels > 1 and kind not in ("PNG", "BMP", "GIF", "TIFF")):
        return {}
    if raster.is_cube or len(np.unique(raster.stored.flat[:: 1 + raster.stored.size // 10_000])) > 3 * _MOST_IDS:
        return {}
    try:  # a palette has to be read again for its indices
        stored = (
            masks.ids(replace(raster, nodata=None)) if raster.channels == 1 else formats.read_mask(str(raster.path))
        )
    except DataError:  # colours or fractions
        return {}
    ids, counts = count_ids(stored)
    names = raster.class_names or {}
    labels = (f"{value} {names.get(value, '')}".strip() for value in ids.tolist())
    return {"value_counts": dict(zip(labels, counts.tolist(), strict=True))} if len(ids) <= _MOST_IDS else {}


def _dataset(data: Dataset, progress: Progress) -> Summary:
    summary: Summary = {"layout": data.catalog.layout, "items": len(data)}
    if data.groups is not None:
        summary["groups"] = len(set(data.groups.tolist()) - {""})
    summary |= _images(data, progress)
    summary["splits"] = {name: len(part) for name, part in data.splits.items()}
    if data.classes:
        summary |= {"classes": data.classes, "counted": "pixels" if data.has_masks else "items"}
        summary["class_counts"] = _counts(data)
        summary["split_class_counts"] = {name: _counts(part) for name, part in data.splits.items()}
    return summary


def _counts(data: Dataset) -> dict[str, int]:
    return dict(zip(data.classes, data.class_counts().tolist(), strict=True))


def _images(data: Dataset, progress: Progress) -> Summary:
    """What `_file` says of one image, for items spread evenly through the dataset."""
    bands = data.catalog.bands
    indices = np.unique(np.linspace(0, len(data) - 1, _SAMPLED_ITEMS).astype(int)).tolist()
    seen = []
    for found in parallel_map(lambda index: _image(data.raster(index), bands), indices):
        seen.append(found)
        if progress:
            progress(len(seen), len(indices))
    summary = {name: value for name, value in seen[0].items() if name not in ("origin", "direction")}
    ends = [end for one in seen for end in one["range"] or ()]
    summary["range"] = [min(ends), max(ends)] if ends else None
    summary["dtype"] = ", ".join(sorted({one["dtype"] for one in seen}))
    summary["sampled"] = len(indices) < len(data) or any(one["sampled"] for one in seen)
    if bands is not None:  # a dataset's samples have only the kept bands
        summary["wavelengths"] = summary["wavelengths"] and [summary["wavelengths"][band] for band in bands]
        summary["dropped_bands"] = summary.pop("bad_bands")
        for one in seen:
            one["shape"][-1] = len(bands)
    for name in ("shape", "spacing"):
        values = [one[name] for one in seen if one[name]]
        if values and np.ptp(values, axis=0).any():
            summary |= {name: None, f"{name}_range": [np.min(values, axis=0).tolist(), np.max(values, axis=0).tolist()]}
    return summary


def as_text(summary: Summary) -> str:
    rows = list(_facts(summary))
    width = max(len(name) for name, _ in rows)
    lines = [f"{name:{width}}  {text}" for name, text in rows]
    if "value_counts" in summary:
        lines += ["", *_table("value", {"pixels": summary["value_counts"]})]
    if "class_counts" in summary:
        lines += ["", *_table("class", {summary["counted"]: summary["class_counts"]} | summary["split_class_counts"])]
    return "\n".join(lines)


def _numbers(values: Any, between: str = ", ") -> str:
    return between.join(f"{value + 0:.6g}" if isinstance(value, float) else str(value) for value in values)


def _counted(values: list[int]) -> str:
    return f"{len(values)} ({listing(values)})"


_WORDING: dict[str, Callable[[Any], str]] = {
    "path": str,
    "format": str,
    "layout": str,
    "variables": lambda shapes: ", ".join(f"{name} ({size_text(shape)})" for name, shape in shapes.items()),
    "items": "{:,}".format,
    "groups": "{:,}".format,
    "splits": lambda sizes: ", ".join(f"{name} {size:,}" for name, size in sizes.items()),
    "shape": size_text,
    "shape_range": lambda ends: f"{size_text(ends[0])} to {size_text(ends[1])}",
    "dtype": str,
    "range": lambda ends: _numbers(ends, " to "),
    "sampled": lambda _: "shape, type and range come from a sample of the data",
    "nodata": lambda value: _numbers([value]),
    "wavelengths": lambda values: f"{min(values):g} to {max(values):g} nm, {len(values)} bands",
    "bad_bands": _counted,
    "dropped_bands": _counted,
    "spacing": lambda sizes: f"{_numbers(sizes, ' x ')} mm",
    "spacing_range": lambda ends: f"{_numbers(ends[0], ' x ')} to {_numbers(ends[1], ' x ')} mm",
    "origin": lambda point: f"{_numbers(point)} mm (x, y, z in LPS)",
    "direction": _numbers,
    "exif_orientation": str,
    "note": str,
}


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    for name, wording in _WORDING.items():
        if (value := summary.get(name)) or (name == "nodata" and value is not None):
            yield name.replace("_", " "), wording(value)


def _table(title: str, columns: dict[str, dict[str, int]]) -> list[str]:
    names = list(next(iter(columns.values())))
    cells = [[title, *columns], *([name, *(f"{column[name]:,}" for column in columns.values())] for name in names)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
