"""The CPU back end. It reads only the tiles that the region reaches, and redoes only what new bounds change."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pixmill.growing import kernels
from pixmill.growing.backend import Backend
from pixmill.growing.statistics import Moments
from pixmill.raster import Array


class Cpu(Backend):
    def __init__(self, volume: Array, seeds: Array, pool: ThreadPoolExecutor) -> None:
        super().__init__(volume, seeds, pool)
        self.work = kernels.Flood(
            walls=np.zeros(self.bricks, np.uint64),
            region=np.zeros(self.bricks, np.uint64),
            state=np.zeros(self.bricks, np.uint8),
            queue=np.empty(self.bricks + 1, np.uint32),
            seen=np.zeros(self.tiles, bool),
            extremes=np.empty((self.tiles, 2), self.keys.dtype),
        )
        self.sums = np.zeros((4, self.tiles), self.sum_type)
        self.bounds: Array | None = None
        self.reached: Array = np.empty(0, np.intp)

    def flood(self, low: float, high: float) -> Moments:
        bounds = self.key_bounds(low, high)
        starts = self._plant() if self.bounds is None else self._move(self.bounds, bounds)
        self.bounds = bounds
        self.work.queue[: len(starts)] = starts
        self.work.state[starts] |= kernels.QUEUED
        kernels.flood(self.grid, self.work, self.keys, bounds, len(starts))
        self.reached = np.flatnonzero(self.work.seen)
        self.share(lambda part: kernels.add_up(self.grid, self.work.region, self.values, self.sums, part), self.reached)
        return self.moments(self.sums[:, self.reached[0] : self.reached[-1] + 1])

    def packed(self) -> tuple[Array, Array]:
        return self.work.region, self.reached

    def _plant(self) -> Array:
        np.bitwise_or.at(self.work.region, self.seed_bricks, self.seed_bits)
        return np.unique(self.seed_bricks)

    def _move(self, old: Array, bounds: Array) -> Array:
        """The bricks to flood from: the region's edge if it has lost no voxel, or else the seeds."""
        g = self.grid
        parts = self.share(lambda part: kernels.move_bounds(g, self.work, self.keys, old, bounds, part), self.reached)
        if not any(lost for _, lost in parts):
            return np.concatenate([starts for starts, _ in parts])
        first, last = self.reached[[0, -1]]
        self.work.region[first // g.tiles * g.bricks : (last // g.tiles + 1) * g.bricks] = 0
        # Now an equal count no longer means the same voxels, unless the tile is full or empty.
        counts = self.sums[0, first : last + 1]
        counts[(counts > 0) & (counts < kernels.FULL)] = -1
        return self._plant()
