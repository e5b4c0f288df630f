"""From a loader's settings and a dataset to plans that the render step can draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pixmill.dataset import Dataset
from pixmill.draws import Draws, key_of, shuffled
from pixmill.errors import DataError, size_text
from pixmill.form import Form, readable
from pixmill.items import Item
from pixmill.loader import statistics
from pixmill.loader.statistics import Stats
from pixmill.raster import Array
from pixmill.render import SOURCE, Plan, Renderer
from pixmill.sampling import Pixels, Sampler, Slots
from pixmill.store import CacheChoice, Store
from pixmill.transforms import Spacing, Transform, sort_out
from pixmill.windows import Windows, per_axis, three

BatchFunction = Callable[[Array, Array, np.random.Generator], tuple[Any, Any]]

_NO_JITTER = np.empty((0, 4))
_OVERSAMPLING = 3
"""A JPEG is decoded smaller only while this many pixels remain for each output pixel."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `Loader` that decide what a batch holds."""

    data: Dataset
    sample: Sampler | None
    transforms: tuple[Transform, ...]
    shuffle: bool
    balance: bool
    normalize: Stats | str | None
    one_hot: bool
    batch_transform: BatchFunction | None
    channels_last: bool
    info: bool
    cache: CacheChoice
    skip: bool


class Pipeline:
    def __init__(self, settings: Settings, skipped: dict[str, str]) -> None:
        self.settings, self.data = settings, settings.data
        self.geometric, self.intensity, self.functions = sort_out(settings.transforms)
        data, sample, normalize = settings.data, settings.sample, settings.normalize
        _, first = next(readable(data, range(len(data))))
        self.ndim = len(first.size)
        self._form = Form.of(data, first, len(normalize.mean) if isinstance(normalize, Stats) else None)
        self.channels = self._form.channels
        self._size = None if sample is None else per_axis(sample.size, self.ndim, sample)
        self._needs_spacing = any(isinstance(transform, Spacing) for transform in self.geometric)
        self._reductions: dict[tuple[int, int], int] = {}
        self._check_jitter()
        self._check_spacing(np.array([three(first.spacing)]), lambda _: first.path or "The first item")

        trial = self._trial(three(first.size), three(first.spacing), 4096 if data.patch else 1)
        reflect = isinstance(sample, Pixels)
        self.resamples = not np.isin(trial.matrix, (-1, 0, 1)).all()
        if reflect and data.patch is not None:
            self._check_gap(trial, data.patch)
        # Blanking resampled `Pixels` too covers any draw that is wider than those of the trial.
        blank = data.patch is not None and (not reflect or self.resamples)
        reduce = self._reduction if sample is None and self.ndim == 2 and not data.has_masks else None
        self.store = Store(
            data,
            settings.cache,
            skipped if settings.skip else None,
            form=self._form,
            windowed=sample is not None,
            blank=blank,
            reduce=reduce,
        )
        self.sample_bytes = math.prod(trial.size[0].tolist()) * (4 * self.channels + 8 * (data.has_masks > reflect))
        self.sample_cost = self.sample_bytes + (first.stored.nbytes // 4 if sample is None else 0)

    @cached_property
    def slots(self) -> Slots:
        sample = self.settings.sample
        if sample is None:
            return Slots(self.store)
        slots = sample.slots(self.store, self.ndim, self._steps, self.settings.balance)
        if not slots.count:
            raise DataError(f"{sample} finds no samples in {self.data}: no labelled pixel holds data.")
        return slots

    @cached_property
    def stats(self) -> Stats | None:
        how = self.settings.normalize
        if not isinstance(how, str):
            return how and statistics.fitted(how, self.channels)
        training = statistics.source(self.data, self.settings.shuffle, how)
        return statistics.measure(training, how, self._form, self.intensity)

    @cached_property
    def renderer(self) -> Renderer:
        ignore = self.data.ignore_index if self.slots.masks else 255
        return Renderer(self.channels, self.intensity, self.stats, isinstance(self.settings.sample, Pixels), ignore)

    def order(self, epoch_key: np.uint64, positions: Array) -> Array:
        """The slot at each position of an epoch. Positions past the last slot start on another round."""
        if self.settings.balance:
            chance = Draws.at(key_of(int(epoch_key), "balance"), positions).uniform(1)[:, 0]
            running = self.slots.running_weights
            return np.asarray(np.searchsorted(running, chance * running[-1], side="right"))
        count = self.slots.count
        rounds = positions // count
        slots: Array = positions - rounds * count
        for turn in range(rounds.min(), rounds.max() + 1) if self.settings.shuffle else ():
            rows = rounds == turn
            slots[rows] = shuffled(slots[rows], count, key_of(int(epoch_key), "order", turn))
        return slots

    def plan(self, slots: Array, draws: Draws, sources: Array, items: Sequence[Item], which: Array) -> Plan:
        """Windows and random settings for some slots, which lie on the items `which` points to."""
        mm = sources["mm"].take(which, axis=0)
        self._check_spacing(mm, lambda row: self.data.item_name(int(self.slots.items(slots)[row])))
        windows = self._windows(sources["size"].take(which, axis=0), mm, draws)
        self.slots.place(windows, slots, draws.stream("place"), items, which)
        jitter = self.intensity.jitter.factors(draws.stream("jitter")) if self.intensity.jitter else _NO_JITTER
        plan = Plan(sources, which, windows, draws.keys.view(np.int64), jitter, items)
        return _cut_out(plan, items) if any(item.mapped for item in items) else plan

    def _windows(self, sizes: Array, mm: Array, draws: Draws, steady: bool = False) -> Windows:
        windows = Windows.over(sizes, mm, self.ndim, self._size)
        for place, transform in enumerate(self.geometric):
            if not (steady and transform.random):
                transform.apply(windows, draws.stream(place))
        return windows

    def _steps(self, sizes: Array, mm: Array) -> Array:
        self._check_spacing(mm, self.data.item_name)
        return self._windows(sizes, mm, Draws(np.zeros(len(sizes), np.uint64)), steady=True).shrink

    def _trial(self, size: tuple[int, ...], mm: tuple[float, ...], count: int) -> Windows:
        """Windows that show what the transforms can do to an image, whatever the seed."""
        draws = Draws.at(key_of("trial"), np.arange(count))
        return self._windows(np.tile(size, (count, 1)), np.tile(mm, (count, 1)), draws)

    def _reduction(self, height: int, width: int) -> int:
        """How much smaller a JPEG may be decoded. It follows from the pipeline, so the cache changes no sample."""
        if height * width < 1 << 21 or self._needs_spacing:
            return 1
        if (height, width) not in self._reductions:
            room = self._trial((1, height, width), three(None), 256).shrink[:, 1:].min() / _OVERSAMPLING
            self._reductions[height, width] = max(level for level in (1, 2, 4, 8) if level <= max(room, 1))
        return self._reductions[height, width]

    def _check_gap(self, trial: Windows, patch: int) -> None:
        """Refuse `Pixels` that reach across a split's gap."""
        needed = 2 * math.ceil(trial.reach[:, 3 - self.ndim :].max() - 1e-6) - 1
        if needed > patch:
            raise DataError(
                f"{self.settings.sample} with these transforms reads {size_text([needed] * self.ndim)} pixels, but the "
                f"split's gap keeps only patches of {patch} apart, so it would leak. Split with patch={needed}.",
                "patch-overlap",
            )

    def _check_spacing(self, mm: Array, name: Callable[[int], str]) -> None:
        if self._needs_spacing and (unknown := np.isnan(mm).any(axis=1)).any():
            raise DataError(
                f"{name(int(unknown.argmax()))} has no spacing, which Spacing needs. "
                "Use a format that stores it, or give from_arrays a Raster with spacing."
            )

    def _check_jitter(self) -> None:
        jitter = self.intensity.jitter
        if jitter and (jitter.saturation or jitter.hue) and self.channels not in (1, 3):
            raise DataError(f"{jitter} needs RGB for saturation and hue, but the images have {self.channels} channels.")


def _cut_out(plan: Plan, items: Sequence[Item]) -> Plan:
    """The plan with each window's box of a mapped item read into memory."""
    windows = plan.windows
    # Filtering before a rotation reads a wider box than it uses, along every axis.
    shrink = windows.shrink
    margin = windows.reach + np.where((shrink > 1).any(axis=1, keepdims=True), 2 * shrink.clip(1) + 2, 1e-6)
    low = np.floor(windows.centre - margin + 0.5).clip(0, (windows.image - 2).clip(0)).astype(np.int64)
    high = np.minimum(np.maximum(np.floor(windows.centre + margin + 0.5), low + 2), windows.image).astype(np.int64)
    parts = [
        item.part(first, last) if item.mapped else (item.record, item)
        for item, first, last in zip((items[i] for i in plan.which), low.tolist(), high.tolist(), strict=True)
    ]
    sources = np.frombuffer(b"".join(record for record, _ in parts), SOURCE)
    return replace(plan, sources=sources, which=np.arange(len(parts)), held=(items, parts))
