"""Label columns that do not hold one class for each image: measurements, and several labels in a cell."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pixmill.layouts.text import whole_number

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s?%?")


class Doubt(NamedTuple):
    example: str
    cause: str
    sure: bool
    """False where the labels could also be meant as classes, as the grades 0, 0.5 and 1 are."""


def doubt(counts: Counter[str]) -> Doubt | None:
    """`counts` has each label with its number of images."""
    return _several(counts) or _fractions(counts)


def _fractions(counts: Counter[str]) -> Doubt | None:
    numbers = list(filter(_NUMBER.fullmatch, counts))
    if 2 * len(numbers) <= len(counts):  # a few notes, such as "not measured", may be among them
        return None
    example = next((label for label in numbers if whole_number(label.lstrip("-")) is None), None)
    cause = "fractions, as a regression target does"
    return None if example is None else Doubt(example, cause, 2 * len(counts) > counts.total())


def _parts(labels: Iterable[str], separator: str) -> dict[str, list[str]]:
    cut = {label: [part.strip(" '\"[](){}") for part in re.split(separator, label)] for label in labels}
    return {label: list(filter(None, parts)) for label, parts in cut.items()}


def _joined(parts: dict[str, list[str]], least: int) -> str | None:
    """A label of several parts, at least `least` of which are labels by themselves."""
    alone = {own[0] for own in parts.values() if len(own) == 1}
    return next((label for label, own in parts.items() if len(own) > 1 and len(alone & set(own)) >= least), None)


def _several(labels: Collection[str]) -> Doubt | None:
    cause = "several labels in one cell"
    lists = _parts(labels, r"[|;]") | _parts([label for label in labels if label[0] in "[({"], r"[,|;]")
    if example := _joined(lists, 0):
        # In a hierarchy such as "animal|cat", a word keeps its place.
        places = {(part, at if len(own) > 1 else -1) for own in lists.values() for at, part in enumerate(own)}
        return Doubt(example, cause, len(places) > len({part for part, _ in places}))
    # Many names have a comma or a space, so these count only where the parts are labels too.
    if example := _joined(_parts(labels, ","), 2):
        return Doubt(example, f"fractions or {cause}" if all(map(_NUMBER.fullmatch, labels)) else cause, True)
    if all(re.fullmatch(r"\d+(,? \d+)*", label) for label in labels) and (example := _joined(_parts(labels, " "), 0)):
        return Doubt(example, cause, True)
    words = _parts((label for label in labels if not _NUMBER.fullmatch(label)), r"[\s,+/&]")
    reused = len({part for own in words.values() for part in own}) < len(words)
    return None if (example := _joined(words, 1 if reused else 2)) is None else Doubt(example, cause, False)
