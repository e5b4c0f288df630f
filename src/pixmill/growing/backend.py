"""What the back ends share: the packed layout of a volume, and the way back from it to a mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np

from pixmill.growing.kernels import TILE, Grid, unpack
from pixmill.growing.statistics import Moments
from pixmill.raster import Array
from pixmill.system import cores

T = TypeVar("T")

TILES_FOR_A_THREAD = 1024  # less work than this is done sooner than a thread wakes


def make_grid(depth: int, height: int, width: int) -> Grid:
    slices, rows, y_face, z_face = (4, 4, 0x1111, 0x000F) if depth >= 8 else (1, 16, 0x0001, 0xFFFF)
    layers, lines, bricks = -(-depth // slices), -(-height // rows) + 1, -(-width // 4) + 1
    return Grid(depth, height, width, slices, rows, layers, lines, bricks, -(-bricks // TILE), y_face, z_face)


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
        self.keys = self.values.view(f"i{volume.itemsize}") if self.floats else self.values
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
        self.share(lambda part: unpack(self.grid, region, mask, part), tiles)
        return mask.view(bool).reshape(self.grid[:3])

    def key_bounds(self, low: float, high: float) -> Array:
        """(low, high, flip) as integers. A negative float's bits, XORed with flip, sort as the float does.

        Integer minima vectorise where those of floats do not, and NaN sorts outside any bounds.
        """
        if not self.floats:
            return np.array([low, high, 0], self.keys.dtype)
        flip = np.iinfo(self.keys.dtype).max
        bits = np.array([low or -0.0, high or 0.0], self.values.dtype).view(self.keys.dtype)
        return np.array([*np.where(bits < 0, bits ^ flip, bits), flip], self.keys.dtype)

    def moments(self, sums: Array) -> Moments:
        """Add up partial sums, whose rows are count, total, and the low and high 32 bits of the squares."""
        count, total, low, high = sums.sum(axis=1).tolist()
        return Moments(int(count), total, low + high * 2**32)

    def share(self, work: Callable[[Array], T], tiles: Array) -> list[T]:
        """Divide tiles between this thread and the pool's."""
        if len(tiles) < 2 * TILES_FOR_A_THREAD:
            return [work(tiles)]
        own, *others = np.array_split(tiles, min(self._cores, len(tiles) // TILES_FOR_A_THREAD))
        futures = [self.pool.submit(work, part) for part in others]
        return [work(own), *(future.result() for future in futures)]

    @cached_property
    def _cores(self) -> int:
        return cores()
