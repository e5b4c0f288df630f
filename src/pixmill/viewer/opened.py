"""The opened data, as every view sees it."""

import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.labels import Labels
from pixmill.raster import Array
from pixmill.viewer import drawing
from pixmill.viewer.jobs import Job
from pixmill.viewer.query import Query

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_TRIES = 100  # items read in search of a sound one


class Recent(Generic[K, T]):
    """A function's last few results. Requests that arrive together wait for one computation, unlike with lru_cache."""

    def __init__(self, compute: Callable[[K], T], size: int) -> None:
        self._compute = lru_cache(size)(compute)
        self._lock = threading.Lock()

    def __call__(self, key: K) -> T:
        with self._lock:
            return self._compute(key)


class First(NamedTuple):
    """The first item that can be read."""

    item: int
    kind: str
    """photo, cube or volume."""
    aspect: float


class Opened:
    def __init__(self, data: Dataset, name: str) -> None:
        self.data = data
        self.name = name
        self.classes = Job("Reading the masks' classes", lambda _: data.classes)
        # The cube and volume views come back to one large item again and again.
        self.raster = Recent(data.raster, 1)
        self.mask: Recent[int, Array] = Recent(lambda index: data.mask(index, self.raster(index)), 1)

    @cached_property
    def first(self) -> First:
        for index in range(min(len(self.data), _TRIES)):
            with suppress(DataError, OSError):
                raster = self.raster(index)
                kind = "volume" if len(raster.size) == 3 else "cube" if raster.is_cube else "photo"
                return First(index, kind, raster.size[-1] / raster.size[-2])
        return First(0, "photo", 1)

    @property
    def splits(self) -> list[str]:
        """The names of the splits that hold items, training first."""
        return sorted((name for name, part in self.data.splits.items() if len(part)), key=lambda name: name != "train")

    def item(self, query: Query) -> int:
        return query.index("item", len(self.data))

    def part(self, query: Query) -> Dataset:
        """The split that the query names, or all the data."""
        return query.choice("split", {"": self.data, **self.data.splits})

    def tint(self, mask: Array, side: int, labels: Labels | None = None) -> Array:
        """A mask in this data's ids, or a model's, as an overlay. Tinting the background would only hide things."""
        labels = labels or self.data.labels
        zero = "".join(labels.names[:1]).lower()
        return drawing.tint(
            mask, labels.ignore_index, side, zero == "background" or (zero, self.first.kind) == ("0", "volume")
        )

    def index_of(self, row: int) -> int:
        """The item that a catalog row is."""
        return int(self._indices[row])

    @cached_property
    def _indices(self) -> Array:
        indices = np.full(len(self.data.catalog), -1)
        indices[self.data.rows] = np.arange(len(self.data))
        return indices

    def title(self, row: int) -> str:
        """A catalog row's file, without the folders that lead to the data."""
        path = self.data.catalog.path(row)
        if path is None or (len(self.data.catalog) > 1 and path == self.data.catalog.source):
            return f"item {row}"
        file = Path(os.path.abspath(path))
        return file.relative_to(self._root).as_posix() if self._root in file.parents else file.name

    @cached_property
    def _root(self) -> Path:
        source = Path(os.path.abspath(self.data.catalog.source or ""))
        return source if source.is_dir() else source.parent
