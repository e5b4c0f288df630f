"""Class folders and flat folders, alone or under split folders."""

from collections import Counter

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.labels import listing
from pixmill.layouts import names, pairs
from pixmill.layouts.job import Entry, Job
from pixmill.layouts.tree import Folder
from pixmill.legend import fold

_INPUTS = (("image",), ("img",), ("input",), ("x",))


def _splits(folder: Folder) -> dict[Folder, str] | None:
    """The subfolders that are splits; None where they are classes, even if one is called "train" or "test tube"."""
    filled = folder.filled
    mentioned = {part: name for part in filled if (name := names.split_in(part.name))}
    plain = {part: name for part in filled if (name := names.split_of(part.name))}
    if mentioned and len(mentioned) == len(filled) and (plain or len(set(mentioned.values())) > 1):
        return mentioned
    has_classes = any(part.filled and not part.rasters for part in plain)
    return plain if len(set(plain.values())) > 1 or has_classes else None


def _inner(split: Folder) -> Folder:
    """Archives repeat a split's folder, as in seg_train/seg_train, or wrap it, as in train/images."""
    while len(split.filled) == 1 and not split.rasters:
        only = split.filled[0]
        if not (only.filled or names.split_in(only.name) or names.is_images(only.name) or only.name == split.name):
            break
        split = only
    return split


def _subclasses(folder: Folder) -> list[Folder]:
    return [part for part in folder.filled if part.all_rasters != [part.path]]  # a DICOM series is an item


def _entries(job: Job, folder: Folder, split: str | None) -> list[Entry]:
    classes = _subclasses(folder)
    loose = folder.rasters + [part.path for part in folder.filled if part.all_rasters == [part.path]]
    if split is None and len(classes) == 1 and not loose:
        return [Entry(image) for image in folder.all_rasters]
    entries = []
    for part in classes:
        for inner in part.walk():
            below = inner.parts[len(part.parts) :]
            own = split or (names.split_of(below[0]) if below else None)  # cats/train, cats/test
            entries += [Entry(image, part.name, own) for image in inner.rasters]
    if len(loose) * 10 <= len(entries) or (len(loose) <= 2 and len(classes) > 1):
        job.leave_out(loose, "beside the class folders")
        return entries
    return entries + [Entry(image, None, split) for image in loose]


def _refuse_unclear(folder: Folder) -> None:
    """In a/cat, a/dog, b/cat, b/dog, either level could be the class."""
    inner = Counter(fold(below.name) for part in folder.filled if not part.rasters for below in _subclasses(part))
    repeated = [name for name, count in inner.items() if count > 1 and not names.split_of(name)]
    split_up = {any(names.split_of(below.name) for below in part.filled) for part in folder.filled}
    if len(split_up) > 1 or (len(repeated) > 1 and not all(name.isdigit() for name in repeated)):
        raise DataError(
            f"{folder.path} has the folders {listing([part.name for part in folder.filled])}, and inside them "
            f"{listing(repeated or list(inner))}, so either could be the classes. Open one of them, name them "
            'train, val and test, or pass layout="folders" if the outer ones are the classes.',
            "ambiguous-layout",
            [folder.path],
        )


def _refuse_twins(folder: Folder) -> None:
    """inputs/ beside targets/ or depth/, with the same file names in both, are no classes."""
    for images in (part for part in folder.filled if names.words(part.name) in _INPUTS):
        for other in (part for part in folder.filled if part is not images and pairs.share_names(images, part)):
            raise DataError(
                f"{other.path} has a file for each image in {images.path}. If those are masks, open {images.name} and "
                f'pass {other.name} as labels=; if the folders are classes, pass layout="folders".',
                "ambiguous-layout",
                [folder.path],
            )


def class_folders(folder: Folder, job: Job, sure: bool = True) -> Dataset | None:
    """A class for each subfolder. Where there are none, the images are unlabelled."""
    while (
        len(inner := folder.filled) == 1 and inner[0].filled and not (folder.rasters or names.split_of(inner[0].name))
    ):
        folder = inner[0]
    splits = _splits(folder)
    parts = [(folder, None)] if splits is None else [(_inner(part), name) for part, name in splits.items()]
    for part, _ in () if sure else parts:
        _refuse_unclear(part)
        _refuse_twins(part)
    entries = [entry for part, name in parts for entry in _entries(job, part, name)]
    if splits is not None:
        others = [image for part in folder.filled if part not in splits for image in part.all_rasters]
        job.leave_out(folder.rasters + others, "outside the split folders")
    if not entries:
        return None
    if any(entry.target for entry in entries):
        return job.dataset("folders", entries, "names")
    return job.dataset("flat", entries, "unlabelled")


def flat(folder: Folder, job: Job) -> Dataset | None:
    """Every image in and below the folder, unlabelled."""
    return job.dataset("flat", map(Entry, folder.all_rasters), "unlabelled") if folder.all_rasters else None
