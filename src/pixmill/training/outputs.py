"""`predict`: a model's answers for new files, in the form that suits them."""

import csv
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from pixmill import formats, layouts, pictures
from pixmill.dataset import Dataset
from pixmill.formats.channels import Channels
from pixmill.labels import IGNORED, Labels
from pixmill.layouts import modalities
from pixmill.layouts.saved import files_of
from pixmill.layouts.tree import Folder
from pixmill.output import as_text, atomic
from pixmill.raster import Array, Raster
from pixmill.training.inference import Prediction, Predictor, Progress
from pixmill.training.matching import check_image, matched
from pixmill.training.models import Model
from pixmill.training.run import SPEC, Location, Run, load_run

_VOLUMES = (".nii.gz", ".nii", ".nrrd", ".mha")
_MAPS = (".png", ".tif", ".tiff", ".npy")


def predict(
    run: Location | Run,
    input: Location | Dataset,
    out: Location | None = None,
    force: bool = False,
    model: Model | None = None,
    progress: Progress = None,
    **open_options: Any,
) -> list[Prediction]:
    """Predict a file, a folder or a dataset. Without `out`, nothing is written and the predictions are returned.

    With it, pictures give a CSV of class probabilities. Masks, maps and volumes are written in the training data's
    own ids, each with an overlay; they are not kept in memory, so the list is then empty.
    """
    run = load_run(run, model)
    opened = input if isinstance(input, Dataset) else _open(input, run.spec.stored_bands, open_options)
    data = matched(opened, run.spec, labelled=False)
    answers = Predictor(run, data, everything=True, progress=progress)
    if out is None:
        return list(answers)
    inputs = [str(run.folder / SPEC), *files_of(opened.catalog), *([] if isinstance(input, Dataset) else [input])]
    with atomic(out, force, inputs) as made:
        if run.task != "classification":
            _write_masks(made, run, data, answers, Path(out), force)
            return []
        found = list(answers)
        _write_table(made, run.classes, _names(data), found)
        return found


def _open(path: Location, bands: int, options: dict[str, Any]) -> Dataset:
    """The model settles whether files such as case_0000 and case_0001 are the channels of one image."""
    free = bands > 1 and os.path.isdir(path) and not (options.get("layout") or options.get("labels"))
    if free and len(modalities.likely(Folder(os.path.abspath(path)).all_rasters)) == bands:
        options = options | {"layout": "channels"}
    return layouts.open(path, **options)


def _names(data: Dataset) -> list[str]:
    """Each item's path below the folder that all of them share."""
    paths = [data.catalog.path(row) for row in data.rows.tolist()]
    files = [os.path.abspath(path) for path in paths if path is not None]
    if len(files) < len(paths):
        return [f"item-{row}" for row in data.rows.tolist()]
    top = os.path.commonpath([os.path.dirname(file) for file in files])
    return [Path(file).relative_to(top).as_posix() for file in files]


def _write_table(path: Path, classes: list[str], names: list[str], found: list[Prediction]) -> None:
    if path.suffix.lower() != ".csv":
        path.mkdir()
        path /= "predictions.csv"
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        table = csv.writer(file)
        table.writerow(map(as_text, ["file", "predicted", *classes]))
        for one in found:
            chances = [f"{chance:.6f}" for chance in np.asarray(one.probabilities)]
            table.writerow([as_text(names[one.index]), as_text(classes[one.predicted]), *chances])


def _split_suffix(name: str) -> tuple[str, str]:
    at = len(name) - len(".nii.gz") if name.lower().endswith(".nii.gz") else len(os.path.splitext(name)[0])
    return name[:at], name[at:].lower()


def _write_masks(made: Path, run: Run, data: Dataset, answers: Iterable[Prediction], out: Path, force: bool) -> None:
    labels, names = run.spec.labels, _names(data)
    kinds = _VOLUMES if len(run.spec.size) == 3 else _MAPS
    stem, suffix = _split_suffix(made.name)
    if (single := suffix in (*_VOLUMES, *_MAPS, ".csv")) and (len(data) > 1 or suffix not in kinds):
        raise ValueError(f"{out} cannot hold the result. Name a folder, or for one input a {', '.join(kinds)} file.")
    stems = Counter(_split_suffix(name)[0].casefold() for name in names)
    for one in answers:
        raster, name = data.raster(one.index), names[one.index]
        check_image(raster, str(one.path or name), run.spec)
        stored = _stored_ids(one.predicted, labels)
        overlay = pictures.png(_overlay(raster, one.predicted, labels.ignore_index))
        if single:
            _write_mask(made, stored, raster, labels)
            with atomic(out.with_name(f"{stem}_overlay.png"), force, files_of(data.catalog)) as picture:
                picture.write_bytes(overlay)
            continue
        base, own = _split_suffix(name)
        base = base if stems[base.casefold()] == 1 else name  # a.jpg beside a.png
        if isinstance(path := data.item_name(one.index), Channels) and base != name:
            base = base[: -len(path.endings[0]) - 1]  # case_0000 and case_0001 give case
        kind = own if own in _VOLUMES else ".tif" if stored.dtype == np.int32 and not labels.colours else kinds[0]
        for folder in ("masks", "overlays"):
            (made / folder / base).parent.mkdir(parents=True, exist_ok=True)
        _write_mask(made / "masks" / f"{base}{kind}", stored, raster, labels)
        (made / "overlays" / f"{base}.png").write_bytes(overlay)


def _stored_ids(predicted: Array, labels: Labels) -> Array:
    """Pixels without data get an id that the training data ignored."""
    ids = labels.decode(np.arange(len(labels.names))).tolist()
    ids.append(
        min((key for key, own in labels.table.items() if own == IGNORED and key >= 0), default=max(*ids, 254) + 1)
    )
    dtype = np.int32 if labels.colours or min(ids) < 0 or max(ids) > 65535 else np.min_scalar_type(max(ids))
    return np.array(ids, dtype)[np.where(predicted == labels.ignore_index, len(ids) - 1, predicted)]


def _write_mask(path: Path, stored: Array, raster: Raster, labels: Labels) -> None:
    suffix = _split_suffix(path.name)[1]
    if labels.colours:
        stored = (stored[..., None] >> np.array([16, 8, 0])).astype(np.uint8)
    if suffix in _VOLUMES:
        formats.write_volume(str(path), stored, raster)
    elif suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, stored)
    elif suffix != ".png":
        tifffile.imwrite(path, stored, compression="zlib")
    elif stored.dtype == np.int32:
        raise ValueError("A PNG cannot hold these class ids, which go outside 0 to 65535. Name a .tif or .npy file.")
    else:
        Image.fromarray(stored).save(path, "png")


def _overlay(raster: Raster, mask: Array, ignore_index: int) -> Array:
    raster, (mask,) = telling_slice(raster, [mask])
    return pictures.overlay(pictures.to_rgb(raster), mask, ignore_index)


def telling_slice(raster: Raster, masks: list[Array]) -> tuple[Raster, list[Array]]:
    """Of a volume, the slice in which the first mask marks the most; a 2D image stays as it is."""
    if len(raster.size) == 2:
        return raster, masks
    at = int(np.count_nonzero(masks[0], axis=(1, 2)).argmax())
    return Raster(raster.stored[at : at + 1], nodata=raster.nodata), [mask[at] for mask in masks]
