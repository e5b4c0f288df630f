"""A picture of a scene's truth beside what models made of it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pixmill import pictures
from pixmill.dataset import Dataset
from pixmill.output import atomic
from pixmill.raster import Array


def draw(path: Path, data: Dataset, maps: Mapping[str, tuple[Dataset, Array]], force: bool) -> None:
    """`maps` gives, by a split's name, its test part and the predicted map. Pixels that are not tested are grey."""
    raster, ignore = data.raster(0), data.ignore_index
    truth = data.mask(0, raster)
    labelled = (truth != ignore)[..., None]
    views = {"Scene": pictures.to_rgb(raster), "Truth": np.where(labelled, pictures.colourise(truth, ignore), 255)}
    for name, (test, predicted) in maps.items():
        tested, colours = test.mask(0, raster) != ignore, pictures.colourise(predicted, ignore)
        title = f"Prediction, {name} split: {np.mean((predicted == truth)[tested]):.1%}"
        views[title] = np.where(labelled, np.where(tested[..., None], colours, 235), 255)
    figure = Figure((3.6 * len(views), 4.8), layout="constrained")
    for axes, (title, rgb) in zip(figure.subplots(1, len(views)), views.items(), strict=True):
        axes.imshow(rgb, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    key = dict(zip(data.classes, pictures.palette(len(data.classes)) / 255, strict=True)) | {"not tested": "0.92"}
    swatches = [Patch(color=colour, label=name) for name, colour in key.items()]
    figure.legend(handles=swatches, loc="outside lower center", ncols=6, frameon=False)
    with atomic(path, force) as made:
        figure.savefig(made, dpi=110)
