"""A stretch of an epoch that is planned in one go, since planning costs much the same for one sample or a thousand."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from pixmill.draws import Draws
from pixmill.errors import DataError
from pixmill.items import Item
from pixmill.loader.pipeline import Pipeline
from pixmill.raster import Array
from pixmill.render import SOURCE, Plan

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
        self._plan: Plan | None = None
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
            indices, which = np.unique(self.indices, return_inverse=True)
            if resident := pipeline.store.resident(indices):
                self._plan = pipeline.plan(self.slots, self.draws, *resident, which)
            self._prepared = True

    def read_ahead(self, first: int, last: int, readers: Executor) -> None:
        self.prepare()
        for row in range(first, last) if self._plan is None else ():
            self._reads[row] = readers.submit(self.pipeline.store.get, int(self.indices[row]))

    def runs(self, first: int, last: int) -> Iterator[Run]:
        """Plans for some rows, decoding a few items at a time where needed. Skipped rows are left out."""
        self.prepare()
        if self._plan is not None:
            yield Run(self._plan, first, last, first)
            return
        held: dict[int, Item] = {}
        start, size = first, 0
        for row, index in enumerate(self.indices[first:last].tolist(), first):
            if index in held:
                continue
            if size > _HELD_BYTES or len(held) >= _HELD_ITEMS:
                yield from self._planned(start, row, held)
                held, start, size = {}, row, 0
            try:
                held[index] = self._item(row, index)
                size += 0 if held[index].cut else held[index].nbytes
            except DataError as error:
                self.pipeline.store.forgive(index, error)
                yield from self._planned(start, row, held)
                start = row + 1
        yield from self._planned(start, last, held)

    def _item(self, row: int, index: int) -> Item:
        if self.before_read and self.pipeline.store.slow:
            self.before_read()
        read = self._reads.pop(row, None)
        return read.result() if read else self.pipeline.store.get(index)

    def _planned(self, first: int, last: int, held: dict[int, Item]) -> Iterator[Run]:
        if first < last:
            places, items = {index: place for place, index in enumerate(held)}, list(held.values())
            which = np.array([places[index] for index in self.indices[first:last].tolist()])
            sources = np.frombuffer(b"".join([item.record for item in items]), SOURCE)
            plan = self.pipeline.plan(self.slots[first:last], self.draws[first:last], sources, items, which)
            yield Run(plan, 0, last - first, first)
