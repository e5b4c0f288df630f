"""The batches view: real Loader batches, as pictures."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pixmill import pictures
from pixmill.dataset import Dataset
from pixmill.loader import Loader, Stats
from pixmill.raster import Array, Raster
from pixmill.sampling import Pixels
from pixmill.usual import Steps, patches, usual
from pixmill.viewer import drawing
from pixmill.viewer.jobs import Job, Progress
from pixmill.viewer.opened import Opened, Recent
from pixmill.viewer.query import Json, Query

if TYPE_CHECKING:
    from pixmill.training.run import Spec

_BATCH = 24
_SIDE = 320


def of_run(data: Dataset, spec: "Spec", training: bool) -> Steps:
    """The pipeline that a run was fed through."""
    transforms = spec.preparation(training)
    if spec.task == "scene":
        return Steps(Pixels(spec.size[0], unlabelled=not data.has_masks), transforms)
    return Steps(patches(data, tuple(spec.size), _BATCH) if spec.task == "segmentation" else None, transforms)


class Batches:
    def __init__(self, opened: Opened, spec: "Spec | None") -> None:
        self._opened = opened
        self._spec = spec
        self._stats: dict[Dataset, Any] = {}
        self._jobs: Recent[tuple[Dataset, int], Job[Json]] = Recent(
            lambda key: Job("Drawing a batch", partial(self._draw, *key)), 4
        )

    def batch(self, query: Query) -> Json:
        return self._jobs((self._opened.part(query), query.index("draw", 2**31))).result()

    def _loader(self, part: Dataset, seed: int) -> tuple[Loader, Dataset, Steps]:
        data, training = part, part.name in (None, "train")
        if self._spec is None:
            pipeline = usual(data, self._opened.raster(self._opened.first.item), training, _BATCH)
            normalize = self._stats.get(part, "auto")
        else:
            from pixmill.training.matching import matched, statistics

            data = matched(part, self._spec)
            pipeline, normalize = of_run(data, self._spec, training), statistics(data, self._spec)
        settings: Json = {"shuffle": True, "cache": False, "on_error": "skip", "output": "numpy", "info": True}
        loader = Loader(data, *pipeline, batch_size=_BATCH, seed=seed, normalize=normalize, **settings)
        self._stats[part] = loader.stats
        return loader, data, pipeline

    def _draw(self, part: Dataset, seed: int, _: Progress) -> Json:
        loader, data, pipeline = self._loader(part, seed)
        x, y, info = next(iter(loader))
        facts = {
            "x": f"{x.dtype} {x.shape}",
            "y": f"{y.dtype} {y.shape}",
            "Mean": f"{x.mean():.2f}",
            "Deviation": f"{x.std():.2f}",
            "Range": f"{x.min():.2f} to {x.max():.2f}",
        }
        if loader.skipped:
            facts["Bad files skipped"] = str(len(loader.skipped))
        samples = []
        assert loader.stats is not None
        for rgb, target, index in zip(self._pictures(data, x, loader.stats), y, info.index, strict=True):
            sample = {"name": self._opened.title(int(data.rows[index])), "picture": pictures.data_url(rgb)}
            if target.ndim == 0:
                sample |= drawing.label(int(target), data.labels)
            elif data.has_masks:
                sample["mask"] = pictures.data_url(self._opened.tint(target, _SIDE, data.labels))
            samples.append(sample)
        steps = [repr(step) for step in (pipeline.sample, *pipeline.transforms) if step is not None]
        about = "A usual pipeline for such data. Open a run to see its own." if self._spec is None else ""
        return {"facts": facts, "steps": steps, "about": about, "samples": samples}

    def _pictures(self, data: Dataset, x: Array, stats: Stats) -> list[Array]:
        """The samples with their normalisation undone, all under one stretch so that they can be compared."""
        first = self._opened.raster(self._opened.first.item)
        values = np.moveaxis(x[:, :, x.shape[2] // 2] if x.ndim == 5 else x, 1, -1) * stats.std + stats.mean
        if first.stored.dtype == np.uint8 and stats.unit in (None, 255) and self._opened.first.kind == "photo":
            values = (values * 255).round().clip(0, 255).astype(np.uint8)
        strip = Raster(np.concatenate(values))
        if first.wavelengths is not None and data.catalog.projection is None:
            kept = slice(None) if data.catalog.bands is None else data.catalog.bands
            strip = replace(strip, wavelengths=first.wavelengths[kept])
        return [pictures.shrink(rgb, _SIDE) for rgb in np.split(pictures.to_rgb(strip), len(x))]
