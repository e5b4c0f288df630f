"""`evaluate`: a model's scores on labelled data, with intervals and beside trivial baselines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from pixmill import layouts
from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.raster import Array
from pixmill.splitting.ties import group_ids
from pixmill.training import hardware, metrics, provenance
from pixmill.training.inference import Prediction, Predictor, Progress
from pixmill.training.matching import matched
from pixmill.training.metrics import Tally
from pixmill.training.models import Model
from pixmill.training.parts import is_labelled
from pixmill.training.provenance import with_own_splits
from pixmill.training.run import Json, Location, Run, load_run

_ENOUGH_UNITS = 10
_BLOCKS = 64
"""With too few images or groups to resample, the labelled part of each image is cut into this many blocks."""


def evaluate(
    run: Location | Run,
    data: Location | Dataset,
    split: str | None = None,
    model: Model | None = None,
    progress: Progress = None,
    **open_options: Any,
) -> Json:
    """A run's metrics on any labelled data, whose classes are matched with the run's by name.

    Of data with splits, the test split is scored unless `split` names another, or "all". Of the data that the run
    divided by itself, the part that it held out is scored.
    """
    with hardware.process_group():
        run = load_run(run, model)
        data = data if isinstance(data, Dataset) else layouts.open(data, **open_options)
        part = provenance.choose(with_own_splits(run, data), split)
        if not is_labelled(part):
            name = part.catalog.source or "The dataset"
            raise DataError(f"{name} has no labels to score. Give labels=, or use predict.", "no-labels", [name])
        ready = matched(part, run.spec)
        training = part.siblings.get("train") if run.task == "scene" and part.name != "train" else None
        scorer = Scorer(run, ready, None if training is None else matched(training, run.spec))
        found = scorer(Predictor(run, ready, progress=progress))
        return found | {"split": part.name, "leaky": provenance.leaks(run, part)}


def predictions(run: Location | Run, data: Dataset, progress: Progress = None) -> list[Prediction]:
    """Each item's prediction, truth and loss, in the items' order. Scenes are mapped whole."""
    run = load_run(run)
    return list(Predictor(run, matched(data, run.spec), everything=True, progress=progress))


class Scorer:
    """Turns predictions for `data` into metrics. Given a scene's `training` part, its nearest label is a baseline."""

    def __init__(self, run: Run, data: Dataset, training: Dataset | None = None) -> None:
        self.run, self.data, self.training = run, data, training
        self.units = np.arange(len(data)) if data.groups is None else group_ids(data.groups)
        self.majority = int(np.argmax(run.spec.class_counts))
        self.in_blocks = data.has_masks and len(np.unique(self.units)) < _ENOUGH_UNITS

    def __call__(self, answers: Iterable[Prediction]) -> Json:
        """Ranks exchange tallies of whole numbers, so their number cannot change the result."""
        known = (one for one in answers if one.loss is not None)
        mine = list(self._tally_masks(known) if self.data.has_masks else self._tally_pictures(list(known)))
        found = [entry for share in hardware.gather(mine) for entry in share]
        if not found:
            raise DataError(f"{self.data.catalog.source or 'The dataset'} has no label to score.", "no-labels")
        losses, tallies, nearest = zip(*found, strict=True)
        tally, classes, masks = Tally.join(tallies), self.run.classes, self.data.has_masks
        constant = None if tally.score is None else np.zeros(len(tally.score), np.int64)
        baselines = {"majority": replace(tally, predicted=np.full_like(tally.truth, self.majority), score=constant)}
        if self.training is not None:
            baselines["nearest_label"] = Tally.join(nearest)
        over = "spatial blocks" if self.in_blocks else "images" if self.data.groups is None else "groups"
        summary = metrics.summarise(tally, classes, masks)
        return summary | {
            "headline": metrics.headline(summary, self.run.task),
            "interval_over": over,
            "loss": round(float(np.sort(np.concatenate(losses)).mean()), 4),
            "baselines": {name: metrics.figures(guess, classes, masks) for name, guess in baselines.items()},
        }

    def _tally_pictures(self, known: list[Prediction]) -> Iterator[tuple[Array, Tally, None]]:
        if known:
            index, truth, predicted, loss = map(
                np.array, zip(*((p.index, p.truth, p.predicted, p.loss) for p in known), strict=True)
            )
            score = np.array([one.probabilities for one in known])[:, 1] if len(self.run.classes) == 2 else None
            yield loss, Tally.of(self.units[index], truth, predicted, score), None

    def _tally_masks(self, known: Iterable[Prediction]) -> Iterator[tuple[Array, Tally, Tally | None]]:
        ignore = self.data.ignore_index
        for one in known:
            scored = (one.truth != ignore) & (one.predicted != ignore)
            unit, truth = self._pixel_units(one.index, scored), one.truth[scored]
            score = None if one.probabilities is None else one.probabilities[scored, 1]
            nearest = None if self.training is None else Tally.of(unit, truth, self._nearest(one)[scored])
            yield np.array([one.loss]), Tally.of(unit, truth, one.predicted[scored], score), nearest

    def _pixel_units(self, index: int, scored: Array) -> Array:
        if not self.in_blocks:
            return np.full(int(np.count_nonzero(scored)), self.units[index], np.int32)
        across, block = round(_BLOCKS ** (1 / scored.ndim)), np.array(index, np.int32)
        for axis, side in enumerate(scored.shape):
            used = np.flatnonzero(scored.any(axis=tuple(set(range(scored.ndim)) - {axis})))
            along = (np.arange(side) - used[0]) * across // (used[-1] - used[0] + 1)
            block = block[..., None] * across + along.astype(np.int32)
        return np.asarray(block[scored])

    def _nearest(self, one: Prediction) -> Array:
        """What a model would answer if it knew where the training pixels are, and nothing of any spectrum."""
        assert self.training is not None
        for twin in np.flatnonzero(self.training.rows == self.data.rows[one.index]).tolist():
            labels = self.training.mask(twin, self.training.raster(twin))
            if not (unknown := labels == self.data.ignore_index).all():
                rows, columns = distance_transform_edt(unknown, return_distances=False, return_indices=True)
                return np.asarray(labels[rows, columns])
        return np.full(one.truth.shape, self.majority)
