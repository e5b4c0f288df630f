"""What the back ends share: the packed layout of a volume, and the way back from it to a mask."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from pixmill.growing.grid import make_grid
from pixmill.growing.kernels import unpack
from pixmill.growing.statistics import Moments
from pixmill.raster import Array
from pixmill.system import cores

A = TypeVar("A")
B = TypeVar("B")

TILES_FOR_A_THREAD = 1024  # less work than this is done sooner than a thread wakes
PARTS_FOR_A_THREAD, MOST_THREADS = 4, 16


class Backend(ABC):
    """Floods one C-contiguous (D, H, W) volume from the same seeds, between bounds that change."""

    def __init__(self, volume: Array, seeds: Array, pool: ThreadPoolExecutor) -> None:
        self.grid = g = make_grid(*volume.shape)
        self.pool = pool
        self.bricks = g.layers * g.lines * g.bricks
        self.tiles = g.layers * g.lines * g.tiles
        self.values = volume.reshape(-1)
        self.values.flags.writeable = False  # one compiled kernel then serves read-only volumes too
        self.floats = volume.dtype.kind == "f"
        self.sum_type = np.dtype(np.float64 if self.floats else np.int64)
        z, y, x = seeds.T
        self.seed_bricks = (z // g.slices * g.lines + y // g.rows) * g.bricks + x // 4
        self.seed_bits = np.uint64(1) << (x % 4 * 16 + z % g.slices * g.rows + y % g.rows).astype(np.uint64)

    @abstractmethod
    def flood(self, low: float, high: float) -> Moments:
        """Find the voxels from low to high that are connected to a seed, and add them up."""

    @abstractmethod
    def packed(self) -> tuple[Array, Array]:
        """The last flood's bricks, and the tiles that may hold some of it."""

    def mask(self) -> Array:
        region, tiles = self.packed()
        mask = np.zeros(self.values.size, np.uint8)
        self.run(partial(unpack, self.grid, region, mask), self.divide(tiles))
        return mask.view(bool).reshape(self.grid[:3])

    def moments(self, sums: Array) -> Moments:
        """Add up partial sums, whose rows are count, total, and the low and high 32 bits of the squares."""
        count, total, low, high = sums.sum(axis=1).tolist()
        return Moments(int(count), total, low + high * 2**32)

    def divide(self, tiles: Array, most: int | None = None) -> list[Array]:
        """Tiles in as many parts as there is work for: one for each of up to `most` cores, or else several for each."""
        parts = max(len(tiles) // TILES_FOR_A_THREAD, 1)
        if parts > 1:
            parts = min(parts, min(most, self._cores) if most else PARTS_FOR_A_THREAD * self._cores)
        return [tiles[len(tiles) * i // parts : len(tiles) * (i + 1) // parts] for i in range(parts)]

    def run(self, work: Callable[[A], B], parts: Sequence[A]) -> list[B]:
        """This thread and the pool's each take the next part when free, so that a slow core holds up nobody."""
        results: dict[int, B] = {}
        waiting = deque(enumerate(parts))

        def drain() -> None:
            while True:
                try:
                    index, part = waiting.popleft()
                except IndexError:
                    return
                results[index] = work(part)

        helpers = [self.pool.submit(drain) for _ in parts[1 : self._cores]] if len(parts) > 1 else []
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[index] for index in range(len(parts))]

    @cached_property
    def _cores(self) -> int:
        return min(cores(), MOST_THREADS)
