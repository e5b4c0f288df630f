"""Pairing images with masks by name, less what all the names on one side share."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import product

_ENDS = (r"[\W_]+[^\W_]+$", r"(?:[\W_]+[^\W_]+){2}$", r"(?<=\d)\D+$", r"(?:mask|label|seg|gt)s?$")
_STARTS = (r"^[^\W_]+[\W_]+", r"^\D+(?=\d)")
_AFFIXES = [re.compile(pattern) for pattern in _ENDS + _STARTS]
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")

Name = tuple[str, str]
"""A file's subfolder and its stem."""


def _spellings(names: Sequence[Name]) -> list[list[Name]]:
    """The names as they are, and less each prefix or suffix that most of them share; then all without leading zeros."""
    found = [list(names)]
    for pattern in _AFFIXES:
        shared = Counter(match[0] for _, stem in names if (match := pattern.search(stem)) and match[0] != stem)
        affix, count = shared.most_common(1)[0] if shared else ("", 0)
        # Digits tell items apart, except for nnU-Net's channel number and in names like "_manual1".
        if 2 * count >= len(names) and (affix == "_0000" or re.fullmatch(r"[\W_]*[^\W\d_]\D*\d?", affix)):
            cut = str.removesuffix if pattern.pattern.endswith("$") else str.removeprefix
            found.append([(folder, cut(stem, affix)) for folder, stem in names])
    return found + [[(folder, _PADDING.sub("", stem)) for folder, stem in spelling] for spelling in found]


def match(images: Sequence[Name], masks: Sequence[Name]) -> list[list[int]]:
    """For each image, the masks that have its name."""
    best = (list(images), list(masks))
    if not set(images) <= set(masks):
        sides = ([(spelling, set(spelling)) for spelling in _spellings(side)] for side in (images, masks))
        own, other = max(product(*sides), key=lambda way: len(way[0][1] & way[1][1]))
        best = (own[0], other[0])
    places: dict[Name, list[int]] = {}
    for at, name in enumerate(best[1]):
        places.setdefault(name, []).append(at)
    return [places.get(name, []) for name in best[0]]
