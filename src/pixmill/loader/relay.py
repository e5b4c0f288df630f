"""Small batches of items that are in memory, for which Python and waking threads would cost more than the pixels.

The caller renders beside the threads instead of sleeping, and as few buffers as possible take turns, so that they stay
in the processor's cache.
"""

import time
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pixmill.loader.block import Block, Blocks
from pixmill.loader.delivery import Delivery
from pixmill.loader.pipeline import Pipeline
from pixmill.loader.workers import Workers
from pixmill.raster import Array
from pixmill.render.board import EARLY, FAILED, UNFINISHED, Board
from pixmill.sampling import Pixels

_COPIED_BYTES, _COMPUTED_BYTES = 8 << 20, 1 << 20
"""A batch that takes up to about a millisecond. For slower ones it is better that all threads work ahead."""
_PIECE_BYTES, _AHEAD_BYTES, _AHEAD_BATCHES = 128 << 10, 2 << 20, 8
_PIXELS_IN_BLOCK = 1 << 14
"""Planning `Pixels` is all arithmetic, and mostly a cost for each block."""


def suits(pipeline: Pipeline, delivery: Delivery, batch_size: int) -> bool:
    """Whether batches are small, and finished as soon as they are rendered."""
    settings = pipeline.settings
    more = pipeline.functions or settings.batch_transform or settings.one_hot or settings.info or delivery.copies
    most = _COMPUTED_BYTES if pipeline.resamples or pipeline.intensity.jitter else _COPIED_BYTES
    return not more and pipeline.sample_bytes * batch_size <= most


def relay(blocks: Blocks, delivery: Delivery, workers: Workers) -> Generator[tuple[Any, Any], None, int]:
    """The batches up to the first block that is not regular. It returns their number."""
    if isinstance(blocks.pipeline.settings.sample, Pixels):
        blocks = replace(blocks, samples=_PIXELS_IN_BLOCK)
    step, following = 0, blocks.at(0)
    while following and following[0].is_regular():
        (block, edges), step = following, step + len(following[1]) - 1
        workers.start(max(workers.count - 1, 1))
        if following := blocks.at(step):
            workers.tasks.put(following[0].prepare_early)
        yield from _Leg(block, edges, delivery, workers)
    return step


class _Buffer:
    """Memory for the images of one batch at a time."""

    def __init__(self, memory: Array) -> None:
        self.address, self._shape, self._view = memory.ctypes.data, memory.shape, memory.data
        self.lease: weakref.ref[Array]

    def lend(self, count: int) -> Array:
        """Every view and tensor of the result keeps `lease` alive."""
        lease = np.frombuffer(self._view, np.float32)
        self.lease = weakref.ref(lease)
        return lease.reshape(self._shape)[:count]


class _Leg:
    """The batches of one block."""

    def __init__(self, block: Block, edges: list[int], delivery: Delivery, workers: Workers) -> None:
        assert block.plan is not None
        pipeline, count, threads = block.pipeline, edges[1], workers.count
        self._edges, self._delivery, self._tasks = edges, delivery, workers.tasks
        self._plan, self._renderer, self._planes = block.plan, pipeline.renderer, not pipeline.settings.channels_last
        self._size = size = tuple(block.plan.windows.size[0, 3 - pipeline.ndim :].tolist())
        self._shape = (count, pipeline.channels, *size) if self._planes else (count, *size, pipeline.channels)
        self._classes = None if block.classes is None else block.classes.astype(np.int64)
        pieces = max(1, min(pipeline.sample_bytes * count // _PIECE_BYTES, count))
        cached = min(_AHEAD_BYTES // (pipeline.sample_bytes * count), _AHEAD_BATCHES)
        self._ahead = max(cached, -(-2 * threads // pieces))
        self._helpers = min(threads - 1, pieces * self._ahead)  # the caller counts as one
        self._board = Board(edges, pieces, threads, *self._renderer.shared(block.plan, self._planes))
        self._awake, self._lent = deque[None](), deque[_Buffer](maxlen=3)
        self._in_pairs = self._ahead == 1 and self._classes is not None
        self._trigger: weakref.ref[Array] | None = None
        self._posted = deque[tuple[_Buffer, Array]]()
        """Held here, since a thread may still be writing to them when the caller has gone."""

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        edges, posted, wrap = self._edges, self._posted, self._delivery.wrap
        order = tuple(range(len(self._shape))) if self._planes else (0, -1, *range(1, len(self._shape) - 1))
        helpers = self._helpers
        for step in range(len(edges) - 1):
            if 2 * len(posted) <= self._ahead + 1:  # several at a time, so that a thread is woken less often
                self._top_up(step)
                while len(self._awake) < helpers:
                    self._awake.append(None)
                    self._tasks.put(self._help)
            buffer, y = posted[0]
            x = buffer.lend(len(y))
            batch = wrap(x.transpose(order)), wrap(y)
            while (status := self._board.finish(step)) == UNFINISHED:
                time.sleep(0)  # the thread with the last piece may need this core
            if status == FAILED:
                masks = y if self._classes is None else None
                self._renderer.draw(self._plan, edges[step], edges[step + 1], x, self._planes, masks)
            helpers = min(self._helpers, 1) if status == EARLY else self._helpers
            self._lent.append(posted.popleft()[0])
            yield batch

    def _top_up(self, step: int) -> None:
        """Post the batches from `step` to `_ahead` past it.

        A loop lets go of its last batch as it takes the next. Where one batch is made ahead, that moment starts it, in
        the memory that has just come free.
        """
        if self._trigger:
            self._trigger = None  # from here on, letting go starts nothing
            if not self._board.is_open(step):  # the caller keeps its batches for longer
                self._lent.append(self._posted.pop()[0])
                self._in_pairs = False
        for at in range(step + len(self._posted), min(step + self._ahead + 1, len(self._edges) - 1)):
            if self._in_pairs and at > step and self._lent and (held := self._lent[-1].lease()) is not None:
                self._post(at, self._lent.pop())
                self._trigger = weakref.ref(held, self._board.opener(at))
            else:
                self._post(at, self._free_buffer())
                self._board.open(at)

    def _help(self) -> None:
        self._board.help()
        self._awake.pop()

    def _post(self, step: int, buffer: _Buffer) -> None:
        first, last, classes = self._edges[step], self._edges[step + 1], self._classes
        y = self._delivery.empty((last - first, *self._size), np.int64) if classes is None else classes[first:last]
        self._posted.append((buffer, y))
        self._board.post(step, buffer.address, y.ctypes.data if classes is None else 0)

    def _free_buffer(self) -> _Buffer:
        for buffer in reversed(self._lent):  # the latest is the likeliest to be in the cache
            if buffer.lease() is None:
                self._lent.remove(buffer)
                return buffer
        return _Buffer(self._delivery.empty(self._shape, np.float32))
