"""The report as one page, whose size does not depend on how much data or how many findings there are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pixmill import pictures
from pixmill.checking.findings import Finding
from pixmill.checking.overview import Band
from pixmill.checking.tiles import Tiles
from pixmill.errors import size_text
from pixmill.pages import render_page
from pixmill.raster import Array

if TYPE_CHECKING:
    from pixmill.checking.report import Report

_FINDINGS_PER_CODE = 12
_PICTURES_PER_CODE = 24
_FILES_PER_FINDING = 50
_TABLE_ROWS = 1000


def render(report: "Report") -> str:
    classes, tiles = report.overview.classes, Tiles(report.data, report.labels)
    shown = sorted(sorted(range(len(classes)), key=lambda i: -classes[i].total)[:_TABLE_ROWS])
    colours = pictures.palette(max(shown, default=0) + 1)
    return render_page(
        "check.html",
        report=report,
        overview=report.overview,
        sections=[_section(tiles, findings) for findings in report.sections()],
        classes=[(classes[i], f"#{colours[i].tobytes().hex()}") for i in shown],
        samples=tiles.samples(),
        chart=_chart(report.overview.bands),
        most_files=_FILES_PER_FINDING,
        most_rows=_TABLE_ROWS,
        size_text=size_text,
    )


def _section(tiles: Tiles, findings: list[Finding]) -> dict[str, Any]:
    entries, left = [], _PICTURES_PER_CODE
    for finding in findings[:_FINDINGS_PER_CODE]:
        shown = tiles.of(finding) if left > 0 else []
        entries.append((finding, shown))
        left -= len(shown)
    wide = len(entries) > 1 or len(entries[0][1]) > 3
    return {"first": findings[0], "count": len(findings), "entries": entries, "wide": wide}


def _chart(bands: Sequence[Band]) -> dict[str, Any] | None:
    """The mean spectrum and one deviation around it, in a 1000 x 100 box, broken where bands are not used."""
    bands = bands[:: 1 + len(bands) // _TABLE_ROWS]
    table = np.array([(b.wavelength or b.index, b.mean, b.std) if b.used else (None,) * 3 for b in bands], float)
    good = ~np.isnan(table).any(axis=-1)
    if len(bands) <= 4 or good.sum() < 2:
        return None
    x, mean, deviation = table.T
    left, right = x[good].min(), x[good].max()
    low, high = (mean - deviation)[good].min(), (mean + deviation)[good].max()

    def points(run: Array, y: Array) -> str:
        across, down = (x[run] - left) / (right - left or 1), (high - y[run]) / (high - low or 1)
        return " ".join(f"{1000 * a:.1f},{100 * d:.1f}" for a, d in zip(across, down, strict=True))

    kept = np.flatnonzero(good)
    runs = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    shapes = [(points(r, mean), f"{points(r, mean + deviation)} {points(r[::-1], mean - deviation)}") for r in runs]
    return {"shapes": shapes, "x": np.linspace(left, right, 5), "y": np.linspace(high, low, 3)}
