"""The CPU back end. It reads only the tiles that the region reaches, and redoes only what new bounds change."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pixmill.growing import kernels
from pixmill.growing.backend import Backend
from pixmill.growing.grid import TILE
from pixmill.growing.statistics import Moments
from pixmill.raster import Array

MAX_SLABS = 4  # a thinner slab seldom holds most of the region in one piece


class Cpu(Backend):
    def __init__(self, volume: Array, seeds: Array, pool: ThreadPoolExecutor) -> None:
        super().__init__(volume, seeds, pool)
        self.layer = self.grid.lines * self.grid.tiles
        walls, region = np.zeros((2, self.bricks), np.uint64)
        self.work = kernels.Flood(
            walls, region, np.zeros(self.tiles, np.uint8), np.zeros(self.bricks, np.uint8), _ring(self.bricks)
        )
        keys = f"i{volume.itemsize}" if self.floats else volume.dtype
        self.extremes = np.zeros((self.tiles, 3), keys)  # a tile's lowest and highest key, and whether they are known
        self.counted = np.zeros(self.bricks, np.uint64)  # the region when the sums were last taken
        self.sums = np.zeros((4, self.tiles), self.sum_type)
        self.reached: Array = np.empty(0, np.intp)
        self.step = 1
        self.bounds: tuple[Any, Any] = (0, 0)

    def flood(self, low: float, high: float) -> Moments:
        g, work, stored, old = self.grid, self.work, self.values.dtype.type, self.bounds
        self.bounds = stored(low or -0.0), stored(high or 0.0)  # keys tell the two zeros apart
        waiting = self._move(old) if len(self.reached) else _plant(work, self.seed_bricks, self.seed_bits)
        kernels.flood(g, work, self.values, self.bounds, waiting)
        self.reached = np.flatnonzero(work.seen != 0)
        self.run(
            partial(kernels.add_up, g, work.region, self.counted, self.values, self.sums), self.divide(self.reached)
        )
        return self.moments(self.sums[:, self.reached[0] : self.reached[-1] + 1])

    def packed(self) -> tuple[Array, Array]:
        del self.work  # so that it is not held at the same time as the mask
        return self.counted, self.reached[self.sums[0, self.reached] > 0]

    def _move(self, old: tuple[Any, Any]) -> int:
        """Apply new bounds, and give the length of the queue. A region that has lost nothing grows from its edge."""
        kept = self.counted, self.sums, self.extremes
        repack = partial(kernels.repack, self.grid, self.work, kept, self.values, old, self.bounds)
        self.step = -self.step  # the tiles that were read last are the ones still in the cache
        cut, lost = zip(*self.run(repack, self.divide(self.reached[:: self.step].copy())), strict=True)
        return int(kernels.reopen(self.grid, self.work, self._start_again() if any(lost) else np.concatenate(cut)))

    def _start_again(self) -> Array:
        """Flood slabs of layers at the same time, and give the tiles where the region may go on between them."""
        parts = self.divide(self.reached, MAX_SLABS)
        cuts = sorted({int(part[0]) // self.layer for part in parts} | {int(self.reached[-1]) // self.layer + 1})
        slabs = list(pairwise(cuts))
        joined = self.run(self._flood_slab, slabs)
        layers = self.work.region.reshape(self.grid.layers, -1)
        for i in [*range(1, len(slabs)), *range(len(slabs) - 1, 0, -1)]:
            if joined[i - 1] != joined[i] and kernels.meet(self.grid, layers[cuts[i] - 1], layers[cuts[i]]):
                joined[i - 1] = joined[i] = True
        for (first, stop), keep in zip(slabs, joined, strict=True):
            if not keep:
                layers[first:stop] = 0
        seen, edges = self.work.seen.reshape(self.grid.layers, -1), [np.empty(0, np.intp)]
        for cut in cuts:
            sides = range(max(cut - 1, 0), min(cut + 1, self.grid.layers))
            near = np.flatnonzero(seen[sides].any(axis=0))
            edges += [near + layer * self.layer for layer in sides]
        return np.concatenate(edges)

    def _flood_slab(self, slab: tuple[int, int]) -> bool:
        """Flood some layers alone, and tell whether they hold a seed.

        With no seed, start from a guess: a voxel in the thick of the last region. That piece is kept only if it
        turns out to touch one that is joined to a seed.
        """
        g, (first, stop), whole = self.grid, slab, self.work
        tiles = slice(first * self.layer, stop * self.layer)
        bricks = slice(TILE * tiles.start, TILE * tiles.stop)
        ring = _ring(bricks.stop - bricks.start)
        work = kernels.Flood(whole.walls[bricks], whole.region[bricks], whole.seen[tiles], whole.queued[bricks], ring)
        kernels.clear(work)
        own = (self.seed_bricks >= bricks.start) & (self.seed_bricks < bricks.stop)
        starts, bits = self.seed_bricks[own] - bricks.start, self.seed_bits[own]
        if not len(starts):
            fullest = TILE * self.sums[0, tiles].argmax()
            words = self.counted[bricks][fullest : fullest + TILE]
            along = np.bitwise_count(words).argmax(axis=0, keepdims=True)
            starts, bits = fullest + along, words[along] & -words[along]
        grid = g._replace(depth=g.depth - first * g.slices, layers=stop - first)
        values = self.values[first * g.slices * g.height * g.width :]
        kernels.flood(grid, work, values, self.bounds, _plant(work, starts, bits))
        return bool(own.any())


def _ring(bricks: int) -> Array:
    return np.empty(1 << (bricks + kernels.BATCH).bit_length(), np.uint32)


def _plant(work: kernels.Flood, bricks: Array, bits: Array) -> int:
    """Queue some voxels, and give the length of the queue."""
    np.bitwise_or.at(work.region, bricks, bits)
    starts = np.unique(bricks)
    work.queue[: len(starts)], work.queued[starts] = starts, 1
    return len(starts)
