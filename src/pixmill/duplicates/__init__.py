"""Finding items that are copies of one picture."""

import hashlib
from collections import defaultdict
from collections.abc import Callable

from pixmill.dataset import Dataset
from pixmill.system import parallel_map


def find(data: Dataset, progress: Callable[[float, float], None] | None = None) -> list[list[int]]:
    """Clusters of item indices that are copies of one picture."""
    clusters = defaultdict(list)
    digests = parallel_map(lambda i: hashlib.sha256(data.raster(i).array.tobytes()).digest(), range(len(data)))
    for index, digest in enumerate(digests):
        clusters[digest].append(index)
        if progress:
            progress(index + 1, len(data))
    return [cluster for cluster in clusters.values() if len(cluster) > 1]
