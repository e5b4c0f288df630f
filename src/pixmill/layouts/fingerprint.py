"""Checksums of a catalog's names, labels and pixels, which stay the same when the data is copied or moved."""

import os
import unicodedata
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from pixmill.catalog import Catalog
from pixmill.formats.channels import files_in
from pixmill.raster import Array
from pixmill.system import parallel_map

# These numbers are part of version 1 of splits.json: a change would make every stored file look stale.
RUNS = 1024
"""Items are summed in at most this many runs, so a small file can still say where a change lies."""
BUDGET, LEAST, BLOCK = 256 << 20, 16 << 10, 4 << 10
"""The bytes read from all images together, from one that is read at all, and at a time where it is only sampled."""
HEADERS = (".hdr", ".mhd", ".nhdr")
"""Files whose pixels lie in another file."""


class Fingerprint:
    """A catalog's items in an order that no file system sways, and the checksums of each run of them."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._names = _portable_names(catalog)
        self.order = np.array(sorted(range(len(catalog)), key=self._names.__getitem__), np.int64)
        self.runs = np.array_split(self.order, min(RUNS, len(catalog)))
        self._allowance = max(BUDGET // len(catalog), LEAST)
        # Where the budget cannot cover every file, some are known by their size alone.
        self._read = np.zeros(len(catalog), bool)
        self._read[self.order[:: -(-len(catalog) * LEAST // BUDGET)]] = True

    def sums(self, kind: str) -> Array:
        """A checksum for each run, of its "names", "labels" or "images"."""
        contents = {"names": self._name_bytes, "labels": self._label_bytes, "images": self._image_bytes}[kind]

        def checksum(rows: Array) -> int:
            value = 0
            for chunk in contents(rows):
                value = zlib.crc32(chunk, value)
            return value

        return np.array(list(parallel_map(checksum, self.runs)), "<u4")

    def _name_bytes(self, rows: Array) -> Iterator[bytes]:
        yield _text([self._names[row] for row in rows.tolist()])

    def _label_bytes(self, rows: Array) -> Iterator[bytes]:
        catalog = self.catalog
        if catalog.ids is not None:
            names, ids = catalog.labels.names, catalog.labels.encode(catalog.ids[rows], catalog.source).tolist()
            yield _text([names[i] if 0 <= i < len(names) else "" for i in ids])
        if catalog.groups is not None:
            yield _text([str(group) for group in catalog.groups[rows].tolist()])
        for row in rows.tolist() if catalog.masks is not None else ():
            if _holds_pixels(path := catalog.mask_path(row)):
                yield from self._file_bytes(str(path), row)
            else:
                yield catalog.stored_mask(row).astype("<i4").tobytes()

    def _image_bytes(self, rows: Array) -> Iterator[bytes]:
        for row in rows.tolist():
            if _holds_pixels(path := self.catalog.path(row)):
                for file in files_in(path or ""):
                    yield from self._file_bytes(file, row)
            else:
                pixels = self.catalog.raster(row).stored
                sample = pixels[:: -(-pixels.nbytes // self._allowance)]
                yield _text(list(map(str, pixels.shape))) + sample.astype(sample.dtype.newbyteorder("<")).tobytes()

    def _file_bytes(self, path: str, row: int) -> Iterator[bytes]:
        size = os.path.getsize(path)
        yield str(size).encode()
        if not self._read[row]:
            return
        with open(path, "rb") as file:
            if size <= self._allowance:
                yield from iter(lambda: file.read(1 << 20), b"")
                return
            blocks = min(self._allowance // BLOCK, 4096)
            for block in range(blocks):
                file.seek(block * (size - BLOCK) // (blocks - 1))
                yield file.read(BLOCK)


def _portable_names(catalog: Catalog) -> list[str]:
    """Paths below the images' common folder, spelled alike on every system."""
    paths = [(catalog.path(row) or "").replace("\\", "/") for row in range(len(catalog))]
    first, last = min(paths), max(paths)
    start = max((i + 1 for i, sign in enumerate(first) if sign == "/" and last.startswith(first[: i + 1])), default=0)
    return [unicodedata.normalize("NFC", path[start:]) for path in paths]


def _holds_pixels(path: str | None) -> bool:
    return path is not None and not path.lower().endswith(HEADERS) and os.path.isfile(path)


def _text(words: Sequence[str]) -> bytes:
    return unicodedata.normalize("NFC", "\0".join(words)).encode(errors="surrogatepass")
