"""Findings about what items and splits have in common: copies, groups and patches."""

from collections.abc import Iterator, Sequence

import numpy as np

from pixmill.checking.findings import Finding, counted, listed
from pixmill.checking.scan import Scan
from pixmill.checking.sides import Sides
from pixmill.checking.targets import Targets
from pixmill.duplicates import clusters
from pixmill.errors import DataError


def findings(scan: Scan, sides: Sides, targets: Targets) -> Iterator[Finding]:
    for items in clusters(scan.prints):
        yield _copies(scan, sides, items)
        yield from _conflicts(scan, targets, items)
    yield from _groups(scan, sides)
    yield from _overlaps(scan, sides)


def _overlaps(scan: Scan, sides: Sides) -> Iterator[Finding]:
    """Items that are in two splits. For a scene that is by design, so long as the splits' patches stay apart."""
    reported = {name for error in scan.catalog.problems if error.code == "split-overlap" for name in error.files}
    for a, b in sides.apart:
        shared = np.flatnonzero(sides.members[a] & sides.members[b]).tolist()
        if scan.data.splits[a].regions is not None or scan.data.splits[b].regions is not None:
            yield from _patches(scan, a, b, shared)
        elif items := [index for index in shared if scan.name(index) not in reported]:
            names = [scan.name(index) for index in items]
            reported.update(names)
            message = f"The {a} and {b} splits share {counted(len(names), 'item')}: {listed(names)}."
            yield Finding.of("split-overlap", message, names, items)


def _placed(scan: Scan, sides: Sides, items: Sequence[int]) -> str:
    """Items with their splits, for a message."""
    return listed([scan.name(i) + "".join(f" ({name})" for name in sides.of(i)[:1]) for i in items])


def _copies(scan: Scan, sides: Sides, items: list[int]) -> Finding:
    exact = len(set(scan.prints["digest"][items].tolist())) == 1
    how = "have the same pixels" if exact else "are one picture, saved again, resized or flipped"
    code = "duplicate-across-splits" if sides.crossed(items) else "duplicate"
    items = sides.interleaved(items)
    return Finding.of(code, f"{_placed(scan, sides, items)} {how}.", map(scan.name, items), items)


def _conflicts(scan: Scan, targets: Targets, items: list[int]) -> Iterator[Finding]:
    names = [scan.name(index) for index in items]
    if len(classes := sorted(set(targets.ids[items].tolist()) - {-1})) > 1:
        message = f"{listed(names)} are one picture, labelled {listed([repr(targets.names[i]) for i in classes])}."
        yield Finding.of("conflicting-labels", message, names, items)
    # A flipped or resized copy rightly has another mask, so only exact copies can be compared.
    pairs = {(int(scan.prints["digest"][i]), facts.digest) for i in items if (facts := scan.masks[i])}
    if len(pairs) > len({image for image, _ in pairs}):
        message = f"{listed(names)} are one picture with different masks."
        yield Finding.of("conflicting-labels", message, [*names, *map(scan.mask_name, items)], items)


def _groups(scan: Scan, sides: Sides) -> Iterator[Finding]:
    if (groups := scan.data.groups) is None or not sides.apart:
        return
    from pixmill.splitting.ties import group_ids

    ids = group_ids(groups)
    shared = [np.intersect1d(ids[sides.members[a]], ids[sides.members[b]]) for a, b in sides.apart]
    members: dict[int, list[int]] = {}
    for index in np.flatnonzero(np.isin(ids, np.concatenate(shared))).tolist():
        members.setdefault(int(ids[index]), []).append(index)
    for items in members.values():
        if sides.crossed(items):
            items = sides.interleaved(items)
            message = f"{_placed(scan, sides, items)} all belong to the group {str(groups[items[0]])!r}."
            yield Finding.of("group-across-splits", message, map(scan.name, items), items)


def _patches(scan: Scan, a: str, b: str, scenes: list[int]) -> Iterator[Finding]:
    from pixmill.splitting import ground, leakage

    parts = scan.data.splits[a], scan.data.splits[b]
    patch = parts[1].patch or ground.PATCH
    for index in scenes:
        first, second = (part.subset(np.flatnonzero(part.rows == scan.data.rows[index])) for part in parts)
        try:
            share = leakage(first, second, patch).pixels
        except DataError:  # the scene or its labels have a finding already
            continue
        if share:
            message = f"In {scan.name(index)}, {share:.1%} of the {patch} x {patch} patches of {b} overlap one of {a}."
            yield Finding.of("patch-overlap", message, [scan.name(index)], [index])
