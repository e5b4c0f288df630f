"""Runs one pass over an epoch on a pool of threads, a bounded way ahead of the caller and in order."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pixmill.loader import relay
from pixmill.loader.batch import Batch
from pixmill.loader.block import Blocks
from pixmill.loader.delivery import Delivery
from pixmill.loader.pipeline import Pipeline
from pixmill.loader.schedule import Schedule
from pixmill.loader.workers import Workers
from pixmill.system import readers

_TASK_BYTES = 8 << 20
"""Larger batches are shared between threads."""
_GROUP_BYTES, _GROUP_BATCHES = 4 << 20, 64
"""Smaller batches go to a thread several at a time."""
_READ_AHEAD_BYTES = 512 << 20

Result = tuple[Any, ...] | None
"""A batch, or None if all its samples were skipped."""


class _ReadAhead:
    """On slow storage, starts the reads of all scheduled batches at once."""

    def __init__(self, pipeline: Pipeline, pool: ThreadPoolExecutor) -> None:
        self.pending: deque[Batch] = deque()
        self._store, self._readers, self._lock = pipeline.store, pool, threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            room = _READ_AHEAD_BYTES
            for batch in tuple(self.pending):
                room -= (batch.last - batch.first) * self._store.item_bytes
                if room > 0 and not batch.reading_ahead:
                    batch.reading_ahead = True
                    batch.block.read_ahead(batch.first, batch.last, self._readers)


class Pass:
    def __init__(
        self, pipeline: Pipeline, delivery: Delivery, schedule: Schedule, epoch_key: np.uint64, threads: int
    ) -> None:
        self._workers = Workers(threads)
        ahead = _ReadAhead(pipeline, self._workers.readers)
        # This also runs at exit, while threads can still be joined.
        self.close = weakref.finalize(self, _close, self._workers, ahead)
        self.next = _results(Blocks(pipeline, schedule, epoch_key), delivery, self._workers, ahead).__next__

    @property
    def forked(self) -> bool:
        return self._workers.forked


def _close(workers: Workers, ahead: _ReadAhead) -> None:
    workers.stop()
    ahead.pending.clear()


class _Tasks(NamedTuple):
    """How batches are dealt to threads."""

    group: int
    """Batches in a task."""
    parts: int
    """Tasks in a batch."""
    depth: int
    """Groups in flight: few beyond a task for each thread, as more buffers miss the processor's cache."""
    slow_depth: int
    """The same on slow storage: enough to keep it busy."""

    @classmethod
    def of(cls, pipeline: Pipeline, schedule: Schedule, threads: int) -> "_Tasks":
        cost = pipeline.sample_cost * schedule.batch_size
        group = max(1, min(_GROUP_BYTES // cost, _GROUP_BATCHES, len(schedule) // (2 * threads)))
        parts = 1 if group > 1 else min(math.ceil(cost / _TASK_BYTES), schedule.batch_size)
        depth = max(2, math.ceil((threads + threads // 3 + (group > 1)) / parts))
        samples = min(4 * readers(), _READ_AHEAD_BYTES // pipeline.sample_bytes)
        return cls(group, parts, depth, max(depth, samples // (schedule.batch_size * group) + 2))


def _results(blocks: Blocks, delivery: Delivery, workers: Workers, ahead: _ReadAhead) -> Iterator[Result]:
    pipeline, schedule, store = blocks.pipeline, blocks.schedule, blocks.pipeline.store
    if relay.suits(pipeline, delivery, schedule.batch_size):
        steps = yield from relay.relay(blocks, delivery, workers)
        schedule = replace(schedule, start=schedule.reached(steps))
    tasks, pending, unscheduled = _Tasks.of(pipeline, schedule, workers.count), ahead.pending, len(schedule)
    batches = _lay_out(replace(blocks, schedule=schedule, group=tasks.group), delivery, workers, ahead)
    delivery.spares = (tasks.slow_depth if store.slow else tasks.depth) + 2
    store.doubt_slowness()
    workers.start(workers.count)

    def top_up() -> bool:
        nonlocal unscheduled
        while len(pending) < (tasks.slow_depth if store.slow else tasks.depth) and (batch := next(batches, None)):
            pending.append(batch)
            first, count, unscheduled = batch.first, batch.last - batch.first, unscheduled - 1
            # Smaller tasks at the very end let the threads finish together.
            parts = min(tasks.parts * (4 if tasks.parts > 1 and not unscheduled else 1), count)
            for part in range(parts):
                workers.tasks.put(
                    partial(batch.fill, first + count * part // parts, first + count * (part + 1) // parts)
                )
        return bool(pending)

    while top_up():
        ready = deque(pending[0].wait())
        pending.popleft()
        top_up()
        while ready:  # no name for a batch, whose memory should be free once the caller lets go
            if isinstance(ready[0], BaseException):
                raise ready[0]
            yield ready.popleft()  # type: ignore[misc]


def _lay_out(blocks: Blocks, delivery: Delivery, workers: Workers, ahead: _ReadAhead) -> Iterator[Batch]:
    never_empty = blocks.schedule.training and blocks.schedule.ranks > 1
    step, following = 0, blocks.at(0)
    while following:
        (block, edges), step = following, step + len(following[1]) - 1
        block.before_read = ahead
        starts = range(0, len(edges) - 1, blocks.group)
        for at in starts:
            yield Batch(block, edges[at : at + blocks.group + 1], delivery, never_empty)
            if at == starts[len(starts) // 2] and (
                following := blocks.at(step)
            ):  # so that no thread waits for the plan
                workers.tasks.put(following[0].prepare_early)
