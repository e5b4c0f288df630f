"""A finding, and the wording that findings share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pixmill.errors import DataError

Severity = Literal["error", "warning"]

CODES: dict[str, tuple[Severity, str]] = {
    "duplicate-across-splits": (
        "error",
        "Keep each picture in one split only, or make new splits with `pixmill split`.",
    ),
    "split-overlap": ("error", "List each item in one split only."),
    "group-across-splits": ("error", "Move each group to one split, or make new splits with `pixmill split`."),
    "patch-overlap": ("error", "Split the scene with `pixmill split --patch N`, which leaves a gap."),
    "band-mismatch": ("error", "Convert them, or move them to a dataset of their own."),
    "mixed-mask-ids": (
        "error",
        "Save all masks in one way, or pass classes={0: 'background', 1: 'object', 255: 'object'}.",
    ),
    "duplicate": ("warning", "Keep one of each. `pixmill split` keeps copies on one side."),
    "conflicting-labels": ("warning", "Keep the copy whose label is right."),
    "absent-class": ("warning", "Add samples, split again, or leave the class out with ignore=."),
    "stray-label": ("warning", "Correct the masks, or say what the ids mean with classes= or ignore=."),
    "imbalance": ("warning", "Judge by per-class scores, and consider balance=True or Patches(rare=True)."),
    "empty-mask": ("warning", "If the images do show something, export their masks again."),
    "jpeg-mask": ("warning", "Export the masks again as PNG. Converting these files does not undo the damage."),
    "blended-mask": ("warning", "Resize the original masks again, with nearest-neighbour."),
    "exif-rotation": ("warning", "Look at the overlay. If masks were drawn on the stored pixels, pass exif=False."),
    "blank-image": ("warning", "Remove them, or export them again."),
    "constant-band": ("warning", "Leave such bands out with bands=, or export the images again."),
    "no-data-band": ("warning", "Leave such bands out with bands=, or export the images again."),
    "missing-values": (
        "warning",
        "They are 0 in batches and left out of statistics. Make sure that no labels lie there.",
    ),
    "undeclared-no-data": ("warning", "Declare the value as no-data in the files' headers, or replace it with NaN."),
    "mixed-types": ("warning", "Save all images in one type and on one scale."),
    "mixed-ranges": ("warning", "Bring all images to one scale."),
    "mixed-spacings": ("warning", "Resample to one spacing with the Spacing transform."),
}
"""Severity and fix for the codes that only `check` gives. The rest come from a DataError, and are errors."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem, with all the files that have it."""

    severity: Severity
    code: str
    files: tuple[str, ...]
    message: str
    fix: str
    items: tuple[int, ...] = field(default=(), repr=False)
    """The indices of the items concerned, in the dataset that was checked."""

    @classmethod
    def of(cls, code: str, message: str, files: Iterable[str] = (), items: Iterable[int] = ()) -> "Finding":
        severity, fix = CODES[code]
        return cls(severity, code, tuple(dict.fromkeys(files)), message, fix, tuple(map(int, items)))

    @classmethod
    def from_error(cls, error: DataError, items: Iterable[int] = ()) -> "Finding":
        """A DataError's message ends with its fix."""
        message = str(error)
        return cls("error", error.code, error.files, message, message.rpartition(". ")[2], tuple(items))


def listed(names: Sequence[object], most: int = 3) -> str:
    """ "a, b and c", or "a, b, c and 7 more"."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
