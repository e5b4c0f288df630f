"""The CPU kernels, which work on one bit for each voxel.

Sixteen rows of voxels (4 slices of 4 rows, or 16 rows of a flat image) are packed side by side, so each x has a
16-bit *column*. Four columns read as one 64-bit word are a *brick* of 4 x 4 x 4 voxels, with bit 16 x + 4 z + y.
Packing is thus a plain vector loop along x, and the flood moves several voxels a step in any direction.
Sixteen bricks along x are a *tile*, the unit in which voxels are read. Set bits in `walls` are out of bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as u64

from pixmill.jit import inline, kernel
from pixmill.raster import Array

TILE = 16
FULL = 64 * TILE
SEEN, QUEUED = 1, 2


class Grid(NamedTuple):
    """A volume's bricks. A spare brick ends each line and a spare line each layer, to wall the flood in."""

    depth: int
    height: int
    width: int
    slices: int
    """A brick's extent in z: 4 or 1."""
    rows: int
    """A brick's extent in y: 4 or 16."""
    layers: int
    lines: int
    bricks: int
    """Bricks in a line."""
    tiles: int
    """Tiles in a line."""
    y_face: int
    """The bits of a column that have y = 0."""
    z_face: int
    """The bits of a column that have z = 0."""


class Flood(NamedTuple):
    """What is kept between floods. All of it starts as zeros, so memory that the region never nears is not touched."""

    walls: Array
    region: Array
    state: Array
    """SEEN and QUEUED, for each brick."""
    queue: Array
    seen: Array
    """Whether each tile has been read."""
    extremes: Array
    """Each tile's lowest and highest key."""


@inline
def _bricks(g: Grid, tile: int) -> tuple[int, int]:
    line, along = divmod(tile, g.tiles)
    return line * g.bricks + along * TILE, line * g.bricks + min(along * TILE + TILE, g.bricks)


@inline
def _extent(g: Grid, tile: int) -> tuple[int, int, int, int]:
    """A tile's first voxel, and how many of its slices, rows and columns lie in the volume."""
    line, along = divmod(tile, g.tiles)
    z, y, x = line // g.lines * g.slices, line % g.lines * g.rows, along * 4 * TILE
    width = min(4 * TILE, g.width - x) if y < g.height else 0
    return (z * g.height + y) * g.width + x, min(g.slices, g.depth - z), min(g.rows, g.height - y), width


@inline
def _row(g: Grid, bit: int, slices: int, rows: int) -> int:
    """How far a column's bit is from its first voxel. Bits past the volume's edge repeat the edge."""
    z, y = (bit >> 2, bit & 3) if g.rows == 4 else (0, bit)
    return (min(z, slices - 1) * g.height + min(y, rows - 1)) * g.width


@kernel
def _threshold(g: Grid, f: Flood, keys: Array, columns: Array, bounds: Array, tile: int) -> None:
    """Pack one tile's walls. `bounds` is (low, high, flip); flip makes the bits of floats sort as integers."""
    key = keys.dtype.type
    low, high, flip = bounds[0], bounds[1], bounds[2]
    first, stop = _bricks(g, tile)
    origin, slices, rows, width = _extent(g, tile)
    inside = 0
    for z in range(slices):
        inside |= ((1 << rows) - 1) << (z * g.rows)
    for brick in range(first, stop):
        f.walls[brick] = ~u64(0)
    least = most = key(0)
    if width:
        least = most = key(keys[origin] ^ flip) if keys[origin] < 0 else keys[origin]
    for x in range(width):
        column = np.uint16(~inside)
        for bit in range(16):
            value = keys[u64(origin + _row(g, bit, slices, rows) + x)]
            value = key(value ^ flip) if value < 0 else value
            least, most = min(least, value), max(most, value)
            column = np.uint16(column | (((value < low) | (value > high)) << bit))
        columns[u64(4 * first + x)] = column
    f.extremes[tile, 0], f.extremes[tile, 1] = least, most


@inline
def _faces(g: Grid) -> tuple[Any, Any]:
    return u64(g.y_face) * u64(0x0001000100010001), u64(g.z_face) * u64(0x0001000100010001)


@inline
def _neighbours(g: Grid, brick: Any) -> tuple[Any, ...]:
    """The six bricks beside one. Past either end of the volume stands the last brick, which is all wall."""
    line, layer = u64(g.bricks), u64(g.lines * g.bricks)
    last = u64(g.layers) * layer - u64(1)
    return (
        min(brick - u64(1), last),
        min(brick + u64(1), last),
        min(brick - line, last),
        min(brick + line, last),
        min(brick - layer, last),
        min(brick + layer, last),
    )


@inline
def _across(g: Grid, bits: Any, side: int) -> Any:
    """The voxels of the neighbour on one side that touch `bits`."""
    y_face, z_face = _faces(g)
    y_span, z_span = u64(g.rows - 1), u64(16 - g.rows)
    return (
        bits << u64(48),
        bits >> u64(48),
        (bits & y_face) << y_span,
        (bits >> y_span) & y_face,
        (bits & z_face) << z_span,
        (bits >> z_span) & z_face,
    )[side]


@inline
def _touched(g: Grid, region: Array, near: tuple[Any, ...]) -> Any:
    """The voxels of a brick that touch the region in the bricks beside it."""
    bits = u64(0)
    for side in range(6):
        bits |= _across(g, region[near[side]], side ^ 1)
    return bits


@inline
def _spread(g: Grid, bits: Any, free: Any) -> Any:
    """Flood within one brick."""
    y_face, z_face = _faces(g)
    one, row = u64(1), u64(g.rows)
    up_y, down_y = free & ~y_face, free & ~(y_face << (row - one))
    up_z, down_z = free & ~z_face, free & ~(z_face << (u64(16) - row))
    while True:
        grown = bits | (((bits << u64(16)) | (bits >> u64(16))) & free)
        grown |= ((bits << one) & up_y) | ((bits >> one) & down_y)
        grown |= ((bits << row) & up_z) | ((bits >> row) & down_z)
        if (grown == bits) | (grown == free):
            return grown
        bits = grown


@kernel
def flood(g: Grid, f: Flood, keys: Array, bounds: Array, waiting: int) -> None:
    """Grow the region from the first `waiting` bricks of the queue, reading each tile when it is first reached."""
    walls, region, state, queue = f.walls, f.region, f.state, f.queue
    columns = walls.view(np.uint16)
    head, tail, size = u64(0), u64(waiting), u64(len(queue))
    while head != tail:
        brick = u64(queue[head])
        head = head + u64(1) if head + u64(1) < size else u64(0)
        if not state[brick] & SEEN:
            line, along = divmod(np.int64(brick), g.bricks)
            tile = line * g.tiles + along // TILE
            _threshold(g, f, keys, columns, bounds, tile)
            f.seen[tile] = True
            first, stop = _bricks(g, tile)
            for other in range(first, stop):
                state[other] |= SEEN
        state[brick] = SEEN
        near, free = _neighbours(g, brick), ~walls[brick]
        bits = _spread(g, (region[brick] | _touched(g, region, near)) & free, free)
        region[brick] = bits
        for side in range(6):  # without branches, which a maze would make unpredictable
            other = near[side]
            gains = (_across(g, bits, side) & ~(walls[other] | region[other]) != 0) & (state[other] < QUEUED)
            state[other] |= gains * QUEUED
            queue[tail] = other
            tail += u64(gains)
            tail = tail if tail < size else u64(0)


@kernel
def move_bounds(g: Grid, f: Flood, keys: Array, old: Array, bounds: Array, tiles: Array) -> tuple[Array, bool]:
    """Repack the tiles that hold a value between an old bound and the new one.

    Gives the bricks where the region can now grow, and whether it has lost a voxel.
    """
    walls, region, columns = f.walls, f.region, f.walls.view(np.uint16)
    found = f.queue[_bricks(g, tiles[0])[0] :]  # each thread has its own stretch of the queue
    count, lost = 0, u64(0)
    for tile in tiles:
        least, most = f.extremes[tile, 0], f.extremes[tile, 1]
        low_cuts = old[0] != bounds[0] and most >= min(old[0], bounds[0]) and least < max(old[0], bounds[0])
        high_cuts = old[1] != bounds[1] and most > min(old[1], bounds[1]) and least <= max(old[1], bounds[1])
        if not (low_cuts or high_cuts):
            continue
        _threshold(g, f, keys, columns, bounds, tile)
        first, stop = _bricks(g, tile)
        for brick in range(u64(first), u64(stop)):
            lost |= walls[brick] & region[brick]
            gains = _touched(g, region, _neighbours(g, brick)) & ~(walls[brick] | region[brick]) != 0
            found[count] = brick
            count += gains
    return found[:count], bool(lost)


@inline
def _count(bits: Any) -> int:
    """The set bits of a word. The compiler knows this idiom, and emits one instruction."""
    bits -= (bits >> u64(1)) & u64(0x5555555555555555)
    bits = (bits & u64(0x3333333333333333)) + ((bits >> u64(2)) & u64(0x3333333333333333))
    return int(np.int64((((bits + (bits >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101)) >> u64(56)))


@inline
def _population(g: Grid, region: Array, tile: int) -> int:
    first, stop = _bricks(g, tile)
    count = 0
    for brick in range(u64(first), u64(stop)):
        count += _count(region[brick])
    return count


@inline
def _terms(value: Any) -> tuple[Any, Any, Any]:
    """A value, and its square in two halves, so that sums of 32-bit integers cannot overflow."""
    if isinstance(value, float):
        return value, value * value, 0.0
    else:  # noqa: RET505 (numba compiles only the branch that fits the type)
        square = value * value
        return value, square & 0xFFFFFFFF, (square >> 32) & 0xFFFFFFFF


@kernel
def add_up(g: Grid, region: Array, values: Array, sums: Array, tiles: Array) -> None:
    """Refresh `sums` (count, total, and the squares' two halves, by tile) wherever a tile's count has changed."""
    wide, columns = sums.dtype.type, region.view(np.uint16)
    lanes = np.empty((3, 4 * TILE), sums.dtype)  # floats add up in vectors only if each x has its own sum
    for tile in tiles:
        count = _population(g, region, tile)
        if count == sums[0, tile]:
            continue
        first = _bricks(g, tile)[0]
        origin, slices, rows, width = _extent(g, tile)
        for x in range(width):
            column = columns[u64(4 * first + x)]
            total = low = high = wide(0)
            for bit in range(16):
                value = values[u64(origin + _row(g, bit, slices, rows) + x)]
                a, b, c = _terms(wide(value if column & (1 << bit) else values.dtype.type(0)))
                total, low, high = total + a, low + b, high + c
            lanes[0, x], lanes[1, x], lanes[2, x] = total, low, high
        total = low = high = wide(0)
        for x in range(width):
            total, low, high = total + lanes[0, x], low + lanes[1, x], high + lanes[2, x]
        sums[0, tile], sums[1, tile], sums[2, tile], sums[3, tile] = count, total, low, high


@kernel
def unpack(g: Grid, region: Array, mask: Array, tiles: Array) -> None:
    """Write the region into a flat mask of zeros, leaving empty tiles untouched."""
    columns = region.view(np.uint16)
    for tile in tiles:
        if not _population(g, region, tile):
            continue
        first = _bricks(g, tile)[0]
        origin, slices, rows, width = _extent(g, tile)
        for z in range(slices):
            for y in range(rows):
                start, bit = origin + (z * g.height + y) * g.width, np.uint16(1 << (z * g.rows + y))
                for x in range(width):
                    mask[u64(start + x)] = np.uint16(columns[u64(4 * first + x)] & bit) != 0
