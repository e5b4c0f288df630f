"""A run's results for people: a few lines of text, and a page with curves, the confusion matrix and predictions."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixmill import pictures
from pixmill.dataset import Dataset
from pixmill.pages import render_page
from pixmill.raster import Array
from pixmill.training.inference import Prediction
from pixmill.training.metrics import TITLES
from pixmill.training.outputs import telling_slice
from pixmill.training.run import Json, Run

_PICTURES, _MASKS, _MATRIX_CLASSES = 8, 4, 30
_BASELINES = {"majority": "majority class", "nearest_label": "nearest training label"}
LEAKY = (
    "These scores are leaky: the model saw this data, or its close neighbours, in training. Expect less on new data."
)


def figure(name: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if name in ("auc", "kappa", "miou", "dice") else f"{value:.2%}"


def table(metrics: Json) -> list[list[str]]:
    """A header, and a row for each figure with its interval and its baselines."""
    rows = [["", "model", "95% interval", *(_BASELINES[name] for name in metrics["baselines"])]]
    first = {"miou": "", "dice": ""} if metrics["headline"] == "miou" else {}
    for name, title in (first | TITLES).items():
        if name in metrics:
            interval = " to ".join(figure(name, end) for end in metrics["intervals"].get(name, [None]))
            baselines = (figure(name, baseline.get(name)) for baseline in metrics["baselines"].values())
            title += f" ({metrics['positive_class']})" if name == "sensitivity" else ""
            rows.append([title, figure(name, metrics[name]), interval, *baselines])
    return rows


def folds_table(result: Json) -> list[list[str]]:
    rows = [["", "mean", "deviation", *(f"fold {i}" for i in range(len(result["folds"])))]]
    for name, deviation in result["test_deviation"].items():
        values = [result["test"][name], deviation, *(fold["test"][name] for fold in result["folds"])]
        rows.append([TITLES[name], *(figure(name, value) for value in values)])
    return rows


def scope(metrics: Json) -> str:
    what = "pixels" if "miou" in metrics else "images"
    return f"Scored on {metrics['samples']:,} {what}; intervals resample {metrics['interval_over']}."


def text(result: Json) -> str:
    """What `train` or `evaluate` returned, as a table for a terminal."""
    metrics = result.get("test", result)
    rows = folds_table(result) if "folds" in result else table(metrics)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in rows]
    return "\n".join([*lines, *([] if "folds" in result else [scope(metrics)]), *([LEAKY] * metrics["leaky"])])


def effort(training: Json) -> str:
    ranks = f" x {training['ranks']}" if training["ranks"] > 1 else ""
    return (
        f"Trained {training['model']} for {training['epochs']:.1f} epochs on {training['device']}{ranks}, "
        f"at {training['samples_per_second']:,.0f} samples/s."
    )


class Examples:
    """Keeps a few of the predictions that pass by: an even spread of them, and the worst pictures."""

    def __init__(self, data: Dataset) -> None:
        self.spread, self.masks = _spread(data), data.has_masks
        self.kept: list[Prediction] = []

    def note(self, one: Prediction) -> Prediction:
        if one.index in self.spread or not self.masks:  # a picture's prediction is a few numbers
            self.kept.append(one)
        return one


def _spread(data: Dataset) -> set[int]:
    return set(np.linspace(0, len(data) - 1, _MASKS if data.has_masks else _PICTURES).astype(int).tolist())


def folds_page(result: Json) -> str:
    values = {"rows": folds_table(result), "leaky": LEAKY * result["test"]["leaky"], "folds": len(result["folds"])}
    return render_page("folds.html", **values)


def page(run: Run, result: Json, data: Dataset, examples: list[Prediction]) -> str:
    test, training = result["test"], result["training"]
    examples = sorted((one for one in examples if one.truth is not None), key=lambda one: one.index)
    chosen_by = TITLES[result["val"]["headline"]]
    return render_page(
        "run.html",
        spec=run.spec,
        test=test,
        training=training,
        effort=effort(training),
        scope=scope(test),
        rows=table(test),
        leaky=LEAKY * test["leaky"],
        figure=figure,
        chosen_by=chosen_by,
        curves={"Training loss": _curve(training["loss"]), f"Validation {chosen_by}": _curve(training["validation"])},
        colours=[f"#{bytes(colour).hex()}" for colour in pictures.palette(len(run.classes))],
        matrix=_matrix(np.array(test["confusion"])),
        panels=[_panels(data, one) for one in examples] if data.has_masks else [],
        galleries={} if data.has_masks else _galleries(data, examples),
    )


def _curve(points: Sequence[Sequence[float]]) -> Json:
    """Points in 0..1, with the values at the ends of the axes."""
    x, y = np.array(points).T
    span = np.ptp(y) or 0.01
    low = y.max() - span
    return {
        "points": list(zip(x / x.max(), (y - low) / span, strict=True)),
        "epochs": x.max(),
        "low": low,
        "span": span,
    }


def _matrix(confusion: Array) -> Json:
    """The commonest classes' rows and columns, with each cell's share of its row."""
    used = np.flatnonzero(confusion.sum(axis=0) + confusion.sum(axis=1))
    shown = np.sort(used[np.argsort(-confusion.sum(axis=1)[used], kind="stable")[:_MATRIX_CLASSES]])
    return {"classes": shown.tolist(), "hidden": len(used) - len(shown), "totals": confusion.sum(axis=1).tolist()}


def _shown(rgb: Array, side: int) -> str:
    """Small pictures stay exact, for the page enlarges them pixel by pixel."""
    return pictures.data_url(pictures.shrink(rgb, side), "jpeg" if max(rgb.shape) > 200 else "png")


def _name(one: Prediction) -> str:
    return f"item {one.index}" if one.path is None else one.path.name


def _panels(data: Dataset, one: Prediction) -> dict[str, str]:
    raster, masks = telling_slice(data.raster(one.index), [one.truth, one.predicted])
    rgb = pictures.to_rgb(raster)
    grey = rgb.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, axis=2)  # so that colour means class alone
    views = [rgb, *(pictures.overlay(grey, mask, data.ignore_index, 0.7) for mask in masks)]
    return dict(zip([f"Image: {_name(one)}", "Truth", "Prediction"], (_shown(v, 520) for v in views), strict=True))


def _galleries(data: Dataset, examples: list[Prediction]) -> dict[str, list[Any]]:
    wrong, spread = (one for one in examples if one.predicted != one.truth), _spread(data)
    chosen = {
        "Sample predictions": [one for one in examples if one.index in spread],
        "The worst mistakes": heapq.nlargest(_PICTURES, wrong, key=lambda one: one.loss or 0),
    }
    return {
        title: [(one, _name(one), _shown(pictures.to_rgb(data.raster(one.index)), 224)) for one in found]
        for title, found in chosen.items()
    }
