"""Runs one pass over an epoch on a pool of threads, a bounded way ahead of the caller and in order."""

import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from pixmill.loader.batch import Batch, Outcome
from pixmill.loader.block import Block
from pixmill.loader.delivery import Delivery
from pixmill.loader.pipeline import Pipeline
from pixmill.loader.schedule import Schedule
from pixmill.system import readers

_TASK_BYTES = 8 << 20
"""Larger batches are shared between threads."""
_GROUP_BYTES, _SPECTRA_GROUP_BYTES, _GROUP_BATCHES = 4 << 20, 16 << 20, 64
"""Smaller batches go to a thread several at a time."""
_BLOCK_BYTES, _BLOCK_SAMPLES = 512 << 20, 4096
_READ_AHEAD_BYTES = 512 << 20


class _Workers:
    """Plain threads on a queue: a future for each task would cost as much as a small batch."""

    def __init__(self, count: int) -> None:
        self.tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.readers = ThreadPoolExecutor(readers(), "pixmill-read")  # it starts threads only when it is used
        self._stopped, self._process = False, os.getpid()
        self._threads = [threading.Thread(target=self._work, name="pixmill", daemon=True) for _ in range(count)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def _work(self) -> None:
        while (task := self.tasks.get()) and not self._stopped:
            task()
            del task  # it refers to a batch, whose memory should be free once the caller lets go

    @property
    def forked(self) -> bool:
        """Whether this is a child process, in which the threads do not exist."""
        return os.getpid() != self._process

    def stop(self) -> None:
        if self.forked:
            return
        self._stopped = True
        for _ in self._threads:
            self.tasks.put(None)
        own = threading.current_thread().name.startswith("pixmill")  # the garbage collector runs in any thread
        self.readers.shutdown(wait=not own, cancel_futures=True)
        for thread in self._threads:
            if not own and thread.is_alive():
                thread.join()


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
        self._workers = _Workers(threads)
        self._ahead = _ReadAhead(pipeline, self._workers.readers)
        # This also runs at exit, while threads can still be joined.
        self.close = weakref.finalize(self, _close, self._workers, self._ahead)
        cost = pipeline.sample_cost * schedule.batch_size
        most = _SPECTRA_GROUP_BYTES if pipeline.channels >= 16 else _GROUP_BYTES  # spectra bypass the cache anyway
        group = max(1, min(most // cost, _GROUP_BATCHES, len(schedule) // (2 * threads)))
        self._parts = 1 if group > 1 else min(math.ceil(cost / _TASK_BYTES), schedule.batch_size)
        # In flight: few beyond a task for each thread, as more buffers miss the processor's cache; or, on slow
        # storage, enough samples to keep it busy.
        self._depth = max(2, math.ceil((threads + threads // 3 + (group > 1)) / self._parts))
        samples = min(4 * readers(), _READ_AHEAD_BYTES // pipeline.sample_bytes)
        self._slow_depth = max(self._depth, samples // (schedule.batch_size * group) + 2)
        self._unscheduled = len(schedule)
        self._store, self._ready = pipeline.store, deque[Outcome]()
        self._batches = _lay_out(pipeline, delivery, schedule, epoch_key, group, self._workers, self._ahead)
        delivery.spares = self._slow_depth + 2 if self._store.slow else self._depth + 2
        self._store.doubt_slowness()
        self._workers.start()

    @property
    def forked(self) -> bool:
        return self._workers.forked

    def next(self) -> tuple[Any, ...] | None:
        """The next batch, or None if all its samples were skipped."""
        if not self._ready:
            self._schedule()
            self._ready.extend(self._ahead.pending[0].wait())
            self._ahead.pending.popleft()
            self._schedule()
        if isinstance(outcome := self._ready.popleft(), BaseException):
            raise outcome
        return outcome

    def _schedule(self) -> None:
        pending, depth = self._ahead.pending, self._slow_depth if self._store.slow else self._depth
        while len(pending) < depth and (batch := next(self._batches, None)):
            pending.append(batch)
            first, count = batch.first, batch.last - batch.first
            self._unscheduled -= 1
            # Smaller tasks at the very end let the threads finish together.
            parts = min(self._parts * (4 if self._parts > 1 and not self._unscheduled else 1), count)
            for part in range(parts):
                self._workers.tasks.put(
                    partial(batch.fill, first + count * part // parts, first + count * (part + 1) // parts)
                )


def _lay_out(
    pipeline: Pipeline,
    delivery: Delivery,
    schedule: Schedule,
    epoch_key: np.uint64,
    group: int,
    workers: _Workers,
    ahead: _ReadAhead,
) -> Iterator[Batch]:
    steps, never_empty = len(schedule), schedule.training and schedule.ranks > 1
    per_block = (
        max(1, min(_BLOCK_BYTES // pipeline.sample_cost, _BLOCK_SAMPLES) // (schedule.batch_size * group)) * group
    )

    def block_at(step: int) -> tuple[Block, list[int]]:
        positions, edges = schedule.positions(step, min(step + per_block, steps))
        block = Block(pipeline, epoch_key, positions)
        block.before_read = ahead
        return block, edges

    following = block_at(0)
    for step in range(per_block, steps + per_block, per_block):
        block, edges = following
        starts = range(0, len(edges) - 1, group)
        for at in starts:
            yield Batch(block, edges[at : at + group + 1], delivery, never_empty)
            if at == starts[len(starts) // 2] and step < steps:  # so that no thread has to wait for the plan
                following = block_at(step)
                workers.tasks.put(partial(_prepare, following[0]))


def _close(workers: _Workers, ahead: _ReadAhead) -> None:
    workers.stop()
    ahead.pending.clear()


def _prepare(block: Block) -> None:
    with suppress(Exception):  # its first batch prepares it again, and carries the error to the caller
        block.prepare()
