"""MATLAB's .mat files, with arrays as MATLAB shows them. Fields of structs are named like `scene.cube`."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pixmill.formats import raw
from pixmill.formats.limits import check_decoded, check_length
from pixmill.formats.variable import Store
from pixmill.raster import Array

_COMPRESSED = 15
_ITEMSIZES = {"double": 8, "single": 4, "logical": 1} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@contextmanager
def store_v5(path: str) -> Iterator[Store]:
    from scipy.io import loadmat, whosmat

    found = whosmat(path, appendmat=False)
    names = [name for name, _, _ in found]
    listing = {name: (tuple(map(int, shape)), kind) for name, shape, kind in found}
    fields: dict[str, Array] = {}

    def load(name: str) -> Any:
        if name in fields:
            return fields[name]
        shape, kind = listing[name]
        check_decoded(path, shape, _ITEMSIZES.get(kind, 8))
        source: Any = _inflated(path, names.index(name)) or path
        value = loadmat(source, appendmat=False, variable_names=[name])[name]
        return value if isinstance(value, np.ndarray) else value.toarray()

    for name, (shape, kind) in listing.items():
        if kind == "struct" and shape == (1, 1):
            fields.update(_fields(name, load(name)))
    shapes = {name: shape for name, (shape, kind) in listing.items() if kind in _ITEMSIZES or kind == "sparse"}
    yield Store(shapes | {name: value.shape for name, value in fields.items()}, load, matlab=True)


def _inflated(path: str, index: int) -> io.BytesIO | None:
    """A file of one compressed variable, unpacked by libdeflate once its true size is known to be within the limit."""
    import imagecodecs

    with open(path, "rb") as file:
        head = file.read(128)
        if 0 in head[:4]:  # version 4, which has no compression
            return None
        tag, length = struct.Struct("<II" if head.endswith(b"IM") else ">II"), 0
        for _ in range(index + 1):
            file.seek(length, os.SEEK_CUR)
            kind, length = tag.unpack(file.read(tag.size))
        if kind != _COMPRESSED:
            return None
        check_length(path, os.path.getsize(path), file.tell() + length)
        packed = file.read(length)
    _, length = tag.unpack(zlib.decompressobj().decompress(packed[:4096], tag.size))
    check_decoded(path, [length], 1)
    return io.BytesIO(head + imagecodecs.deflate_decode(packed, out=tag.size + length + 8))  # with room for padding


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "buifc":
        yield name, value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())


@contextmanager
def store_v73(path: str) -> Iterator[Store]:
    """Version 7.3 is HDF5, which shows MATLAB's axes reversed."""
    import h5py

    with h5py.File(path, "r") as file:
        found = {}

        def note(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and not name.startswith("#") and _is_numeric(node):
                found[name.replace("/", ".")] = node

        def load(name: str) -> Array:
            node = found[name]
            if (offset := node.id.get_offset()) is not None:  # stored in one piece, uncompressed
                return raw.load(path, node.dtype, node.shape, offset).T
            check_decoded(path, node.shape, node.dtype.itemsize)
            return np.asarray(node[()]).T

        file.visititems(note)
        yield Store({name: node.shape[::-1] for name, node in found.items()}, load, matlab=True)


def _is_numeric(node: Any) -> bool:
    kind = node.attrs.get("MATLAB_class", "double" if node.dtype.kind in "buif" else "")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    elsewhere = node.external or node.is_virtual  # such a variable would read other files
    return kind in _ITEMSIZES and not node.attrs.get("MATLAB_empty", 0) and not elsewhere
