"""Several threads render small batches together, and meet on a board of counters rather than in Python.

Each batch is cut into pieces. The caller posts a batch's memory, and any thread then claims some of its pieces.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pixmill.jit import kernel
from pixmill.native import add, ahead, read, start, swap
from pixmill.raster import Array
from pixmill.render.driver import READY, Task, draw

_CLAIMED, _OPEN, _PIECES, _THREADS, _HEADER = 0, 8, 9, 10, 16
"""Places on the board. Counters that different threads write lie in different cache lines."""
_FIRST, _LAST, _IMAGES, _MASKS, _FRONT, _BACK, _DONE, _FAILED, _ENTRY = range(9)
"""Places in each batch's entry, after the header."""
_ANY = -1
EARLY, FINISHED, UNFINISHED, FAILED = range(4)
_PATIENCE = 100_000
"""Looks at an empty board before a thread gives up: about as long as it takes to wake one."""


class Board:
    """For the batches whose rows lie between `edges`. `steps` are the bytes of a sample's image and of its mask."""

    def __init__(self, edges: list[int], pieces: int, threads: int, task: Task, steps: tuple[int, int]) -> None:
        self._counters = counters = np.zeros(_HEADER + _ENTRY * (len(edges) - 1), np.int64)
        entries = counters[_HEADER:].reshape(-1, _ENTRY)
        counters[_PIECES], counters[_THREADS] = pieces, threads
        entries[:, _FIRST], entries[:, _LAST] = edges[:-1], edges[1:]
        self._work = partial(_work, counters, task, steps)

    def post(self, step: int, images: int, masks: int) -> None:
        """Give a batch the addresses of its memory, which must last until it is whole. `masks` is 0 for none."""
        _post(self._counters, step, images, masks)

    def open(self, step: int) -> None:
        """Let threads begin on the posted batches up to `step`."""
        self._counters[_OPEN] = step + 1

    def opener(self, step: int) -> Callable[[Any], Any]:
        """`open` as a weak reference's callback. It runs no Python, so no thread and no Ctrl-C can cut into it."""
        return partial(next, map(self._counters.__setitem__, [_OPEN], [step + 1]))

    def is_open(self, step: int) -> bool:
        return bool(self._counters[_OPEN] > step)

    def help(self) -> None:
        """Render pieces until there are none."""
        self._work(_ANY)

    def finish(self, step: int) -> int:
        """Render pieces until a batch is whole.

        It answers EARLY if it was whole already, UNFINISHED if another thread is slow with its piece, and FAILED if a
        loop is not compiled yet or had no memory.
        """
        return self._work(step)


@kernel
def _post(board: Array, step: int, images: int, masks: int) -> None:
    entry = ahead(start(board), _HEADER + _ENTRY * step)
    entry[_IMAGES], entry[_MASKS] = images, masks
    add(entry, _DONE, 0)  # a fence: a thread that sees the batch open must see these too


@kernel
def _work(board: Array, task: Task, steps: tuple[int, int], wanted: int) -> int:
    counters, pieces, looks, result = start(board), board[_PIECES], 0, EARLY
    total = (len(board) - _HEADER) // _ENTRY * pieces
    while looks < _PATIENCE:
        if wanted != _ANY and read(counters, _HEADER + _ENTRY * wanted + _DONE) == pieces:
            return FAILED if counters[_HEADER + _ENTRY * wanted + _FAILED] else result
        claimed, result, looks = read(counters, _CLAIMED), FINISHED, looks + 1
        if wanted == _ANY and claimed == total:
            break
        if claimed >= read(counters, _OPEN) * pieces:
            continue
        # Fewer at a time towards the end of a batch, so that the threads finish it together.
        taken = max((pieces - claimed % pieces) // (counters[_THREADS] + 1), 1)
        if not swap(counters, _CLAIMED, claimed, claimed + taken):
            continue
        entry, looks = ahead(counters, _HEADER + _ENTRY * (claimed // pieces)), 0
        # From opposite ends, so that a core mostly writes where it wrote before, which may still be in its cache.
        piece = pieces - taken - add(entry, _BACK, taken) if wanted == _ANY else add(entry, _FRONT, taken)
        first, count = entry[_FIRST], entry[_LAST] - entry[_FIRST]
        low, high = count * piece // pieces, count * (piece + taken) // pieces
        masks = entry[_MASKS] and entry[_MASKS] + low * steps[1]
        if draw(task, first + low, first + high, entry[_IMAGES] + low * steps[0], masks) != READY:
            entry[_FAILED] = 1
        add(entry, _DONE, taken)
    return UNFINISHED
