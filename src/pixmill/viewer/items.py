"""The dataset view: pages of items, their pictures, and the filters."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from pixmill import pictures
from pixmill.errors import DataError
from pixmill.raster import Array
from pixmill.system import parallel_map
from pixmill.viewer import drawing
from pixmill.viewer.jobs import Job, Progress
from pixmill.viewer.opened import Opened
from pixmill.viewer.query import Endpoint, Json, Query, page_of

if TYPE_CHECKING:
    from pixmill.checking import Finding

_SIDES = {"small": 320, "large": 2048}


class Items:
    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self._data = opened.data
        self._findings = Job("Checking every file", self._check)
        self._holders = Job("Finding the classes in each mask", self._find_holders)

    def endpoints(self) -> dict[str, Endpoint]:
        return {
            "classes": self.classes,
            "findings": self.findings,
            "items": self.items,
            "picture": self.picture,
            "mask": self.mask,
        }

    def classes(self, _: Query) -> Json:
        return {"classes": drawing.legend(self._opened.classes.result())}

    def findings(self, _: Query) -> Json:
        by_code = self._findings.result()
        severities = [finding.severity for findings in by_code.values() for finding in findings]
        errors = severities.count("error")
        return {
            "summary": f"Checked. Errors: {errors:,}. Warnings: {len(severities) - errors:,}.",
            "codes": [
                {"code": c, "severity": found[0].severity, "findings": len(found)} for c, found in by_code.items()
            ],
        }

    def items(self, query: Query) -> Json:
        findings = query.choice("finding", self._findings.result()) if query.has("finding") else None
        chosen = np.arange(len(self._data)) if findings is None else _named_by(findings)
        if query.has("split"):
            chosen = chosen[np.isin(self._data.rows[chosen], self._opened.part(query).rows)]
        if query.has("class"):
            wanted = query.index("class", len(self._opened.classes.result()))
            holders = (
                self._holders.result()[wanted] if self._data.has_masks else np.flatnonzero(self._data.ids == wanted)
            )
            chosen = chosen[np.isin(chosen, holders)]
        shown, paging = page_of(chosen, query)
        # A finding may name no item at all, so the messages are listed apart from the grid.
        messages = [
            {"severity": f.severity, "text": f"{f.message.removesuffix(f.fix)} {f.fix}"} for f in (findings or [])[:200]
        ]
        return {**paging, "items": self._describe(shown), "findings": messages}

    def picture(self, query: Query) -> bytes:
        raster = self._data.raster(self._opened.item(query))
        return pictures.png(drawing.picture(raster, query.choice("size", _SIDES)))

    def mask(self, query: Query) -> bytes:
        index, side = self._opened.item(query), query.choice("size", _SIDES)
        if not self._data.has_masks:
            raise ValueError("This data has no masks.")
        raster = self._data.raster(index)
        if self._opened.classes.ready():
            return pictures.png(self._opened.tint(self._data.mask(index, raster), side))
        # The classes come from a scan of every mask, which can be long or can fail: until then, show the stored ids.
        stored = self._data.catalog.stored_mask(int(self._data.rows[index]), raster)
        return pictures.png(drawing.tint(stored.astype(np.uint8), 255, side))

    def _describe(self, indices: Array) -> list[Json]:
        rows = self._data.rows[indices]
        member = {name: np.isin(rows, part.rows) for name, part in self._data.splits.items()}
        return [
            {
                "index": int(index),
                "name": self._opened.title(int(row)),
                "note": ", ".join(name for name in member if member[name][at]),
                **({} if self._data.has_masks else drawing.label(int(self._data.ids[index]), self._data.labels)),
            }
            for at, (index, row) in enumerate(zip(indices, rows, strict=True))
        ]

    def _check(self, progress: Progress) -> dict[str, list["Finding"]]:
        from pixmill.checking import check

        by_code = defaultdict(list)
        for finding in check(self._data, progress=progress).findings:
            by_code[finding.code].append(finding)
        return dict(by_code)

    def _find_holders(self, progress: Progress) -> list[list[int]]:
        """For each class, the items whose masks hold it. A bad mask holds none, and shows its error in the grid."""

        def present(index: int) -> list[int]:
            try:
                stored = self._data.catalog.scan(int(self._data.rows[index])).ids
                return list({*self._data.labels.encode(stored, "").tolist()} - {self._data.ignore_index})
            except (DataError, OSError):
                return []

        holders: list[list[int]] = [[] for _ in self._data.classes]
        for index, classes in enumerate(parallel_map(present, range(len(self._data)))):
            for train_id in classes:
                holders[train_id].append(index)
            progress(index + 1, len(self._data))
        return holders


def _named_by(findings: list["Finding"]) -> Array:
    """The findings' items in the order they are named, so that copies of a picture lie side by side."""
    return np.array(list(dict.fromkeys(index for finding in findings for index in finding.items)), np.int64)
