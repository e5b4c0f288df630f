"""Cityscapes, PASCAL VOC, ADE20K and CamVid, with their own label tables."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from pixmill.dataset import Dataset
from pixmill.layouts import legends, listed, names, pairs
from pixmill.layouts.job import Entry, Job
from pixmill.layouts.text import read_text, refuse
from pixmill.layouts.tree import Folder
from pixmill.legend import VOID, Legend, fold


def _names(text: str) -> dict[int, str]:
    return dict(enumerate(text.split(", ")))


CITYSCAPES = Legend(
    _names(
        "unlabeled, ego vehicle, rectification border, out of roi, static, dynamic, ground, road, sidewalk, parking, "
        "rail track, building, wall, fence, guard rail, bridge, tunnel, pole, polegroup, traffic light, traffic sign, "
        "vegetation, terrain, sky, person, rider, car, truck, bus, caravan, trailer, train, motorcycle, bicycle"
    ),
    frozenset({0, 1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 18, 29, 30, VOID}),
)
CITYSCAPES_TRAIN_IDS = Legend(dict(enumerate(CITYSCAPES.labels().names)), frozenset({VOID}))
VOC = Legend(
    _names(
        "background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, "
        "motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
    ),
    frozenset({VOID}),
)
CAMVID = Legend(
    _names("sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, cyclist, void"),
    frozenset({11, VOID}),
)
_ARCHIVE = re.compile(r"cityscapes|leftimg8bit|gtfine|gtcoarse|voc|pascal|(?<![a-z])ade|camvid|segnet", re.IGNORECASE)


def archive_folders(folder: Folder, depth: int = 3) -> Iterator[Folder]:
    """The folder, and those below it that are named like the top folders of a published archive."""
    yield folder
    for part in folder.folders if depth else ():
        if _ARCHIVE.search(part.name):
            yield from archive_folders(part, depth - 1)


def cityscapes(folder: Folder, job: Job, kinds: tuple[str, ...] = ("gtfine", "gtcoarse")) -> Dataset | None:
    """Images and masks come in separate archives, so each may have top folders of its own."""

    def trees(name: str) -> list[Folder]:
        return [part for part in archive_folders(folder) if fold(part.name) == name and part is not folder]

    if not (tops := trees("leftimg8bit")) or not any(map(trees, kinds)):
        return None
    images = [
        (names.key(path).removesuffix("_leftimg8bit"), Entry(path, None, fold(split.name)))
        for top in tops
        for split in top.filled
        for path in split.all_rasters
    ]
    masks = {names.key(path): path for kind in kinds for top in trees(kind) for path in top.all_rasters}
    # Coarse masks stand in only for a whole split, so that a lost fine mask is noticed.
    found = {}
    for ids in ("labelids", "labeltrainids"):
        have = {(entry.split, kind) for key, entry in images for kind in kinds if f"{key}_{kind}_{ids}" in masks}
        best = {split: kind for kind in reversed(kinds) for split, own in have if own == kind}
        found[ids] = [entry._replace(target=masks.get(f"{key}_{best.get(entry.split)}_{ids}")) for key, entry in images]
    ids = max(found, key=lambda own: sum(bool(entry.target) for entry in found[own]))
    return job.dataset("cityscapes", found[ids], "masks", CITYSCAPES if ids == "labelids" else CITYSCAPES_TRAIN_IDS)


def _voc_lists(folder: Folder) -> dict[str, list[str]]:
    """The stems in each segmentation list, whose lines are bare ids or two paths."""
    sets = folder.folder("imagesets")
    parts = [part for part in (sets.folders if sets else ()) if fold(part.name).startswith("segmentation")]
    lists: dict[str, list[str]] = {}
    for part in [*parts, *filter(None, [folder.folder("list")])]:
        for name in sorted(name for name in part.files if name.lower().endswith(".txt")):
            lines = [line.strip() for line in read_text(part.join(name)).splitlines()]
            firsts = [re.split(r"(?i)(?<=\.jpg)\s", line)[0] for line in lines if line and line[0] != "#"]
            split = names.split_in(name) or os.path.splitext(name)[0].lower()
            lists.setdefault(split, []).extend(names.key(first.replace("\\", "/")) for first in firsts)
    if "aug" in lists:  # it lists only what SBD adds
        lists.setdefault("train_aug", lists.get("train", []) + lists.pop("aug"))
    return lists


def voc(folder: Folder, job: Job) -> Dataset | None:
    """Many images have no mask, so the lists say which are samples."""
    pictures, plain, extra = map(folder.folder, ("jpegimages", "segmentationclass", "segmentationclassaug"))
    if pictures is None or not (plain or extra):
        return None
    images = {names.key(path): path for path in pictures.all_rasters}
    masks = {names.key(path): path for part in (extra, plain) if part for path in part.all_rasters}
    lists = _voc_lists(folder)
    if extra and lists.get("val") and "train_aug" not in lists:
        held = {*lists["val"], *lists.get("test", ())}
        lists["train_aug"] = [key for key in masks if key not in held and key in images]
    if not any(key in masks for key in lists.get("test", ())):  # the test images are a download of their own
        lists["test"] = [key for key in lists.get("test", ()) if key in images]
    wanted = [(key, split) for split in sorted(lists) for key in lists[split]] or [(key, "") for key in masks]
    lost = list(dict.fromkeys(pictures.join(f"{key}.jpg") for key, _ in wanted if key not in images))
    job.report(lost, "Listed images do not exist", "Restore each missing file, or remove its line.", "missing-file")
    entries = [Entry(images[key], masks.get(key), split) for key, split in wanted if key in images]
    own = legends.beside(folder, list(masks.values()))  # other data is often laid out as VOC is
    objects_only = isinstance(own, list) and "background" not in own[0].lower()
    return job.dataset("voc", entries, "masks", VOC if own is None or objects_only else own)


def _ade_names(path: str | None) -> dict[int, str]:
    if path is None:
        return {i: str(i) for i in range(1, 151)}
    line = re.compile(r"([0-9]{1,3})(?:[\s,;]+[0-9.]+){3}[\s,;]+(.+)")
    rows = (line.fullmatch(text.strip()) for text in read_text(path).splitlines())
    classes = {int(row[1]): row[2].strip('"') for row in rows if row}
    if sorted(classes) != list(range(1, 151)):
        raise refuse(path, f"names {len(classes)} classes, but ADE20K has the ids 1 to 150. Download it again.")
    return legends.distinct(dict(sorted(classes.items())))


def ade20k(folder: Folder, job: Job) -> Dataset | None:
    images, masks, info = folder.folder("images"), folder.folder("annotations"), folder.file("objectinfo150.txt")
    if images is None or masks is None:
        return None
    if info is None and not (
        masks.all_rasters and names.key(masks.all_rasters[0]).startswith(("ade_train_", "ade_val_"))
    ):
        return None
    legend = Legend({0: "unlabelled"} | _ade_names(info), frozenset({0, VOID}))
    return job.dataset("ade20k", pairs.pair(job, images, masks), "masks", legend)


def camvid(folder: Folder, job: Job) -> Dataset | None:
    """SegNet's layout: train/ beside trainannot/, with or without lists."""
    if not any(folder.folder(split) and folder.folder(f"{split}annot") for split in ("train", "val", "test")):
        return None
    data = listed.from_tables(listed.discover(folder), folder, job, [pairs.paired_folders])
    if data is None and (data := pairs.paired_folders(folder, job)) is None:
        return None
    return data.with_catalog(replace(data.catalog, layout="camvid", legend=data.catalog.legend or CAMVID))
