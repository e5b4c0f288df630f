"""Which files are the channels of one image: case_0000 and case_0001 in nnU-Net, case_t1 and case_flair in BraTS."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from pixmill.columns import natural
from pixmill.formats.channels import Channels, files_in
from pixmill.formats.detect import VOLUME_SUFFIXES
from pixmill.labels import listing
from pixmill.layouts import names
from pixmill.layouts.job import Entry, Job

_ENDING = re.compile(r"(.+)[-_. ]([^\W_]+)")
_MODALITY = re.compile(r"t1(c|ce|gd|n|w)?|t2[fw]?|flair|adc|dwi|hbv|pd|swi|ct|pe?t|suv|mri?")


def merged(images: Sequence[str], belongs: Callable[[str, str], bool] = lambda case, key: True) -> list[str]:
    """The images, with a folder's files that differ only in their last word as one, where `belongs(case, key)`."""
    cases: dict[tuple[str, str], dict[str, str]] = {}
    for path in images:
        if (match := _ENDING.fullmatch(names.key(path))) and belongs(match[1], match[0]):
            cases.setdefault((os.path.dirname(path), match[1]), {}).setdefault(match[2], path)
    if all(len(files) < 2 for files in cases.values()):
        return list(images)
    whole: dict[str, Channels] = {}
    for (_, case), files in cases.items():
        image = Channels.of(case, {ending: files[ending] for ending in sorted(files, key=natural)})
        whole |= dict.fromkeys(image.files, image)
    return list(dict.fromkeys(whole.get(path, path) for path in images))


def _endings(image: str) -> tuple[str, ...]:
    return image.endings if isinstance(image, Channels) else ()


def _usual(images: Sequence[str]) -> tuple[str, ...]:
    counts = Counter(filter(None, map(_endings, images)))
    return max(counts, key=lambda endings: (len(endings) > 1, counts[endings], len(endings)), default=())


def _name_channels(endings: tuple[str, ...]) -> bool:
    numbered = all(ending == f"{at:04}" for at, ending in enumerate(endings))
    return len(endings) > 1 and (numbered or all(map(_MODALITY.fullmatch, endings)))


def checked(job: Job, entries: list[Entry]) -> list[Entry]:
    """The entries, less those whose channels are not the usual ones, which are reported."""
    if not (usual := _usual([entry.image for entry in entries])):
        return entries
    if job.channels or _name_channels(usual):
        judged = [entry.image for entry in entries if entry.target or _endings(entry.image)]  # the rest lack a mask
        odd = [image for image in judged if _endings(image) != usual]
        shown = [f"{image} ({listing(_endings(image)) or 'one file'})" for image in odd]
        found = f"Most images have a file for each of the channels {listing(usual)}, but some have others"
        job.report(odd, found, "Give every case the same files, or remove it.", "missing-file", shown)
        if (notice := f"Files that end in {listing(usual)} are read as the channels of one image.") not in job.notices:
            job.notices.append(notice)
    else:
        odd = [entry.image for entry in entries if isinstance(entry.image, Channels)]
        found = f"Several images, whose names end in {listing(usual)}, share one mask"
        fix = 'Pass layout="channels" if they are the channels of one image, and otherwise give each its own mask.'
        job.report([file for image in odd for file in files_in(image)], found, fix, "ambiguous-pair")
    left_out = set(odd)
    return [entry for entry in entries if entry.image not in left_out]


def likely(images: Sequence[str]) -> tuple[str, ...]:
    """The endings of files that have no mask to share, if they look like channels."""
    in_nnunet = bool(images) and os.path.basename(os.path.dirname(images[0])) in ("imagesTr", "imagesTs")
    usual = _usual(merged(images)) if in_nnunet or (images and images[0].lower().endswith(VOLUME_SUFFIXES)) else ()
    return usual if _name_channels(usual) else ()


def hint(job: Job, images: Sequence[str]) -> None:
    """With no mask to share, channels cannot be told from numbered frames, so they are only pointed out."""
    if usual := likely(images):
        job.notices.append(
            f"Files that end in {listing(usual)} are opened as separate images. "
            'If they are the channels of one image, pass layout="channels".'
        )
