"""ENVI: a text header beside a file of plain values."""

import math
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from pixmill.errors import DataError, size_text
from pixmill.formats import axes, bands, raw
from pixmill.formats.limits import MAX_BANDS, MAX_HEADER_BYTES, guarded, refuse
from pixmill.formats.options import ReadOptions, Request
from pixmill.formats.text import decode
from pixmill.raster import Array, Raster

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi", ".cube", ".hyspex", ".rfl")
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_INTERLEAVES = {"bsq": "CHW", "bil": "HCW", "bip": "HWC"}
_TIFFS = (".tif", ".tiff", ".TIF", ".TIFF")
_TRAILER = 2**16
_NOT_DATA = (".hdr", ".xml", ".sta", ".txt", ".json", ".ovr", ".enp", ".png", ".jpg", ".tif", ".mat", ".npy", ".csv")


def is_header(head: bytes) -> bool:
    return bool(re.search(rb"(?im)\A(\xef\xbb\xbf)?\s*ENVI|\A\xff\xfeE\0N\0V\0I|^(samples|lines|interleave) *=", head))


def header_beside(path: str) -> str | None:
    """A data file's header: its name with .hdr added, or put in place of its extension."""
    plain = re.sub(r"(?i)\.gz$", "", path)
    names = (stem + suffix for stem in (path, plain, os.path.splitext(plain)[0]) for suffix in (".hdr", ".HDR"))
    return next(filter(os.path.isfile, names), None)


class Header:
    """A header's fields, by lower-case name."""

    def __init__(self, path: str) -> None:
        self.path = path
        if os.path.getsize(path) > MAX_HEADER_BYTES:
            raise refuse(path, f"is over the limit of {MAX_HEADER_BYTES:,} bytes for an ENVI header.", "too-large")
        with open(path, "rb") as file:
            text = re.sub(r"=\s*\{", "={", decode(file.read()))  # a list may start on the next line
        self.fields: dict[str, str] = {}
        lines = (line for line in map(str.strip, re.split(r"[\r\n]+", text)) if not line.startswith(";"))
        for line in lines:
            name, equals, value = line.partition("=")
            name = " ".join(name.lower().replace("_", " ").split())
            if equals:
                self.fields[name] = self._braced(name, value, lines) if value[:1] == "{" else value.partition(";")[0]

    def _braced(self, name: str, first: str, rest: Iterator[str]) -> str:
        parts, depth = [], 0
        for line in chain([first], rest):
            parts.append(line)
            if (depth := depth + line.count("{") - line.count("}")) <= 0:
                return "\n".join(parts)[1:].rpartition("}")[0]
        raise self.error(f"ends inside the braces of '{name}'")

    def error(self, problem: str) -> DataError:
        return refuse(self.path, f"{problem}. Correct the header, or copy it again.", "bad-header")

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def numbers(self, name: str, count: int) -> Array | None:
        if not (words := self.text(name).replace(",", " ").split()):
            return None
        if len(words) != count:
            raise self.error(f"has {len(words)} values for '{name}', but {count} should be there")
        try:
            return np.array(words, np.float64)
        except ValueError:
            raise self.error(f"has '{name} = {self.text(name)[:40]}', but numbers should be there") from None

    def whole(self, name: str, least: int, default: int | None = None) -> int:
        if (values := self.numbers(name, 1)) is None:
            if default is None:
                raise self.error(f"has no '{name}', which every ENVI header needs")
            return default
        if not (values[0] >= least and values[0].is_integer()):
            raise self.error(f"has '{name} = {values[0]:g}', but a whole number from {least} up should be there")
        return int(values[0])

    def dtype(self) -> np.dtype[Any]:
        code, order = self.whole("data type", 0), self.whole("byte order", 0, default=0)
        if code not in _TYPES:
            problem = f"has data type {code}, but only real types are read ({', '.join(map(str, _TYPES))})."
            raise refuse(self.path, f"{problem} Save complex data as magnitudes.", "unsupported")
        if order > 1:
            raise self.error(f"has 'byte order = {order}', but 0 or 1 should be there")
        return np.dtype("<>"[order] + _TYPES[code])

    def axes(self, data: str, count: int) -> str:
        """The stored order. Where the header is silent, only one band or the data file's extension settles it."""
        name = self.text("interleave").lower() or ("bsq" if count == 1 else data[-3:].lower())
        if name not in _INTERLEAVES:
            raise self.error(f"has the interleave {self.text('interleave')!r}, but bsq, bil or bip should be there")
        return _INTERLEAVES[name]

    def wavelengths(self, count: int) -> Array | None:
        values = self.numbers("wavelength", count)
        return None if values is None else bands.nanometres(values, self.text("wavelength units"))

    def class_names(self) -> dict[int, str] | None:
        names = self.text("class names")
        return {i: " ".join(name.split()) for i, name in enumerate(names.split(","))} if names else None


def described_tiff(header: str) -> str | None:
    """The GeoTIFF whose band lists a header holds, as ENVI and the EnMAP-Box save them."""
    stem = os.path.splitext(header)[0]
    names = [stem] if stem.endswith(_TIFFS) else [stem + suffix for suffix in _TIFFS]
    if (found := next(filter(os.path.isfile, names), None)) is None:
        return None
    with guarded(header):
        return found if found == stem or Header(header).text("file type").lower() == "tiff" else None


def _data_beside(header: str) -> str:
    stem = os.path.splitext(header)[0]
    folder, name = os.path.split(stem)
    if stem != header and os.path.isfile(stem):
        return stem
    for pattern in ("{}", "{}.gz"):
        names = [stem + pattern.format(suffix) for suffix in ("", *DATA_SUFFIXES)]
        if found := [path for path in names if path != header and os.path.isfile(path)]:
            break
    else:  # any other extension, or letter case
        names = [other for other in os.listdir(folder or ".") if os.path.splitext(other)[0].lower() == name.lower()]
        found = [os.path.join(folder, other) for other in names if not other.lower().endswith(_NOT_DATA)]
        found = list(filter(os.path.isfile, found))
    if len(found) > 1:
        problem = f"could describe any of {', '.join(map(os.path.basename, found))}. Give the data file's path."
        raise refuse(header, problem, "ambiguous-data")
    if not found:
        problem = f"is an ENVI header, but its data file is missing. Put it beside the header, as {name} or {name}.img."
        raise refuse(header, problem, "missing-file")
    return found[0]


def pair(path: str) -> tuple[str, str]:
    """A cube's header and data file, given either."""
    header = None if path.lower().endswith(".hdr") else header_beside(path)
    return (header, path) if header else (path, described_tiff(path) or _data_beside(path))


def read(path: str, request: Request) -> Raster:
    header_path, data = pair(path)
    header = Header(header_path)
    sides = {"H": header.whole("lines", 1), "W": header.whole("samples", 1), "C": header.whole("bands", 1)}
    if (count := sides["C"]) > MAX_BANDS:
        raise refuse(header.path, f"claims {count:,} bands, over the limit of {MAX_BANDS:,}.", "too-large")
    with guarded(data):
        array = _tiff(header, data, sides) if data.endswith(_TIFFS) else _plain(header, data, sides)
    nodata, good = header.numbers("data ignore value", 1), header.numbers("bbl", count)
    return Raster(
        array,
        path,
        header.wavelengths(count) if request.options.wavelengths is None else None,
        None if nodata is None else float(nodata[0]),
        None if good is None else good != 0,
        class_names=header.class_names(),
        mapped=raw.is_mapped(array),
    )


def _tiff(header: Header, data: str, sides: dict[str, int]) -> Array:
    from pixmill.formats import tiff

    array = tiff.read(data, Request(ReadOptions(), labels=True, grid=(sides["H"], sides["W"]))).stored
    if array.shape != (shape := tuple(sides.values())):
        raise header.error(f"describes {size_text(shape)} values, but {data} holds {size_text(array.shape)}")
    return array


def _plain(header: Header, data: str, sides: dict[str, int]) -> Array:
    stored = header.axes(data, sides["C"])
    shape = [sides[axis] for axis in stored]
    dtype, offset = header.dtype(), header.whole("header offset", 0, default=0)
    if re.search("[1-9]", header.text("major frame offsets") + header.text("minor frame offsets")):
        raise refuse(header.path, "has frame offsets, which are not read. Save the cube without them.", "unsupported")
    values, found = math.prod(shape) * dtype.itemsize, os.path.getsize(data)
    gzipped = header.whole("file compression", 0, default=0) == 1 or data.lower().endswith(".gz")
    if gzipped or found != offset + values:  # archives get unpacked, and files packed, under an unchanged header
        with open(data, "rb") as file:
            gzipped = file.read(len(raw.GZIP)) == raw.GZIP
    # A wrong type, width or band count would scramble the cube, and it leaves whole planes over. A trailer does not.
    extra = found - offset - values
    if not gzipped and extra > 0 and (extra > max(values, _TRAILER) or any(extra % (values // n) == 0 for n in shape)):
        raise DataError(
            f"{data} holds {found:,} bytes, but {header.path} describes only {offset + values:,}. "
            "Correct samples, lines, bands, data type or header offset in the header.",
            "bad-header",
            [data, header.path],
        )
    return axes.arrange(data, raw.load(data, dtype, shape, offset, gzipped), stored)
