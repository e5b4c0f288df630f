"""How fast the loader is on a user's own data, which stage limits it, and what would help."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pixmill import cache, formats, system
from pixmill.dataset import Dataset
from pixmill.errors import DataError, size_text
from pixmill.loader import Loader
from pixmill.raster import Raster
from pixmill.usual import usual

_TIMED_ITEMS = 64
_WARM_BYTES = 1 << 29


@dataclass(frozen=True)
class Bench:
    pipeline: str
    threads: int
    cold: float
    """Samples a second with no cache."""
    warm: float
    """Samples a second once the items are decoded."""
    stages: dict[str, float]
    """Milliseconds on one core: reading and decoding for an item, rendering for a sample."""
    decoded_bytes: int
    advice: list[str]

    def __str__(self) -> str:
        lines = [self.pipeline, "", f"cold  {self.cold:>10,.0f} samples/s, on {self.threads} threads"]
        lines += [f"warm  {self.warm:>10,.0f} samples/s", "", "On one core:"]
        lines += [f"  {stage:<18}{ms:>9.3f} ms" for stage, ms in self.stages.items()]
        return "\n".join([*lines, "", *self.advice])


def _rate(loader: Loader, seconds: float) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        count += len(loader.next_batch()[0])
    return count / elapsed


def _item_costs(data: Dataset, seconds: float) -> tuple[float, float, float]:
    """The median seconds to read an item's files and to decode them, and an item's mean decoded bytes."""
    costs, deadline = [], time.perf_counter() + seconds
    for index in np.random.default_rng(0).permutation(len(data))[:_TIMED_ITEMS].tolist():
        row = int(data.rows[index])
        paths = [path for path in (data.catalog.images[row], data.catalog.mask_path(row)) if isinstance(path, str)]
        start = time.perf_counter()
        for file in (file for path in paths for file in formats.files(path)):
            with Path(file).open("rb") as stream:
                stream.read(min(Path(file).stat().st_size, _WARM_BYTES))
        read = time.perf_counter()
        raster = data.raster(index)
        size = raster.stored.nbytes + (data.mask(index, raster).nbytes if data.has_masks else 0)
        costs.append((read - start, time.perf_counter() - read, size))
        if time.perf_counter() > deadline:
            break
    reads, decodes, sizes = np.array(costs).T
    return float(np.median(reads)), float(np.median(decodes)), float(sizes.mean())


def bench(
    data: Dataset,
    size: int | None = None,
    batch_size: int | None = None,
    seconds: float = 3.0,
    progress: Callable[[float, float], None] | None = None,
) -> Bench:
    """Time the usual training pipeline for this kind of data, for about `seconds` in each of four measurements."""
    if not len(data):
        raise DataError(f"{data} is empty, so there is nothing to time.")
    first, report = data.raster(0), progress or (lambda done, total: None)
    batch_size = batch_size or (8 if len(first.size) == 3 or (data.has_masks and not first.is_cube) else 64)
    sample, transforms = usual(data, first, True, 16 * batch_size, size)
    read, decode, item_bytes = _item_costs(data, seconds)
    some = data if len(data) * item_bytes < _WARM_BYTES else data.subset(range(math.ceil(_WARM_BYTES / item_bytes)))

    def rate(step: int, part: Dataset, **options: Any) -> float:
        report(step, 4)
        options |= {"batch_size": batch_size, "shuffle": True, "normalize": (0.5, 0.5), "channels_last": True}
        loader = Loader(part, sample, transforms, output="numpy", **options)
        for _ in range(1 if options.get("cache") is False else min(len(loader), len(part))):  # compile, and fill
            loader.next_batch()
        return _rate(loader, seconds)

    cold, warm, alone = rate(1, data, cache=False), rate(2, some), rate(3, some, threads=1)
    stages = {"read an item": 1e3 * read, "decode an item": 1e3 * decode, "render a sample": 1e3 / alone}
    steps = ", ".join(map(repr, [*([sample] if sample else []), *transforms]))
    noun = "item of" if len(data) == 1 else "items like"
    pipeline = f"{len(data):,} {noun} {size_text(first.stored.shape)} {first.stored.dtype}; {steps}; batch {batch_size}"
    total = int(item_bytes * len(data))
    return Bench(pipeline, system.cores(), cold, warm, stages, total, _advice(first, cold, warm, read, decode, total))


def _advice(first: Raster, cold: float, warm: float, read: float, decode: float, total: int) -> list[str]:
    budget, advice = cache.memory_budget(), []
    if first.mapped and not total < budget:
        return ["The data is read from its files a window at a time. Fast storage and a bip interleave help most."]
    if cold > 0.7 * warm:
        advice.append("Rendering limits every epoch. More cores or a smaller output size would help.")
    elif read > decode:
        advice.append('Storage limits the cold rate. Copy the files to a local disk, or use cache="disk" there.')
    else:
        advice.append("Decoding limits the cold rate, and rendering the warm one. More cores would help both.")
    sizes = f"Decoded, the data takes {total / 1e9:.2g} GB, and the memory cache may take {budget / 1e9:.2g} GB"
    if total <= budget:
        return [*advice, f"{sizes}: epochs after the first run at the warm rate."]
    return [*advice, f'{sizes}: the rest stays at the cold rate. Use cache="disk", or raise PIXMILL_MEMORY_GB.']
