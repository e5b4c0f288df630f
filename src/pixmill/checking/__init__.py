"""Finding what is wrong with a dataset before training on it."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixmill import layouts
from pixmill.checking import images, leaks
from pixmill.checking.findings import Finding
from pixmill.checking.overview import Overview
from pixmill.checking.report import Report
from pixmill.checking.scan import Scan, damaged_strays
from pixmill.checking.sides import Sides
from pixmill.checking.targets import Targets
from pixmill.dataset import Dataset
from pixmill.duplicates import Progress
from pixmill.errors import DataError

__all__ = ["Finding", "Report", "check"]


def check(
    data: Dataset | Mapping[str, Dataset] | str | os.PathLike[str], progress: Progress = None, **options: Any
) -> Report:
    """Read every file as training would, and report all problems. Bad data gives findings, never an exception.

    `data` is a dataset, the parts from `pm.split`, or a path. A path is opened with the `options` of `pm.open`,
    even where `pm.open` itself would refuse it.
    """
    if isinstance(data, Mapping):
        data = _whole(data)
    if isinstance(data, Dataset):
        if options:
            raise TypeError(f"{', '.join(options)} can go only with a path. Give them to pm.open.")
        source = data.catalog.source
    else:
        source = os.fspath(data)
        try:
            data = layouts.survey(source, **options)
        except DataError as error:
            return Report([Finding.from_error(error)], source)
    scan, sides = Scan(data, progress), Sides(data)
    targets = Targets(scan, sides)
    findings = [
        *map(Finding.from_error, data.catalog.problems),
        *damaged_strays(data.catalog),
        *scan.notes.findings,
        *targets.findings,
        *leaks.findings(scan, sides, targets),
        *images.findings(scan),
    ]
    # One file can fail twice in the same words: when it is read, and when the label table is made.
    unique = {(finding.code, finding.message, finding.files): finding for finding in findings}.values()
    ordered = sorted(unique, key=lambda finding: (finding.severity != "error", finding.code))
    return Report(ordered, source, Overview.of(scan, targets), data, targets.labels)


def _whole(parts: Mapping[str, Dataset]) -> Dataset:
    catalogs = {part.catalog for part in parts.values()}
    if len(catalogs) != 1:
        raise ValueError("Give the parts of one dataset. To compare data that was opened apart, use pm.leakage.")
    rows = np.unique(np.concatenate([part.rows for part in parts.values()]))
    return Dataset(catalogs.pop(), rows).with_splits(parts)
