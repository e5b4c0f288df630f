"""One batch, which several threads may fill at once."""

import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pixmill.draws import key_of
from pixmill.errors import DataError, size_text
from pixmill.loader.block import Block, Run
from pixmill.loader.delivery import Delivery
from pixmill.raster import Array

_CACHED_BYTES = 4 << 20
"""A batch for each thread and a few more, if larger than this, do not stay in the processor's cache."""


class Info(NamedTuple):
    """Where the samples of a batch come from."""

    index: Any
    """(B,): each sample's item in the dataset."""
    window: Any
    """(B, n, n + 1): source position = window @ (output position, 1), in array order, with centres at i + 0.5."""


Outcome = tuple[Any, ...] | BaseException | None
"""A batch, the error that it met, or None if all its samples were skipped."""


class Batch:
    """The block's rows between two `edges`. More edges make several small batches, which share the work of one."""

    def __init__(self, block: Block, edges: Sequence[int], delivery: Delivery, never_empty: bool) -> None:
        """`never_empty` borrows a later sample if all of a batch's are skipped, which keeps ranks in step."""
        self.block, self.first, self.last = block, edges[0], edges[-1]
        self._edges, self._pipeline, self._delivery, self._never_empty = edges, block.pipeline, delivery, never_empty
        self._lock, self._done = threading.Lock(), threading.Lock()
        self._done.acquire()
        self._left = self.last - self.first
        self._filled: list[range] = []
        self._arrays: tuple[Array, Array] | None = None
        self._shapes: tuple[tuple[int, ...], tuple[int, ...], int] = ((), (), 0)
        self._windows: dict[int, Array] = {}
        self._outcomes: list[Outcome] = []
        self.reading_ahead = False

    def fill(self, first: int, last: int) -> None:
        """Render some of the block's rows. The thread that renders the last of them finishes the batch."""
        try:
            outcomes = self._fill(first, last)
        except BaseException as error:  # it is raised again in the caller's thread
            outcomes = [error]
        with self._lock:
            if outcomes and not self._outcomes:
                self._outcomes = outcomes
                self._done.release()

    def wait(self) -> list[Outcome]:
        self._done.acquire()
        outcomes, self._outcomes = self._outcomes, [None]
        return outcomes

    def make(self) -> Outcome:
        """One batch, in this thread."""
        self.fill(self.first, self.last)
        return self.wait()[0]

    def _fill(self, first: int, last: int) -> list[Outcome]:
        if len(self._edges) > 2 and (self._pipeline.functions or not self.block.is_regular()):
            return [Batch(self.block, two, self._delivery, self._never_empty).make() for two in pairwise(self._edges)]
        for run in self.block.runs(first, last):
            self._take(run)
        with self._lock:
            self._left -= last - first
            if self._left:
                return []
        return self._finish()

    def _take(self, run: Run) -> None:
        plan, first, last, row = run
        pipeline, at = self._pipeline, run.row - self.first
        if pipeline.settings.info:
            self._windows[at] = plan.windows.affine(slice(first, last))
        for start, end in pairwise([first, *plan.windows.size_changes(first, last), last]):
            size, here = tuple(plan.windows.size[start, 3 - pipeline.ndim :].tolist()), row + start - first
            if pipeline.functions:
                self._through_functions(Run(plan, start, end, here), size)
                continue
            planes = not pipeline.settings.channels_last
            shape = (pipeline.channels, *size) if planes else (*size, pipeline.channels)
            target, kind = (size, self._delivery.mask_type) if pipeline.slots.masks else ((), np.int64)
            images, targets = self._room(shape, target, kind, here)
            masks = targets[here - self.first :] if pipeline.slots.masks else None
            large = images.nbytes > _CACHED_BYTES
            pipeline.renderer.draw(plan, start, end, images[here - self.first :], planes, masks, large)
        self._filled.append(range(at, at + last - first))

    def _through_functions(self, run: Run, size: tuple[int, ...]) -> None:
        pipeline, classes, count = self._pipeline, self.block.classes, run.last - run.first
        drawn = self._delivery.empty((count, *size, pipeline.channels), np.float32)
        masks = self._delivery.empty((count, *size), np.int64) if classes is None else None
        pipeline.renderer.draw(run.plan, run.first, run.last, drawn, False, masks)
        given = masks if classes is None else classes[run.row : run.row + count].tolist()
        for row, image, target in zip(range(run.row, run.row + count), drawn, given, strict=True):  # type: ignore[arg-type]
            rng = np.random.Generator(np.random.SFC64(int(self.block.draws.keys[row])))
            for function in pipeline.functions:
                image, target = _pair(function(image, target, rng), function, "(image, target)")
            image = image[..., None] if image.ndim == len(size) else image
            image = image if pipeline.settings.channels_last else np.moveaxis(image, -1, 0)
            kind = np.float32 if target.dtype.kind == "f" else np.int64
            images, targets = self._room(image.shape, target.shape, kind, row)
            images[row - self.first], targets[row - self.first] = image, target

    def _room(self, shape: tuple[int, ...], target: tuple[int, ...], kind: Any, row: int) -> tuple[Array, Array]:
        """The batch's arrays, which take their shape from the first sample to arrive."""
        with self._lock:
            if self._arrays is None:
                count, empty = self.last - self.first, self._delivery.empty
                self._arrays = empty((count, *shape), np.float32), empty((count, *target), kind)
                self._shapes = (shape, target, row)
        if (shape, target) != self._shapes[:2]:
            raise self._mismatch(sorted([(row, shape), (self._shapes[2], self._shapes[0])]))
        if self._arrays[1].dtype != kind:
            raise TypeError("The transforms return whole-number targets for some samples, and floats for others.")
        return self._arrays

    def _mismatch(self, samples: list[tuple[int, tuple[int, ...]]]) -> DataError:
        spatial = slice(-1) if self._pipeline.settings.channels_last else slice(1, None)
        names = [self._pipeline.data.item_name(int(self.block.indices[row])) for row, _ in samples]
        sizes = [size_text(shape[spatial]) for _, shape in samples]
        return DataError(
            f"{names[0]} gives a sample of size {sizes[0]}, but {names[1]} gives one of size {sizes[1]}, and a batch "
            "needs one shape. End the transforms with Resize((h, w)), CenterCrop or RandomResizedCrop, "
            "sample with Patches or Grid, or use batch_size=1.",
            "size-mismatch",
            names,
        )

    def _finish(self) -> list[Outcome]:
        if self._arrays is None:
            return [self._borrow() if self._never_empty else None]
        (x, y), self._arrays = self._arrays, None
        block, settings, delivery = self.block, self._pipeline.settings, self._delivery
        if block.classes is not None and not self._pipeline.functions:
            y[:] = block.classes[self.first : self.last]
        indices = block.indices[self.first : self.last]
        if sum(map(len, self._filled)) < len(x):
            kept = sorted(row for filled in self._filled for row in filled)
            x, y, indices = x[kept], y[kept], indices[kept]
        if settings.channels_last:
            x = x.transpose(0, -1, *range(1, x.ndim - 1))
        if settings.one_hot:
            classes = np.arange(len(settings.data.classes)).reshape(-1, *[1] * (y.ndim - 1))
            y = np.equal(y[:, None], classes, out=delivery.empty((len(y), len(classes), *y.shape[1:]), np.float32))
        parts = [slice(first - self.first, last - self.first) for first, last in pairwise(self._edges)]
        pairs = [(x[part], y[part]) for part in parts]
        if function := settings.batch_transform:
            rngs = (np.random.default_rng(key_of(int(block.draws.keys[row]), "batch")) for row in self._edges[:-1])
            pairs = [_pair(function(*two, rng), function, "(x, y)") for two, rng in zip(pairs, rngs, strict=True)]
        if not settings.info:
            return [delivery.send(*two) for two in pairs]
        windows = np.concatenate([self._windows[at] for at in sorted(self._windows)])
        infos = [Info(delivery.wrap(indices[part].copy()), delivery.wrap(windows[part])) for part in parts]
        return [(*delivery.send(*two), info) for two, info in zip(pairs, infos, strict=True)]

    def _borrow(self) -> Outcome:
        block, start = self.block, int(self.block.positions[self.last - 1]) + 1
        for position in range(start, start + 2 * self._pipeline.slots.count):
            other = Block(self._pipeline, block.epoch_key, np.array([position]))
            if outcome := Batch(other, (0, 1), self._delivery, False).make():
                return outcome
        return DataError(f"No item of {self._pipeline.data} can be read. pixmill check lists what is wrong.")


def _pair(result: Any, function: object, wanted: str) -> tuple[Array, Array]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{function!r} must return {wanted}, but it returned {type(result).__name__}.")
    return np.asarray(result[0]), np.asarray(result[1])
