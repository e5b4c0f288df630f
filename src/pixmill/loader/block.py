"""A stretch of an epoch that is planned in one go, since planning costs much the same for one sample or a thousand."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pixmill.draws import Draws
from pixmill.errors import DataError
from pixmill.items import Item
from pixmill.loader.pipeline import Pipeline
from pixmill.loader.schedule import Schedule
from pixmill.raster import Array
from pixmill.render import SOURCE, Plan
from pixmill.system import lock_for

_BLOCK_BYTES, _BLOCK_SAMPLES = 512 << 20, 4096
_HELD_BYTES, _HELD_ITEMS = 16 << 20, 256
"""What one thread decodes before it renders."""


class Run(NamedTuple):
    """Rows `first` to `last` of a plan, which are the block's rows from `row` on."""

    plan: Plan
    first: int
    last: int
    row: int


class Block:
    def __init__(self, pipeline: Pipeline, epoch_key: np.uint64, positions: Array) -> None:
        self.pipeline, self.epoch_key, self.positions = pipeline, epoch_key, positions
        self.before_read: Callable[[], None] | None = None
        self._lock, self._prepared = threading.Lock(), False
        self.plan: Plan | None = None
        """For the whole block, once it is prepared, if all its items are in memory."""
        self._reads: dict[int, Future[Item]] = {}

    def prepare(self) -> None:
        """Draw the order and, if all the items are in memory, the windows. Only the first call does anything."""
        with self._lock:
            if self._prepared:
                return
            pipeline = self.pipeline
            self.slots = pipeline.order(self.epoch_key, self.positions)
            self.indices, self.draws = pipeline.slots.items(self.slots), Draws.at(self.epoch_key, self.positions)
            self.classes = None if pipeline.slots.masks else pipeline.slots.classes(self.slots)
            indices, which = _distinct(self.indices)
            if resident := pipeline.store.resident(indices):
                self.plan = pipeline.plan(self.slots, self.draws, *resident, which)
            self._prepared = True

    def prepare_early(self) -> None:
        with suppress(Exception):  # its first batch prepares it again, and carries the error to the caller
            self.prepare()

    def is_regular(self) -> bool:
        """Whether every sample is in memory and of one size, so that none can fail."""
        self.prepare()
        return self.plan is not None and self.plan.windows.one_size

    def read_ahead(self, first: int, last: int, readers: Executor) -> None:
        self.prepare()
        for row in range(first, last) if self.plan is None else ():
            self._reads[row] = readers.submit(self.pipeline.store.get, int(self.indices[row]))

    def runs(self, first: int, last: int) -> Iterable[Run]:
        """Plans for some rows, decoding a few items at a time where needed. Skipped rows are left out."""
        self.prepare()
        if self.plan is not None:
            return [Run(self.plan, first, last, first)]
        return self._decoded_runs(first, last)

    def _decoded_runs(self, first: int, last: int) -> Iterator[Run]:
        while first < last:
            # Tiny files are nearly all Python, and threads that fight over the GIL for them are slower than one.
            with lock_for(Block) if self.pipeline.store.tiny else nullcontext():
                held, end, following = self._decode(first, last)
            if held:
                places, items = {index: place for place, index in enumerate(held)}, list(held.values())
                which = np.array([places[index] for index in self.indices[first:end].tolist()])
                sources = np.frombuffer(b"".join([item.record for item in items]), SOURCE)
                plan = self.pipeline.plan(self.slots[first:end], self.draws[first:end], sources, items, which)
                yield Run(plan, 0, end - first, first)
            first = following

    def _decode(self, first: int, last: int) -> tuple[dict[int, Item], int, int]:
        """The items of some rows from `first` on, the end of those rows, and the row to go on from."""
        held: dict[int, Item] = {}
        size = 0
        for row, index in enumerate(self.indices[first:last].tolist(), first):
            if index in held:
                continue
            if size > _HELD_BYTES or len(held) >= _HELD_ITEMS:
                return held, row, row
            try:
                held[index] = item = self._item(row, index)
            except DataError as error:
                self.pipeline.store.forgive(index, error)
                return held, row, row + 1
            size += 0 if item.mapped else item.nbytes
        return held, last, last

    def _item(self, row: int, index: int) -> Item:
        if self.before_read and self.pipeline.store.slow:
            self.before_read()
        read = self._reads.pop(row, None)
        return read.result() if read else self.pipeline.store.get(index)


def _distinct(indices: Array) -> tuple[Array, Array]:
    if (indices == indices[0]).all():  # a scene, for which sorting would be much of the planning
        return indices[:1], np.zeros(len(indices), np.intp)
    return np.unique(indices, return_inverse=True)


@dataclass(frozen=True)
class Blocks:
    """Cuts a schedule into blocks, each a multiple of `group` batches."""

    pipeline: Pipeline
    schedule: Schedule
    epoch_key: np.uint64
    group: int = 1
    samples: int | None = None

    def at(self, step: int) -> tuple[Block, list[int]] | None:
        """The block that starts at a step, with the edges between its batches. None past the last step."""
        if step >= len(self.schedule):
            return None
        samples = self.samples or min(_BLOCK_BYTES // self.pipeline.sample_cost, _BLOCK_SAMPLES)
        steps = max(1, samples // (self.schedule.batch_size * self.group)) * self.group
        positions, edges = self.schedule.positions(step, min(step + steps, len(self.schedule)))
        return Block(self.pipeline, self.epoch_key, positions), edges
