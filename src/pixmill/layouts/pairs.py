"""Images with masks: in folders side by side, or as files side by side."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.formats.detect import PHOTO_SUFFIXES
from pixmill.labels import listing
from pixmill.layouts import legends, modalities, names, stems
from pixmill.layouts.job import Entry, Job
from pixmill.layouts.tree import Folder
from pixmill.legend import fold

_ROLES = names.MASK_WORDS | names.IMAGE_WORDS | {"ground", "jpegimages", "data", "rgb", "raw", "original", "png", "dir"}
_MASK_FILES = names.MASK_WORDS | {"class", "classes", "classification"}
_MASK_HINT = re.compile("|".join(sorted(_MASK_FILES)))  # spares most names the slower test
_MASK_FOLDERS = ("mask", "masks", "label", "labels", "gt")
_FILE_ROLES = _ROLES | _MASK_FILES | {"corrected", "sat", "hsi"}


def _subject(name: str, roles: frozenset[str]) -> tuple[str, ...]:
    """A name's words, less those that say whether it is an image or a mask."""
    return tuple(word for word in names.words(name) if word not in roles)


def _owners(masks: Folder, others: list[Folder]) -> list[Folder]:
    """The folders of images that a folder of masks could belong to: by their names, or else by their files'."""
    subject, split = _subject(masks.name, _ROLES), names.split_in(masks.name)
    twins = [part for part in others if _subject(part.name, _ROLES) == subject]
    if named := [part for part in twins if split or not subject or names.is_images(part.name)]:
        return named
    peers = [part for part in others if names.split_in(part.name) == split]
    likely = [part for part in peers if part in twins or names.is_images(part.name) or len(peers) == 1]
    return [part for part in likely if share_names(part, masks)]


def share_names(images: Folder, masks: Folder) -> bool:
    """Whether these are images and their masks. Class folders such as "mask" and "no mask" may be numbered alike."""
    if not names.is_images(images.name) and any(path.lower().endswith((".jpg", ".jpeg")) for path in masks.all_rasters):
        return False
    own, other = ([("", names.key(path)) for path in part.all_rasters] for part in (images, masks))
    return 2 * sum(map(bool, stems.match(own, other))) > len(own)


def emptied(folder: Folder) -> list[Folder]:
    """An empty masks/ beside images/. Lost masks must not turn the images into unlabelled ones."""
    if len(folder.filled) != 1 or not names.is_images(folder.filled[0].name):
        return []
    named = [part for part in folder.folders if part.name.lower() in _MASK_FOLDERS]
    return [part for part in named if not any(inner.files for inner in part.walk())][:1]


def _couples(folder: Folder) -> Iterator[tuple[Folder, Folder]]:
    """Each folder of images with its folder of masks, at any depth."""
    filled = folder.filled
    mask_folders = [part for part in filled if names.is_masks(part.name) and "input" not in names.words(part.name)]
    others = [part for part in filled if part not in mask_folders]
    couples = [(images, masks) for masks in mask_folders for images in _owners(masks, others)]
    couples += [(filled[0], masks) for masks in emptied(folder)]
    used = Counter(part for couple in couples for part in couple)
    if any(count > 1 for count in used.values()):
        raise DataError(
            f"{folder.path} has several folders that could go together: {listing([part.name for part in used])}. "
            "Open the folder of images, and pass the folder of masks as labels=.",
            "ambiguous-layout",
            [folder.path],
        )
    yield from couples
    for part in filled:
        if part not in used:
            yield from _couples(part)


def _with_channels(images: list[str], masks: list[str]) -> list[str]:
    """The images, with those that are named for one mask, and have none of their own, as one."""
    if not 0 < len(masks) < len(images):
        return images
    subjects = {_subject(names.key(mask), _FILE_ROLES) for mask in masks} - {()}

    def belongs(case: str, key: str) -> bool:
        return _subject(case, _FILE_ROLES) in subjects and _subject(key, _FILE_ROLES) not in subjects

    return modalities.merged(images, belongs)


def pair(job: Job, images: Folder, masks: Folder) -> list[Entry]:
    """The entries of one folder of images. Subfolders need to agree only where file names repeat."""
    homes = {path: part for part in images.walk() for path in part.rasters if not _inside(path, masks)}
    pictures = [(homes[path], path) for path in _with_channels(list(homes), masks.all_rasters)]
    labels = [(part, path) for part in masks.walk() for path in part.rasters]
    repeats = any(len({names.key(path) for _, path in side}) < len(side) for side in (pictures, labels))

    def name(top: Folder, part: Folder, path: str) -> stems.Name:
        below = part.parts[len(top.parts) : -1 if path == part.path else None] if repeats else ()
        return "/".join(names.split_of(own) or " ".join(_subject(own, _ROLES)) for own in below), names.key(path)

    found = stems.match([name(images, *own) for own in pictures], [name(masks, *own) for own in labels])
    candidates = [[labels[at][1] for at in places] for places in found]
    entries = [Entry(path, None, part.split) for part, path in pictures]
    return _settle(job, entries, candidates, [path for _, path in labels])


def _inside(path: str, folder: Folder) -> bool:
    return path.startswith(os.path.join(folder.path, ""))


def _settle(job: Job, images: list[Entry], candidates: list[list[str]], masks: list[str]) -> list[Entry]:
    """Give each image its one mask, and report the masks that have no image or several."""
    claims = Counter(mask for own in candidates for mask in own)
    entries, unclear = [], []
    for entry, own in zip(images, candidates, strict=True):
        if len(own) > 1 or (own and claims[own[0]] > 1):
            unclear += [entry.image, *own]
        else:
            entries.append(entry._replace(target=own[0] if own else None))
    fix = "Keep one image and one mask of each name, or open one image with its mask as labels=."
    job.report(list(dict.fromkeys(unclear)), "Several files could pair with each other", fix, "ambiguous-pair")
    orphans = [mask for mask in masks if mask not in claims]
    job.report(orphans, "Masks are without an image", "Add each missing image, or remove its mask.", "orphan-mask")
    return modalities.checked(job, entries)


def paired_folders(folder: Folder, job: Job) -> Dataset | None:
    """images/ beside masks/, or train/ beside trainannot/, wherever they are below the folder."""
    if not (couples := list(_couples(folder))):
        return None
    entries = [entry for images, masks in couples for entry in pair(job, images, masks)]
    covered = {part for couple in couples for top in couple for part in top.walk()}
    strays = []
    for part in folder.walk():
        if part not in covered:
            expected = part is not folder and (names.is_images(part.name) or names.split_of(part.name))
            entries += [Entry(path, None, part.split) for path in part.rasters if expected]
            strays += [] if expected else part.rasters
    if len(strays) >= max(3, len(entries)):
        fix = "Open the folder of images, and pass the folder of masks as labels=."
        job.report(strays, f"As many images lie outside {couples[0][0].path} and its masks", fix, "ambiguous-layout")
    else:
        job.leave_out(strays, "outside the folders of images and masks")
    masks = [entry.target for entry in entries if entry.target]
    return job.dataset("pairs", entries, "masks", legends.beside(folder, masks))


def _is_mask_file(path: str) -> bool:
    """Whether a name such as "a_gt", "mask_12" or "lung_mask_1" is a mask's."""
    if not _MASK_HINT.search((name := os.path.basename(path)).lower()):
        return False
    own = [word for word in names.words(names.stem(name)) if not word.isdigit()]
    return bool(own) and (own[-1] in _MASK_FILES or own[0] in names.MASK_WORDS)


def _siblings(folder: Folder) -> tuple[list[Entry], list[list[str]], list[str]]:
    """A folder's images, each one's masks, and all its masks."""
    masks = [path for path in folder.rasters if path != folder.path and _is_mask_file(path)]
    taken = set(masks)
    images = [path for path in folder.rasters if path not in taken]
    # Among photos, the frames of a video with one mask of its region are as likely as channels.
    images = _with_channels(images, [path for path in masks if not path.lower().endswith(PHOTO_SUFFIXES)])
    entries = [Entry(path, None, folder.split) for path in images]
    if len(images) == len(masks) == 1 and not images[0].lower().endswith(PHOTO_SUFFIXES):
        return entries, [masks], masks  # a scene and its labels, whatever they are called

    def subject(path: str) -> tuple[str, ...]:
        return _subject(re.sub(r"(?i)ground\W?truth", " ", names.key(path)), _FILE_ROLES)

    by_subject: dict[tuple[str, ...], list[str]] = {}
    for mask in masks:
        by_subject.setdefault(subject(mask), []).append(mask)
    return entries, [by_subject.get(subject(path), []) if masks else [] for path in images], masks


def paired_files(folder: Folder, job: Job) -> Dataset | None:
    """Scenes or images with their labels beside them, as in Salinas.mat and Salinas_gt.mat, or 1.png and 1_mask.png."""
    entries, candidates, masks = [], [], []
    for own, theirs, labels in map(_siblings, folder.walk()):
        entries += own
        candidates += theirs
        masks += labels
    paired = sum(map(bool, candidates))
    if paired and (4 * paired >= len(entries) or paired > 8):  # a photo of a gas mask is not a mask
        entries = _settle(job, entries, candidates, masks)
        found = [entry.target for entry in entries if entry.target]
        return job.dataset("scene" if len(entries) == 1 else "pairs", entries, "masks", legends.beside(folder, found))
    if entries and (labels := [path for path in masks if not fold(path).endswith(PHOTO_SUFFIXES)]):
        raise DataError(
            f"{folder.path} holds labels ({listing([os.path.basename(path) for path in labels])}) whose names do not "
            'say which image they belong to. Open one image and pass its labels as labels=, or pass layout="flat".',
            "ambiguous-layout",
            labels,
        )
    return None
