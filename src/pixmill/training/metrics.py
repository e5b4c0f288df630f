"""Scores and their intervals, from a tally of right and wrong answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixmill.raster import Array

RESAMPLES = 500
_CHUNK = 1 << 21
TITLES = {
    "auc": "AUC",
    "accuracy": "accuracy",
    "average_accuracy": "average accuracy",
    "kappa": "kappa",
    "miou": "mIoU",
    "dice": "Dice",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}
_NEGATIVES = {"background", "benign", "control", "false", "healthy", "negative", "nevus", "no", "normal", "other"}


@dataclass(frozen=True)
class Tally:
    """Rows of equal answers. Answers within one unit (an image, a group or a spatial block) are not independent."""

    unit: Array
    truth: Array
    predicted: Array
    count: Array
    score: Array | None = None
    """With two classes: the second one's probability."""

    @classmethod
    def of(cls, unit: Array, truth: Array, predicted: Array, score: Array | None = None) -> "Tally":
        """From one row for each answer. Without scores, equal rows merge."""
        columns = (unit, truth, predicted)
        if score is not None:
            return cls(unit, truth.astype(np.int64), predicted.astype(np.int64), np.ones(len(unit), np.int64), score)
        if len(unit) > _CHUNK:
            starts = range(0, len(unit), _CHUNK)
            return cls.join([cls.of(*(column[at : at + _CHUNK] for column in columns)) for at in starts])
        shape = tuple(int(column.max()) + 1 for column in columns)
        keys, count = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
        unit, truth, predicted = np.unravel_index(keys, shape)
        return cls(unit, truth, predicted, count)

    @classmethod
    def join(cls, tallies: Sequence["Tally"]) -> "Tally":
        columns = zip(*(vars(tally).values() for tally in tallies), strict=True)
        joined: list[Any] = [None if column[0] is None else np.concatenate(column) for column in columns]
        return cls(*joined)


def positive_class(classes: Sequence[str]) -> int:
    """Of two classes, the one that sensitivity is about: the second, unless its name says that nothing was found."""
    first, second = (name.strip().casefold() for name in classes)
    return 0 if first not in _NEGATIVES and (second in _NEGATIVES or second.startswith(("no_", "non", "not"))) else 1


def headline(metrics: dict[str, Any], task: str) -> str:
    """The figure that a model is chosen by."""
    if metrics.get("auc") is not None:
        return "auc"
    return {"classification": "average_accuracy", "scene": "accuracy", "segmentation": "miou"}[task]


def summarise(tally: Tally, classes: Sequence[str], masks: bool) -> dict[str, Any]:
    """Every figure with its 95% interval, each class's own figures, and the confusion matrix (rows are the truth)."""
    k = len(classes)
    confusion = np.bincount(tally.truth * k + tally.predicted, tally.count, k * k).reshape(k, k).astype(np.int64)
    hits, truths = confusion.diagonal(), confusion.sum(axis=1)
    metrics: dict[str, Any] = figures(tally, classes, masks)
    metrics |= {"intervals": _intervals(tally, classes, masks), "samples": int(truths.sum()), "classes": list(classes)}
    if k == 2:
        metrics["positive_class"] = classes[positive_class(classes)]
    metrics["recall"] = dict(zip(classes, map(_share, hits, truths), strict=True))
    if masks:
        both = truths + confusion.sum(axis=0)
        metrics["iou"] = dict(zip(classes, map(_share, hits, both - hits), strict=True))
        metrics["class_dice"] = dict(zip(classes, map(_share, 2 * hits, both), strict=True))
    return metrics | {"confusion": confusion.tolist()}


def figures(tally: Tally, classes: Sequence[str], masks: bool) -> dict[str, float | None]:
    """Means are over the classes that occur, as in scikit-learn. A figure that the data does not define is None."""
    right = tally.count * (tally.truth == tally.predicted)
    hits, truths, guesses = (
        np.bincount(ids, counts, len(classes))
        for ids, counts in [(tally.truth, right), (tally.truth, tally.count), (tally.predicted, tally.count)]
    )
    total, seen = truths.sum(), truths + guesses > 0
    chance = truths @ guesses / total
    found = {
        "accuracy": _share(hits.sum(), total),
        "average_accuracy": float(np.mean(hits[truths > 0] / truths[truths > 0])),
        "kappa": _share(hits.sum() - chance, total - chance),
    }
    if masks:
        found["miou"] = float(np.mean(hits[seen] / (truths + guesses - hits)[seen]))
        found["dice"] = float(np.mean(2 * hits[seen] / (truths + guesses)[seen]))
    if tally.score is not None:
        found["auc"] = _auc(tally.truth, tally.score, tally.count)
    if len(classes) == 2:
        positive = positive_class(classes)
        found["sensitivity"] = _share(hits[positive], truths[positive])
        found["specificity"] = _share(hits[1 - positive], truths[1 - positive])
    return found


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _auc(truth: Array, score: Array, count: Array) -> float | None:
    """The chance that a positive outranks a negative, with ties counting half."""
    rank = score if score.dtype.kind == "i" else np.unique(score, return_inverse=True)[1]
    negatives, positives = (np.bincount(rank, count * (truth == label)) for label in (0, 1))
    return _share(float(positives @ (np.cumsum(negatives) - negatives / 2)), positives.sum() * negatives.sum())


def _intervals(tally: Tally, classes: Sequence[str], masks: bool) -> dict[str, list[float]]:
    """A percentile bootstrap that draws whole units."""
    unit = np.unique(tally.unit, return_inverse=True)[1]
    if (units := int(unit.max()) + 1) < 2:
        return {}
    if tally.score is not None:
        tally = replace(tally, score=np.unique(tally.score, return_inverse=True)[1])  # ranked once, not in each draw
    rng, draws = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        times = np.bincount(rng.integers(units, size=units), minlength=units)
        draws.append(figures(replace(tally, count=tally.count * times[unit]), classes, masks))
    values = {name: [value for draw in draws if (value := draw[name]) is not None] for name in draws[0]}
    intervals = {name: np.percentile(found, [2.5, 97.5]).tolist() for name, found in values.items() if found}
    for name in [name for name, ends in intervals.items() if ends == [1, 1]]:
        # No resample of a perfect score holds a mistake, so its lower end is the exact one for that many successes.
        counted = unit
        if name in ("sensitivity", "specificity"):
            counted = unit[(tally.truth == positive_class(classes)) == (name == "sensitivity")]
        intervals[name][0] = 0.025 ** (1 / len(np.unique(counted)))
    return intervals
