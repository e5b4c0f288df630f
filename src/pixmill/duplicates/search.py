"""Joining fingerprints into clusters of copies, in n log n steps whatever the pictures look like.

Random projection trees put similar pictures into small leaves. Only the nearest few in a leaf are compared in full.
"""

import numpy as np

from pixmill.duplicates.fingerprints import SIDE
from pixmill.jit import kernel
from pixmill.raster import Array

_TREES = 10
_LEAF = 32
_TRIES = 3
_FREQUENCIES = 6

_GRID = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
_TURNS = np.array([np.rot90(grid, k).ravel() for grid in (_GRID, _GRID.T) for k in range(4)], np.uint16)
"""The order of a thumbnail's cells under each flip and quarter turn."""


def clusters(prints: Array) -> list[list[int]]:
    """Sets of two or more indices whose fingerprints are those of one picture."""
    _, first, inverse = np.unique(prints["digest"], return_index=True, return_inverse=True)
    parents = np.where(prints["digest"] == 0, np.arange(len(prints)), first[inverse])
    pictures = first[prints["step"][first] > 0]
    if len(pictures) > 1:
        keys, rng = _keys(prints), np.random.default_rng(0)
        for _ in range(_TREES):
            _search(prints, keys, rng.permutation(pictures), parents, _TURNS)
    while (parents != (above := parents[parents])).any():
        parents = above
    found: dict[int, list[int]] = {}
    for index in np.flatnonzero(np.bincount(parents)[parents] > 1).tolist():
        found.setdefault(int(parents[index]), []).append(index)
    return list(found.values())


def _keys(prints: Array) -> Array:
    """Each thumbnail's lowest frequencies, in a form that flips and turns leave alone.

    The distance between two keys is never more than the root mean square difference between their thumbnails.
    """
    waves = np.cos(np.pi / SIDE * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5))
    waves = (waves / np.linalg.norm(waves, axis=1, keepdims=True) / np.sqrt(SIDE)).astype(np.float32)
    upper = np.tri(_FREQUENCIES, dtype=bool)
    keys = np.empty((len(prints), _FREQUENCIES, _FREQUENCIES), np.float32)
    for start in range(0, len(prints), 4096):
        part = prints[start : start + 4096]
        cells = (part["low"][:, None] + part["step"][:, None] * part["cells"]).reshape(-1, SIDE, SIDE)
        sizes = np.abs(waves @ cells @ waves.T)
        keys[start : start + 4096] = np.where(upper, np.maximum(sizes, sizes.mT), np.minimum(sizes, sizes.mT))
    return keys.reshape(len(prints), -1)


@kernel
def _search(prints: Array, keys: Array, items: Array, parents: Array, turns: Array) -> None:
    """Grow one tree over the shuffled `items`, and join the copies in each leaf."""
    heights = np.empty(len(items))
    pending = [(0, len(items))]
    while pending:
        start, stop = pending.pop()
        if stop - start <= _LEAF:
            _join_leaf(prints, keys, items[start:stop], parents, turns)
        else:
            middle = start + _divide(keys, items[start:stop], heights)
            pending.append((start, middle))
            pending.append((middle, stop))


@kernel
def _divide(keys: Array, items: Array, heights: Array) -> int:
    """Reorder items into two sides of a plane, across the line between two of them. Gives the first side's size."""
    count, a, b = len(items), keys[items[0]], keys[items[len(items) // 2]]
    total = 0.0
    for i in range(count):
        key, height = keys[items[i]], 0.0
        for k in range(len(key)):
            height += key[k] * (a[k] - b[k])
        heights[i] = height
        total += height
    below = 0
    for i in range(count):
        if heights[i] < total / count:
            items[i], items[below] = items[below], items[i]
            below += 1
    return below if 0 < below < count else count // 2


@kernel
def _join_leaf(prints: Array, keys: Array, items: Array, parents: Array, turns: Array) -> None:
    count = len(items)
    across = np.zeros((keys.shape[1], _LEAF), np.float32)  # transposed, so that distances vectorise
    roots = np.empty(count, np.int64)
    for i in range(count):
        roots[i] = _root(parents, items[i])
        for k in range(keys.shape[1]):
            across[k, i] = keys[items[i], k]
    squares = np.empty(_LEAF, np.float32)
    for i in range(count):
        squares[:] = 0
        for k in range(len(across)):
            own = across[k, i]
            for j in range(_LEAF):
                squares[j] += (across[k, j] - own) * (across[k, j] - own)
        for _ in range(_TRIES):
            nearest, least = -1, np.inf
            for j in range(count):
                if squares[j] < least and roots[j] != roots[i]:
                    nearest, least = j, squares[j]
            if nearest < 0:
                break
            squares[nearest] = np.inf
            if _same(prints[items[i]], prints[items[nearest]], least, turns):
                joined = roots[nearest]
                parents[joined] = roots[i]
                for j in range(count):
                    roots[j] = roots[i] if roots[j] == joined else roots[j]


@kernel
def _root(parents: Array, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def _tolerance(a: np.void, b: np.void) -> float:
    """The largest root mean square difference between two thumbnails that saving and resizing explain."""
    side, detail = min(a["sides"][0], b["sides"][0]), (a["detail"] + b["detail"]) / 2
    # Compression noise averages out less in a small picture's cells.
    noise = (1 + 60 / max(side, 32)) * max(a["level"], b["level"])
    # Resizing moves edges a little. Frames of one video have one size, so they get no such allowance.
    resized = a["sides"][0] != b["sides"][0] or a["sides"][1] != b["sides"][1]
    drift = min(0.05 + 10 / side, 0.2) if resized else 0.03
    # Nearly blank pictures are all within the noise of each other, which is no evidence.
    return float(min(noise + drift * detail, 0.35 * detail))


@kernel
def _same(a: np.void, b: np.void, key_square: float, turns: Array) -> bool:
    limit = _tolerance(a, b)
    if key_square > limit**2 or _recoloured(a["tint"], b["tint"], max(a["level"], b["level"])):
        return False
    offset = a["low"] - b["low"]
    for turn in turns:
        left = limit**2 * len(turn)
        for k in range(len(turn)):
            difference = offset + a["step"] * a["cells"][k] - b["step"] * b["cells"][turn[k]]
            left -= difference**2
            if left < 0 or abs(difference) > 5 * limit:  # one cell far off: something moved in a still scene
                break
        else:
            return True
    return False


@kernel
def _recoloured(a: Array, b: Array, level: float) -> bool:
    """Whether two pictures have different colours. A grey picture may be a copy of any."""
    grey = min(abs(a[0]) + abs(a[1]), abs(b[0]) + abs(b[1])) < 0.1 * level
    return bool(not grey and max(abs(a[0] - b[0]), abs(a[1] - b[1])) > 8 * level)
