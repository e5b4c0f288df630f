"""What the ids in masks mean when no layout says: plain ids, black and white, or a cube's labels."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pixmill.labels import listing
from pixmill.legend import VOID, Legend, Rules, stored_id

_SPARSE_ID = 4096


@dataclass(frozen=True)
class Masks:
    """What may be asked of a dataset's masks. Each answer costs reading, so it is asked for only when needed."""

    ids: Callable[[], Iterable[Sequence[int]]]
    """Each mask's ids, one mask at a time."""
    are_of_cubes: Callable[[], bool]
    names: Callable[[], Mapping[int, str]]


def infer(masks: Masks, rules: Rules) -> Legend:
    if rules.colours:
        return Legend({}, colours=True)
    cube = masks.are_of_cubes()
    ignored = {i for i in map(stored_id, rules.ignore or ()) if i is not None}
    if isinstance(rules.classes, Mapping) and None not in (keys := set(map(stored_id, rules.classes))):
        if keys == {0, 1} and VOID not in ignored and _scan(masks, 2) in ({0, VOID}, {VOID}):
            raise rules.error("has masks of only 0 and 255, but classes= names 0 and 1. Name 0 and 255.")
        return Legend({}, frozenset({0, VOID} if cube and rules.ignore != [] else {VOID}))
    count = len(rules.classes) if isinstance(rules.classes, list) else 0
    by_id = count > 0 and not cube and not ignored & set(range(count))
    found = _scan(masks, count if by_id else 0)
    if found is None or (by_id and count not in (len(found - ignored), len(found - ignored - {VOID}))):
        return _numbered(count)
    legend = _from_ids(found, ignored, cube, rules)
    names = masks.names()
    return replace(legend, names={i: names.get(i) or name for i, name in legend.names.items()})


def _numbered(count: int) -> Legend:
    return Legend.numbered(count, [VOID if count <= VOID else -100])


def _scan(masks: Masks, classes: int) -> set[int] | None:
    """All the ids; or None as soon as one shows that the masks count up to `classes`, and so are no grey levels."""
    found: set[int] = set()
    for ids in masks.ids():
        if any(0 < i < min(classes, VOID) for i in ids):
            return None
        found.update(ids)
    return found


def _from_ids(found: set[int], ignored: set[int], cube: bool, rules: Rules) -> Legend:
    kept = sorted(found - ignored)
    if VOID in kept and set(kept) <= {0, VOID} and not any(0 < i < 32 for i in found):
        return Legend({0: "0", VOID: str(VOID)})
    if kept and kept[0] < 0:
        raise rules.error(
            f"has masks that hold the id {kept[0]}, but class ids start at 0. "
            f"If it marks unlabelled pixels, pass ignore=[{kept[0]}]; otherwise name it with classes=.",
            "bad-labels",
        )
    present = sorted(i for i in found if 0 <= i != VOID)
    if cube:
        if len(set(present) - {0}) > 1 and rules.ignore != []:
            return Legend({i: str(i) for i in present}, frozenset({0, VOID}))
        return Legend({i: str(i) for i in sorted({0, *present})}, frozenset({VOID}))
    ids = [i for i in kept if i != VOID]
    if not _look_like_grey_levels(ids, VOID in kept):
        legend = _numbered(max(ids, default=0) + 1)
        return replace(legend, names={**legend.names, **{i: str(i) for i in present}})
    for levels in (kept, ids):
        if isinstance(rules.classes, list) and len(rules.classes) == len(levels):
            return Legend({i: str(i) for i in levels}, frozenset({VOID} - set(levels)))
    example = ", ".join(f"{i}: 'class {n}'" for n, i in enumerate(kept[:3]))
    raise rules.error(
        f"has masks that hold {listing(kept, 12)}, which look like grey levels and not like class ids (0, 1, 2, ...). "
        f"Say what each means with classes={{{example}}}. If the masks were smoothed or saved as JPEG, save them "
        "again as PNG with one value for each class.",
        "grey-levels",
    )


def _look_like_grey_levels(ids: list[int], white: bool) -> bool:
    """Whether ids are spread out to be seen by eye, or blurred between black and white, rather than counted."""
    if not (marks := [i for i in ids if i]):
        return False
    blurred = white and marks[-1] in range(250, VOID)
    sparse = marks[-1] >= 8 * len(marks) and (marks[-1] >= _SPARSE_ID or (marks[0] >= 10 and marks[-1] >= 32))
    return blurred or sparse or (len(marks) > 2 and math.gcd(*marks) >= 10)
