"""Findings about the images: their bands, types, ranges and spacings."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pixmill.catalog import difference
from pixmill.checking.findings import Finding, counted, listed
from pixmill.checking.scan import Scan
from pixmill.raster import Array

_RANGE_RATIO = 10
_SPACING_RATIO = 1.1
_SENTINELS = (-9999, -32768, -32767, -99999)


def findings(scan: Scan) -> Iterator[Finding]:
    if not scan.kinds:
        return
    yield from _flagged(scan)
    yield from _mixed_kinds(scan)
    yield from _mixed_ranges(scan)
    yield from _mixed_spacings(scan)
    low = scan.images["low"]
    if len(items := np.flatnonzero((np.isin(low, _SENTINELS) | (low < -1e30)) & (scan.images["kind"] >= 0))):
        yield _about(
            scan, "undeclared-no-data", items, f"The value {low[items[0]]:g} looks like no-data, but counts as data"
        )


def commonest(scan: Scan) -> int:
    """The kind that most images are of."""
    return int(np.bincount(scan.images["kind"] + 1)[1:].argmax())


def _about(scan: Scan, code: str, items: Array | list[int], problem: str) -> Finding:
    names = [scan.name(index) for index in items]
    return Finding.of(code, f"{problem} in {counted(len(names), 'image')}: {listed(names)}.", names, items)


def _flagged(scan: Scan) -> Iterator[Finding]:
    def bands(code: str) -> str:
        found = sorted(scan.notes.bands.get(code, ()))
        return f"Band {found[0]} has" if len(found) == 1 else f"Bands {listed(found, 8)} have"

    problems = {
        "blank-image": "Every pixel is the same",
        "constant-band": f"{bands('constant-band')} one value everywhere",
        "no-data-band": f"{bands('no-data-band')} only NaN or no-data",
        "missing-values": "Some values are NaN, infinite or no-data",
    }
    for code, problem in problems.items():
        if items := scan.notes.flags.get(code):
            yield _about(scan, code, items, problem)


def _mixed_kinds(scan: Scan) -> Iterator[Finding]:
    """Most images set the rule, so that one odd file does not get the others blamed."""
    kinds, usual = scan.images["kind"], scan.kinds[commonest(scan)].example
    problems: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, kind in enumerate(scan.kinds):
        own_type, usual_type = kind.example.stored.dtype.name, usual.stored.dtype.name
        if apart := difference(kind.example, usual):
            problems["band-mismatch", f"Reading gives {apart[0]}, not {apart[1]} as for most,"].append(number)
        elif own_type != usual_type:
            problems["mixed-types", f"Values are {own_type}, not {usual_type} as for most,"].append(number)
    for (code, problem), numbers in problems.items():
        yield _about(scan, code, np.flatnonzero(np.isin(kinds, numbers)), problem)


def _mixed_ranges(scan: Scan) -> Iterator[Finding]:
    low, high = scan.images["low"], scan.images["high"]
    items = np.flatnonzero(low < high)
    if len(items) < 2:
        return
    reach = np.maximum(np.abs(low[items]), np.abs(high[items])).astype(np.float64)
    middle = np.argsort(reach)[len(reach) // 2]
    ratio, usual = reach / reach[middle], items[middle]
    for odd in (items[ratio > _RANGE_RATIO], items[ratio < 1 / _RANGE_RATIO]):
        if len(odd):
            found, typical = f"{low[odd].min():.6g} to {high[odd].max():.6g}", f"{low[usual]:.6g} to {high[usual]:.6g}"
            yield _about(scan, "mixed-ranges", odd, f"A typical image runs from {typical}, but values run from {found}")


def _mixed_spacings(scan: Scan) -> Iterator[Finding]:
    items = np.flatnonzero(scan.images["mm"][:, 0] > 0)
    if len(items) < 2:
        return
    spacings = scan.images["mm"][items]
    usual = np.quantile(spacings, 0.5, axis=0, method="lower")
    ratios = np.maximum(spacings / usual, usual / spacings).max(axis=1)
    if len(odd := items[ratios > _SPACING_RATIO]):
        typical, furthest = (" x ".join(f"{mm:.3g}" for mm in own) for own in (usual, spacings[ratios.argmax()]))
        yield _about(scan, "mixed-spacings", odd, f"Voxels are typically {typical} mm, but as far off as {furthest} mm")
