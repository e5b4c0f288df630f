"""Which layout a path has."""

import os
from dataclasses import replace
from functools import partial

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.labels import listing
from pixmill.layouts import folders, listed, modalities, names, pairs, published, scenes
from pixmill.layouts.job import Entry, Job, Layout
from pixmill.layouts.text import TABLE_SUFFIXES, refuse
from pixmill.layouts.tree import Folder

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_BY_FOLDERS: list[Layout] = [pairs.paired_folders, pairs.paired_files, partial(folders.class_folders, sure=False)]
_PUBLISHED: dict[str, Layout] = {"voc": published.voc, "ade20k": published.ade20k, "camvid": published.camvid}


def _tables(folder: Folder, job: Job) -> Dataset | None:
    paths = listed.discover(folder) if job.labels is None else [job.labels]
    return listed.from_tables(paths, folder, job, _BY_FOLDERS)


def _pairs(folder: Folder, job: Job) -> Dataset | None:
    data = pairs.paired_folders(folder, job)
    return pairs.paired_files(folder, job) if data is None else data


def _channels(folder: Folder, job: Job) -> Dataset | None:
    if (data := _pairs(folder, job)) is not None or not folder.all_rasters:
        return data
    entries = modalities.checked(job, [Entry(image) for image in modalities.merged(folder.all_rasters)])
    return job.dataset("flat", entries, "unlabelled")


def _in_archive(layouts: list[Layout], folder: Folder, job: Job) -> Dataset | None:
    """A published layout here or inside its archive's top folders."""
    found = {}
    for part in published.archive_folders(folder):
        for layout in layouts:
            if (data := layout(part, job)) is not None:
                found[part.path] = data
        if found and part is folder:
            break
    if len(found) > 1:
        problem = f"holds several datasets: {listing([os.path.relpath(path, folder.path) for path in found])}."
        raise refuse(folder.path, f"{problem} Open one of them.", "ambiguous-layout")
    return next(iter(found.values()), None)


LAYOUTS: dict[str, Layout] = {
    "cityscapes": published.cityscapes,
    "cityscapes-coarse": partial(published.cityscapes, kinds=("gtcoarse",)),
    **{name: partial(_in_archive, [layout]) for name, layout in _PUBLISHED.items()},
    "idx": scenes.idx,
    "lists": _tables,
    "table": _tables,
    "pairs": _pairs,
    "channels": _channels,
    "folders": folders.class_folders,
    "flat": folders.flat,
}
_BY_CONTENTS: list[Layout] = [
    published.cityscapes,
    partial(_in_archive, list(_PUBLISHED.values())),
    scenes.idx,
    _tables,
]


def _wrapped(folder: Folder) -> Folder | None:
    """The one folder inside this one, as unpacking an archive leaves it. A preview or two may lie beside it."""
    inner = folder.folders if len(folder.folders) == 1 else folder.filled
    if len(inner) != 1 or names.split_of(inner[0].name) or pairs.emptied(folder):
        return None
    return inner[0] if not folder.rasters or (len(folder.rasters) <= 2 and len(inner[0].filled) > 1) else None


def _search(folder: Folder, job: Job, outer: list[Layout], inner: list[Layout]) -> Dataset | None:
    """Try `outer` on the folder and on each that it wraps, and `inner` on the last of them."""
    for layout in outer:
        if (data := layout(folder, job)) is not None:
            return data
    if (wrapped := _wrapped(folder)) is not None:
        job.leave_out(folder.rasters, f"beside {wrapped.name}")
        return _search(wrapped, job, outer, inner)
    return next((data for layout in inner if (data := layout(folder, job)) is not None), None)


def _nothing_in(folder: Folder) -> DataError:
    files = sorted(name for part in folder.walk() for name in part.files)
    archives = [name for name in files if name.lower().endswith(_ARCHIVES)]
    if archives:
        return refuse(folder.path, f"holds no image, only the archive {listing(archives)}. Unpack it first.", "archive")
    found = f"only {listing(files, 5)}" if files else "and no other file"
    return refuse(folder.path, f"holds no image, {found}. Give the folder that holds the images.", "no-image")


def _is_table(path: str) -> bool:
    if path.lower().endswith(_SPREADSHEETS):
        raise refuse(path, "is a spreadsheet. Save it as CSV, and pass that as labels=.", "unsupported")
    if path.lower().endswith((".json", ".xml")):
        raise refuse(path, "is not a colour table. Outlines and boxes are not read: draw them as masks.", "unsupported")
    return path.lower().endswith(TABLE_SUFFIXES)


def _from_table(table: str, folder: Folder, job: Job) -> Dataset:
    if (data := _tables(folder, replace(job, labels=table))) is None:
        raise refuse(
            table,
            f"has no column that names an image in {folder.path}. Expected file names, with or without extension; "
            "open the folder that holds the images, and pass the table as labels=.",
            "missing-file",
        )
    return data


def _file(path: str, job: Job, labels_key: str | None) -> Dataset:
    parent = Folder(os.path.dirname(path))
    if _is_table(path):
        if job.labels is not None:
            raise refuse(job.labels, f"is not a colour table, the only labels= that {path} can take.", "bad-option")
        return _from_table(path, parent, job)
    if scenes.IDX_IMAGES.fullmatch(os.path.basename(path)) and (data := scenes.idx(parent, job, path)) is not None:
        return data
    if job.labels is not None and _is_table(job.labels):
        fix = "Open the folder of images or, if it is a label map, save it as PNG or .npy."
        raise refuse(job.labels, f"is a table, but {path} is one image. {fix}", "bad-option")
    return scenes.scene(path, job.labels, labels_key, job)


def _with_labels(folder: Folder, labels: str, job: Job, labels_key: str | None) -> Dataset:
    """A folder with a table, or one that holds a single image, such as a DICOM series, with its label raster."""
    if _is_table(labels):
        return _from_table(labels, folder, job)
    images = [image for image in folder.all_rasters if image != labels]
    if len(images) != 1:
        problem = f"holds {len(images)} images, but {labels} labels one. Open that image's own file."
        raise refuse(folder.path, problem, "bad-option")
    return scenes.scene(images[0], labels, labels_key, job)


def _named(folder: Folder, job: Job, layout: str) -> Dataset:
    if (data := _search(folder, job, [LAYOUTS[layout]], [])) is None:
        problem = f"does not have the layout {layout!r}. Leave out layout= to have it found."
        raise refuse(folder.path, problem, "bad-option")
    return data


def detect(path: str, job: Job, layout: str | None, labels_key: str | None) -> Dataset:
    """`job.labels` is a label raster, a folder of masks or a table, but no longer a colour table."""
    if not os.path.isdir(path):
        return _file(path, job, labels_key)
    folder, job.channels = Folder(path), layout == "channels"
    if job.labels is not None:
        if os.path.isdir(job.labels):
            return job.dataset("pairs", pairs.pair(job, folder, Folder(job.labels)), "masks")
        return _with_labels(folder, job.labels, job, labels_key)
    if layout is not None:
        return _named(folder, job, layout)
    if (data := _search(folder, job, _BY_CONTENTS, _BY_FOLDERS)) is None:
        raise _nothing_in(folder)
    if data.catalog.layout != "flat" or data.groups is not None:
        return data
    return _unlabelled(data, folder, job, labels_key)


def _unlabelled(flat: Dataset, folder: Folder, job: Job, labels_key: str | None) -> Dataset:
    """Before images are taken to have no labels: look in less usual tables, and inside the images' own files."""
    if (paths := listed.elsewhere(folder)) and paths != listed.discover(folder):
        trial = replace(job, problems=[], notices=[])
        data = listed.from_tables(paths, folder, trial, [])
        if data is not None and (data.has_masks or data.catalog.ids is not None):
            job.problems, job.notices = trial.problems, trial.notices
            return data
    if unread := sorted(name for name in folder.files if name.lower().endswith((".csv", ".tsv", *_SPREADSHEETS))):
        job.notices.append(
            f"{folder.path} is opened without labels. If {unread[0]} holds them, pass it as labels= to see why."
        )
    modalities.hint(job, folder.all_rasters)
    if len(flat) == 1 and not flat.splits:
        return scenes.scene(flat.catalog.name(0), None, labels_key, job)
    if (labels_key := labels_key or scenes.own_labels(flat.catalog.name(0), job)) is None:
        return flat
    files = list(map(flat.catalog.name, range(len(flat))))
    return flat.with_catalog(replace(flat.catalog, masks=files, layout="pairs", labels_key=labels_key))
