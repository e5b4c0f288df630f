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
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np

from pixmill.loader.batch import Batch
from pixmill.loader.block import Block
from pixmill.loader.delivery import Delivery
from pixmill.loader.pipeline import Pipeline
from pixmill.loader.schedule import Schedule
from pixmill.system import readers

_TASK_BYTES = 8 << 20
"""Larger batches are shared between threads."""
_GROUP_BYTES = 2 << 20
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
        self._pipeline, self._threads, self._size = pipeline, threads, schedule.batch_size
        self._workers = _Workers(threads)
        self._ahead = _ReadAhead(pipeline, self._workers.readers)
        # This also runs at exit, while threads can still be joined.
        self.close = weakref.finalize(self, _close, self._workers, self._ahead)
        cost = pipeline.sample_cost * schedule.batch_size
        self._parts = min(math.ceil(cost / _TASK_BYTES), schedule.batch_size)
        self._group = max(1, min(_GROUP_BYTES // cost, 16, len(schedule) // (2 * threads)))
        self._batches = self._lay_out(pipeline, delivery, schedule, epoch_key, self._workers, self._ahead)
        delivery.spares = self._depth + 2
        pipeline.store.doubt_slowness()
        self._workers.start()

    @property
    def forked(self) -> bool:
        return self._workers.forked

    @property
    def _depth(self) -> int:
        """Batches in flight: a task for each thread and one to spare, or enough to keep slow storage busy."""
        depth = max(2, math.ceil((self._threads + 1) / self._parts)) * self._group
        if self._pipeline.store.slow:
            samples = min(2 * readers(), _READ_AHEAD_BYTES // self._pipeline.sample_bytes)
            return max(depth, samples // self._size + 1)
        return depth

    def next(self) -> tuple[Any, ...] | None:
        """The next batch, or None if all its samples were skipped."""
        pending = self._ahead.pending
        self._schedule()
        result = pending[0].result()
        pending.popleft()
        self._schedule()
        return result

    def _schedule(self) -> None:
        pending, put = self._ahead.pending, self._workers.tasks.put
        while len(pending) + self._group <= self._depth:
            group = [batch for _, batch in zip(range(self._group), self._batches, strict=False)]
            if not group:
                return
            pending.extend(group)
            if self._parts == 1:
                put(partial(_fill_all, group))
                continue
            batch = group[0]
            count = batch.last - batch.first
            parts = min(self._parts, count)
            for first, last in pairwise(batch.first + count * part // parts for part in range(parts + 1)):
                put(partial(batch.fill, first, last))

    @staticmethod
    def _lay_out(
        pipeline: Pipeline,
        delivery: Delivery,
        schedule: Schedule,
        epoch_key: np.uint64,
        workers: _Workers,
        ahead: _ReadAhead,
    ) -> Iterator[Batch]:
        steps = len(schedule)
        per_block = max(1, min(_BLOCK_BYTES // pipeline.sample_cost, _BLOCK_SAMPLES) // schedule.batch_size)
        never_empty = schedule.training and schedule.ranks > 1

        def block_at(step: int) -> tuple[Block, list[int]]:
            spans = [schedule.positions(at) for at in range(step, min(step + per_block, steps))]
            counts = np.array([len(span) for span in spans])
            ends = np.cumsum(counts)
            positions = np.arange(ends[-1]) + np.repeat([span.stop for span in spans] - ends, counts)
            block = Block(pipeline, epoch_key, positions)
            block.before_read = ahead
            return block, [0, *ends.tolist()]

        following = block_at(0)
        for step in range(per_block, steps + per_block, per_block):
            block, edges = following
            for number, (first, last) in enumerate(pairwise(edges)):
                yield Batch(block, first, last, delivery, never_empty)
                if number == len(edges) // 2 - 1 and step < steps:  # so that no thread has to wait for the plan
                    following = block_at(step)
                    workers.tasks.put(partial(_prepare, following[0]))


def _close(workers: _Workers, ahead: _ReadAhead) -> None:
    workers.stop()
    ahead.pending.clear()


def _fill_all(batches: list[Batch]) -> None:
    for batch in batches:
        batch.fill(batch.first, batch.last)


def _prepare(block: Block) -> None:
    with suppress(Exception):  # its first batch prepares it again, and carries the error to the caller
        block.prepare()
