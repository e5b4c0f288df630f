"""Finding items that are copies of one picture: exact, re-encoded, resized, flipped or turned."""

from collections.abc import Callable

import numpy as np

from pixmill.dataset import Dataset
from pixmill.duplicates.fingerprints import FINGERPRINT, blocks, record
from pixmill.duplicates.search import clusters
from pixmill.system import cores, parallel_map

__all__ = ["FINGERPRINT", "Progress", "blocks", "clusters", "find", "record", "runs"]

Progress = Callable[[float, float], None] | None


def find(data: Dataset, progress: Progress = None) -> list[list[int]]:
    """Clusters of item indices that are copies of one picture. Cubes and volumes count only where values are equal."""
    if len(data) < 2:
        return []
    prints = np.zeros(len(data), FINGERPRINT)

    def read(run: range) -> int:
        for index in run:
            raster = data.raster(index)
            record(prints, index, raster, blocks(raster))
        return run.stop

    for done in parallel_map(read, runs(len(data))):
        if progress:
            progress(done, len(data))
    return clusters(prints)


def runs(count: int) -> list[range]:
    """Indices in runs long enough that handing one to a thread costs little, and short enough to keep all busy."""
    length = min(max(count // (16 * cores()), 1), 256)
    return [range(start, min(start + length, count)) for start in range(0, count, length)]
