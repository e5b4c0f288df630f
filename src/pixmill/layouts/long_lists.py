"""Long `path id` and `image mask` lists, parsed as arrays: no object and no system call for each entry.

Anything irregular makes `read` give up, and the general reader then handles or explains it.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pixmill import formats
from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
from pixmill.layouts import legends
from pixmill.layouts.job import Job, leaking_pairs
from pixmill.layouts.locate import Locator
from pixmill.layouts.names import split_of_list
from pixmill.layouts.text import read_text
from pixmill.layouts.tree import Folder
from pixmill.raster import Array

LONG_BYTES = 2**18
_BLOCK = 2**20  # a block's temporaries stay in the processor's cache
_LONGEST_PATH = 1024
_ID_DIGITS = 6
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Paths(Sequence[str]):
    """Paths as spans of the lists' text. Each is looked for when it is asked for."""

    def __init__(self, texts: Sequence[tuple[bytes, Locator]], lists: Array, spans: Array, mask: bool) -> None:
        self._texts, self._lists, self._spans, self._mask = texts, lists, spans, mask

    def __len__(self) -> int:
        return len(self._lists)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[at] for at in range(*row.indices(len(self)))]
        text, locator = self._texts[self._lists[row]]
        start, end = self._spans[:, row].tolist()
        name = text[start:end].decode()
        found = locator.find(name, mask=self._mask, hints=[locator.split])
        return found[0] if len(found) == 1 else locator.direct(name)


class _Lines(NamedTuple):
    spans: Array
    """(4, lines): where each path starts and ends, and where its last field does."""
    hashes: Array
    """Of the paths."""
    targets: Array
    """Ids, or hashes of the masks' paths."""


def _fields(codes: Array) -> tuple[Array, bool] | None:
    """The spans of a block that starts and ends with a line break, and whether every line has just two words."""
    gaps = np.flatnonzero(codes <= 32)
    kinds = codes[gaps]
    breaks = (kinds == 10) | (kinds == 13)
    starts, ends = gaps[:-1] + 1, gaps[1:]
    if len(gaps) % 2 and breaks[::2].all() and not breaks[1::2].any() and (ends > starts).all():
        return np.stack([starts[::2], ends[::2], starts[1::2], ends[1::2]]), True
    words = np.flatnonzero(ends > starts)
    line = np.cumsum(breaks)[words]
    first, last = words[np.diff(line, prepend=-1) > 0], np.flatnonzero(np.diff(line, append=len(gaps) + 1))
    if (words[last] == first).any():
        return None
    spans = np.stack([starts[first], ends[words[last - 1]], starts[words[last]], ends[words[last]]])
    return spans, len(words) == 2 * len(first)


def _hashes(words: Array, starts: Array, ends: Array) -> Array:
    lengths = ends - starts
    hashes, shortest = np.zeros(len(starts), np.uint64), int(lengths.min())
    for offset in range(0, int(lengths.max()), 8):
        going: Array | bool = True
        if offset + 8 <= shortest:
            word = words[starts + offset]
        else:
            word = words[np.minimum(starts + offset, ends)] & _LOW_BYTES[np.clip(lengths - offset, 0, 8)]
            going = lengths > offset
        mixed = (hashes ^ word) * np.uint64(0x9E3779B97F4A7C15)
        np.bitwise_xor(mixed, mixed >> np.uint64(29), out=hashes, where=going)
    return hashes


def _ids(codes: Array, starts: Array, ends: Array) -> Array | None:
    lengths, ids = ends - starts, np.zeros(len(starts), np.int64)
    if lengths.max() > _ID_DIGITS:
        return None
    for place in range(int(lengths.max())):
        digits = (codes[ends - 1 - place] - np.uint8(48)) * (lengths > place)
        if digits.max() > 9:
            return None
        ids += digits * np.int64(10**place)
    return ids


def _end_like_images(words: Array, starts: Array, ends: Array) -> bool:
    """Whether every span ends in an image's extension, judged by the distinct last four bytes."""
    if (ends - starts).min() < 5 or (ends - starts).max() > _LONGEST_PATH:
        return False
    tails = words[ends - 4] & _LOW_BYTES[4]
    distinct = tails[:1] if (tails == tails[0]).all() else np.unique(tails)
    texts = (int(tail).to_bytes(4, "little").decode("latin-1") for tail in distinct)
    return all(any(formats.is_raster(lead + text) for lead in ("", ".", ".ni")) for text in texts)


def _parse(text: bytes, masks: bool) -> _Lines | None:
    """`text` starts with a line break, and ends with eight."""
    codes = np.frombuffer(text, np.uint8)
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))  # the eight bytes from each position
    blocks, top = [], 0
    while top < len(text) - 8:
        bottom = text.find(b"\n", min(top + _BLOCK, len(text) - 8))
        if (fields := _fields(codes[top : bottom + 1])) is None or (masks and not fields[1]):
            return None
        spans, top = fields[0] + top, bottom
        if not spans.size:
            continue
        if (codes[spans[0]] == ord("#")).any() or not _end_like_images(words, spans[0], spans[1]):
            return None
        if masks and not _end_like_images(words, spans[2], spans[3]):
            return None
        if (targets := _hashes(words, spans[2], spans[3]) if masks else _ids(codes, spans[2], spans[3])) is None:
            return None
        blocks.append((spans[: 4 if masks else 2].astype(np.int32), _hashes(words, spans[0], spans[1]), targets))
    return _joined(blocks) if blocks else None


def _joined(parts: Sequence[tuple[Array, Array, Array]]) -> _Lines:
    return _Lines(*(parts[0] if len(parts) == 1 else (np.concatenate(own, -1) for own in zip(*parts, strict=True))))


def _distinct(hashes: Array) -> tuple[Array | slice, Array]:
    """The lines that first name each path, and each line's row among those."""
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return slice(None), np.arange(len(hashes))
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    return kept, np.searchsorted(kept, firsts)[inverse]


def _suits(paths: Sequence[str], job: Job) -> bool:
    plain = all(path.lower().endswith((".txt", ".lst")) and os.path.isfile(path) for path in paths)
    distinct = len(set(map(split_of_list, paths))) == len(paths) and 0 < len(paths) < 256
    return plain and distinct and not (job.target or job.group) and sum(map(os.path.getsize, paths)) >= LONG_BYTES


def _splits(paths: Sequence[str], rows: list[Array], repeats: bool) -> dict[str, Array] | None:
    """None where training and held-out lists share an image."""
    splits = {name: own for name, own in zip(map(split_of_list, paths), rows, strict=True) if name}
    if not repeats:
        return splits
    if any(np.isin(splits[train], splits[held]).any() for train, held in leaking_pairs(list(splits))):
        return None
    return {name: own[np.sort(np.unique(own, return_index=True)[1])] for name, own in splits.items()}


def read(paths: Sequence[str], folder: Folder, job: Job) -> Dataset | None:
    if not _suits(paths, job):
        return None
    texts = [b"".join([b"\n", read_text(path).encode(errors="replace"), b"\n" * 8]) for path in paths]
    opening = texts[0][: 4 * _LONGEST_PATH].decode(errors="replace").split()[:2]
    masks = all(map(formats.is_raster, opening))
    parts = [part for text in texts if (part := _parse(text, masks)) is not None]
    if len(parts) < len(paths):
        return None
    lines, counts = _joined(parts), [len(part.hashes) for part in parts]
    del parts
    kept, rows = _distinct(lines.hashes)
    repeats = not isinstance(kept, slice)
    splits = _splits(paths, np.split(rows, np.cumsum(counts)[:-1]), repeats)
    if splits is None or (repeats and (lines.targets[kept][rows] != lines.targets).any()):
        return None
    sources = [(text, Locator(folder, path)) for text, path in zip(texts, paths, strict=True)]
    lists = np.repeat(np.arange(len(paths), dtype=np.uint8), counts)[kept]
    images = Paths(sources, lists, lines.spans[:2, kept], mask=False)
    if not masks:
        return Dataset.of(
            Catalog(images, ids=lines.targets[kept], layout="lists", legend=legends.of_ids(folder)), splits
        )
    labels = Paths(sources, lists, lines.spans[2:, kept], mask=True)
    return Dataset.of(Catalog(images, labels, layout="lists", legend=legends.beside(folder, labels)), splits)
