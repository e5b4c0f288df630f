"""The CPU kernels, which work on one bit for each voxel.

Sixteen rows of voxels (4 slices of 4 rows, or 16 rows of a flat image) are packed side by side, so each x has a
16-bit *column*. Four columns read as one 64-bit word are a *brick* of 4 x 4 x 4 voxels, with bit 16 x + 4 z + y.
Packing is thus a plain vector loop along x, and the flood moves several voxels a step in any direction.
Sixteen bricks along x are a *tile*, the unit in which voxels are read.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint16 as u16
from numpy import uint64 as u64

from pixmill import jit, native
from pixmill.growing.grid import TILE, WIDE, Grid
from pixmill.jit import uncounted
from pixmill.raster import Array

FETCHED, READ = 1, 2
BATCH = 128  # bricks that are flooded together, in vectors
NARROW = 12  # a front of fewer bricks is followed one brick at a time
FEW = 64  # changed voxels that are quicker to visit than their whole tile
EVERY_X = u64(0x0001000100010001)

Four = tuple[Any, Any, Any, Any]
Three = tuple[Any, Any, Any]


def inline(function: jit.F) -> jit.F:
    return uncounted(jit.inline(function))


def helper(function: jit.F) -> jit.F:
    return uncounted(jit.helper(function))


class Flood(NamedTuple):
    """What is kept between floods. It starts as zeros, so memory that the region never nears is not touched."""

    walls: Array
    """The voxels that are out of bounds, in tiles that have been read."""
    region: Array
    seen: Array
    """0, FETCHED or READ, for each tile."""
    queued: Array
    queue: Array
    """A ring of bricks, whose length is a power of two."""


# Tiles


@inline
def _divide(index: Any, count: int) -> tuple[Any, Any]:
    """divmod, without the cost of signs and 64 bits."""
    return np.int64(np.uint32(index) // np.uint32(count)), np.int64(np.uint32(index) % np.uint32(count))


@inline
def _count(bits: Any) -> Any:
    """The set bits of a word. The compiler knows this idiom, and emits one instruction."""
    bits -= (bits >> u64(1)) & u64(0x5555555555555555)
    bits = (bits & u64(0x3333333333333333)) + ((bits >> u64(2)) & u64(0x3333333333333333))
    return np.int64((((bits + (bits >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101)) >> u64(56))


@inline
def _extent(g: Grid, tile: int) -> tuple[int, int, int, int]:
    """A tile's first voxel, and how many of its slices, rows and columns lie in the volume."""
    line, along = _divide(tile, g.tiles)
    layer, line = _divide(line, g.lines)
    z, y, x = layer * g.slices, line * g.rows, along * WIDE
    width = max(0, min(WIDE, g.width - x)) if y < g.height else 0
    return (z * g.height + y) * g.width + x, min(g.slices, g.depth - z), min(g.rows, g.height - y), width


@inline
def _four_starts(g: Grid, start: int, y: int, rows: int) -> Four:
    a, b = u64(start + min(y, rows - 1) * g.width), u64(start + min(y + 1, rows - 1) * g.width)
    return a, b, u64(start + min(y + 2, rows - 1) * g.width), u64(start + min(y + 3, rows - 1) * g.width)


@inline
def _starts(g: Grid, tile: int) -> tuple[Four, Four, Four, Four]:
    """The first voxel of each of a tile's rows. Rows past the volume's edge repeat the edge.

    A loop along x vectorises only if all sixteen rows are written out in it, so they come as four fours.
    """
    origin, slices, rows, _ = _extent(g, tile)
    plane, y = g.height * g.width, 0 if g.rows == 4 else 4
    return (
        _four_starts(g, origin, 0 * y, rows),
        _four_starts(g, origin + min(1, slices - 1) * plane, y, rows),
        _four_starts(g, origin + min(2, slices - 1) * plane, 2 * y, rows),
        _four_starts(g, origin + min(3, slices - 1) * plane, 3 * y, rows),
    )


@inline
def _offset(g: Grid, row: int) -> int:
    """How far a row of a tile is from the first."""
    return (row >> 2) * (g.height if g.rows == 4 else 4) * g.width + (row & 3) * g.width


@inline
def _fetch(g: Grid, values: Array, tile: Any) -> None:
    """Start loading a tile: its rows are too short for the processor to see them coming."""
    origin, _, _, width = _extent(g, tile)
    step = 64 // values.itemsize
    for x in range(0, width + step if width else 0, step):
        for row in range(16):
            native.prefetch(native.start(values), origin + _offset(g, row) + min(x, width - 1))


# Thresholding


@inline
def _key(value: Any) -> Any:
    """An integer that sorts as the value does. Integer minima vectorise, and NaN sorts outside any bounds."""
    if isinstance(value, np.float32):
        short = np.float32(value).view(np.int32)
        return np.int32(short ^ 0x7FFFFFFF) if short < 0 else short
    elif isinstance(value, np.float64):  # noqa: RET505 (numba compiles only the branch that fits the type)
        long = np.float64(value).view(np.int64)
        return long ^ 0x7FFFFFFFFFFFFFFF if long < 0 else long
    else:
        return value


@inline
def _four(values: Array, starts: Four, x: Any) -> Four:
    return values[starts[0] + x], values[starts[1] + x], values[starts[2] + x], values[starts[3] + x]


@inline
def _four_keys(four: Four) -> Four:
    return _key(four[0]), _key(four[1]), _key(four[2]), _key(four[3])


@inline
def _admit(column: Any, value: Any, bounds: Any, bit: Any) -> Any:
    return u16(column ^ bit) if (value >= bounds[0]) & (value <= bounds[1]) else column


@inline
def _admit_four(column: Any, four: Four, bounds: Any, bit: Any) -> Any:
    column = _admit(_admit(column, four[0], bounds, bit), four[1], bounds, bit << u64(1))
    return _admit(_admit(column, four[2], bounds, bit << u64(2)), four[3], bounds, bit << u64(3))


@helper
def _threshold(g: Grid, columns: Array, values: Array, bounds: Any, tile: int) -> None:
    """Pack one tile's walls. Columns past the volume's edge are left as they are."""
    _, slices, rows, width = _extent(g, tile)
    outside = u16(~(((1 << rows) - 1) * g.y_face & ((1 << slices * g.rows) - 1)))
    first, (a, b, c, d) = u64(WIDE * tile), _starts(g, tile)
    for x in range(u64(width)):
        column = _admit_four(u16(0xFFFF), _four(values, a, x), bounds, u64(0x1))
        column = _admit_four(column, _four(values, b, x), bounds, u64(0x10))
        column = _admit_four(column, _four(values, c, x), bounds, u64(0x100))
        columns[first + x] = _admit_four(column, _four(values, d, x), bounds, u64(0x1000)) | outside


@helper
def _extremes(g: Grid, values: Array, tile: int) -> tuple[Any, Any]:
    starts, width = _starts(g, tile), _extent(g, tile)[3]
    least = most = _key(values[starts[0][0] if width else u64(0)])
    for x in range(u64(width)):
        a, b = _four_keys(_four(values, starts[0], x)), _four_keys(_four(values, starts[1], x))
        c, d = _four_keys(_four(values, starts[2], x)), _four_keys(_four(values, starts[3], x))
        least, most = min(least, min(*a, *b, *c, *d)), max(most, max(*a, *b, *c, *d))
    return least, most


@helper
def _read(g: Grid, f: Flood, values: Array, bounds: Any, tile: Any) -> None:
    """Pack a tile for the first time."""
    f.seen[tile] = READ
    for along in range(TILE):
        f.walls[u64(TILE * tile + along)] = ~u64(0)
    _threshold(g, f.walls.view(u16), values, bounds, tile)


@inline
def _free(g: Grid, f: Flood, values: Array, bounds: Any, brick: Any) -> Any:
    """A brick's voxels that are within the bounds."""
    if f.seen[brick // u64(TILE)] != READ:
        _read(g, f, values, bounds, np.int64(brick // u64(TILE)))
    return ~f.walls[brick]


# Flooding


@inline
def _neighbour(g: Grid, brick: Any, side: int) -> Any:
    """The brick on one side: -x, +x, -y, +y, -z or +z. Past either end stands the last brick, which is all wall."""
    layer = g.lines * g.bricks
    step = (-1, 1, -g.bricks, g.bricks, -layer, layer)[side]
    return min(brick + u64(step), u64(g.layers * layer - 1))


@inline
def _across(g: Grid, bits: Any, side: Any) -> Any:
    """The voxels of the neighbour on one side that touch `bits`."""
    y_face, y_span = u64(g.y_face) * EVERY_X, u64(g.rows - 1) & u64(15)
    z_face, z_span = u64(g.z_face) * EVERY_X, u64(16 - g.rows) & u64(15)
    return (
        *(bits << u64(48), bits >> u64(48)),
        *((bits & y_face) << y_span, (bits >> y_span) & y_face),
        *((bits & z_face) << z_span, (bits >> z_span) & z_face),
    )[side]


@inline
def _dilate(g: Grid, bits: Any, free: Any) -> Any:
    """One step of the flood within a brick."""
    y_face, z_face, one, row = u64(g.y_face) * EVERY_X, u64(g.z_face) * EVERY_X, u64(1), u64(g.rows) & u64(31)
    along_x = (bits << u64(16)) | (bits >> u64(16))
    along_y = ((bits << one) & ~y_face) | ((bits & ~y_face) >> one)
    along_z = ((bits << row) & ~z_face) | ((bits & ~z_face) >> row)
    return (bits | along_x | along_y | along_z) & free


@inline
def _push(f: Flood, brick: Any, bits: Any, tail: Any) -> Any:
    """Add bits, if any, to a brick and queue it. Gives the queue's new tail."""
    before = f.queued[brick]
    f.region[brick] |= bits
    f.queued[brick] = after = before | (bits != 0)
    f.queue[tail & u64(len(f.queue) - 1)] = brick
    return tail + u64(after - before)


@inline
def _gain(g: Grid, f: Flood, brick: Any, bits: Any, side: int) -> tuple[Any, Any]:
    """A neighbour, and its new voxels. An unread brick has no walls yet, so its visit trims what it was given."""
    other = _neighbour(g, brick, side)
    return other, _across(g, bits, side) & ~(f.walls[other] | f.region[other])


@helper
def _visit_batch(g: Grid, f: Flood, values: Array, bounds: Any, bits: Array, free: Array, head: Any, tail: Any) -> Any:
    """Flood the queue's first bricks in vectors, and give its new head and tail."""
    ring, count = u64(len(f.queue) - 1), min(tail - head, u64(BATCH))
    for i in range(count):
        tile = f.queue[(head + i) & ring] // TILE
        if not f.seen[tile]:
            f.seen[tile] = FETCHED
            _fetch(g, values, tile)
    for i in range(count):
        brick = u64(f.queue[(head + i) & ring])
        free[i] = _free(g, f, values, bounds, brick)
        f.queued[brick], bits[i] = 0, f.region[brick] & free[i]
    moved = u64(1)
    while moved:
        moved = u64(0)
        for i in range((count + u64(15)) & ~u64(15)):  # whole vectors: the words past the end have settled before
            before = _dilate(g, _dilate(g, _dilate(g, bits[i], free[i]), free[i]), free[i])
            bits[i] = _dilate(g, before, free[i])
            moved |= bits[i] ^ before
    for i in range(count):
        f.region[f.queue[(head + i) & ring]] = bits[i]
    for i in range(count):
        brick, own = u64(f.queue[(head + i) & ring]), bits[i]
        for side in range(6):
            other, gain = _gain(g, f, brick, own, side)
            tail = _push(f, other, gain, tail)
    return head + count, tail


@inline
def _line(g: Grid, voxel: Any, side: int) -> Any:
    """The line through a voxel from one side of its brick to the other."""
    bit = _count(voxel - u64(1))
    if side < 2:
        return EVERY_X << u64(bit & 15)
    if side < 4:
        return u64(g.z_face) << u64(bit & ~(g.rows - 1))
    return u64(g.y_face) << u64(bit & ~(16 - g.rows))


@helper
def _visit_one(g: Grid, f: Flood, values: Array, bounds: Any, brick: Any, tail: Any) -> Any:
    """Flood one brick. A straight corridor out of it is run down at once, and the bricks on the way are queued."""
    f.queued[brick], running = 0, True
    while running:
        free = _free(g, f, values, bounds, brick)
        before, bits = u64(0), f.region[brick] & free
        while bits != before:
            before = bits
            bits = _dilate(g, before, free)
        f.region[brick], door, way = bits, u64(0), 0
        for side in range(6):
            other, gain = _gain(g, f, brick, bits, side)
            if gain:
                tail, door, way = _push(f, other, gain, tail), gain, side
        if _count(door) != 1:
            break
        line, step, running = _line(g, door, way), _neighbour(g, brick, way) - brick, False
        ahead = brick + step
        while _free(g, f, values, bounds, ahead) & line == line and line & ~f.region[ahead]:
            tail, running = _push(f, ahead, line, tail), True
            brick, ahead = ahead, min(ahead + step, u64(len(f.walls) - 1))
        if door & ~(f.walls[ahead] | f.region[ahead]):
            tail, brick = _push(f, ahead, door, tail), ahead
    return tail


@jit.kernel
def flood(g: Grid, f: Flood, values: Array, bounds: Any, waiting: int) -> None:
    """Grow the region from the first `waiting` bricks of the queue, reading each tile when it is first reached."""
    head, tail, bits, free = u64(0), u64(waiting), np.zeros(BATCH, u64), np.zeros(BATCH, u64)
    while head != tail:
        if tail - head >= NARROW:
            head, tail = _visit_batch(g, f, values, bounds, bits, free, head, tail)
        else:
            tail = _visit_one(g, f, values, bounds, u64(f.queue[head & u64(len(f.queue) - 1)]), tail)
            head += u64(1)


# Sums


@inline
def _add(sums: Three, stored: Any, chosen: Any) -> Three:
    total, low, high = sums
    value = type(total)(stored if u16(chosen) else type(stored)(0))
    square = value * value
    if isinstance(stored, (np.int32, np.uint32)):  # added in two halves, these squares cannot overflow
        return total + value, low + (square & 0xFFFFFFFF), high + ((square >> 32) & 0xFFFFFFFF)
    else:  # noqa: RET505
        return total + value, low + square, high


@inline
def _add_four(sums: Three, four: Four, bits: Any) -> Three:
    return _add(_add(_add(_add(sums, four[0], bits & 1), four[1], bits & 2), four[2], bits & 4), four[3], bits & 8)


@helper
def _add_tile(g: Grid, columns: Array, values: Array, lanes: Array, tile: int) -> Three:
    """Add up a tile afresh. Floats add up in vectors only if each x has its own sum, in `lanes`."""
    first, width, (a, b, c, d) = u64(WIDE * tile), u64(_extent(g, tile)[3]), _starts(g, tile)
    total = low = high = lanes.dtype.type(0)
    for x in range(width):
        column = columns[first + x]
        lane = _add_four(_add_four((total, low, high), _four(values, a, x), column), _four(values, b, x), column >> 4)
        lane = _add_four(_add_four(lane, _four(values, c, x), column >> 8), _four(values, d, x), column >> 12)
        if isinstance(lanes[0], float):
            lanes[x], lanes[x + u64(WIDE)], _ = lane
        else:
            total, low, high = lane
    if isinstance(lanes[0], float):
        for x in range(width):
            total, low = total + lanes[x], low + lanes[x + u64(WIDE)]
    return total, low, high


@inline
def _add_changes(g: Grid, region: Array, counted: Array, values: Array, sums: Three, tile: int) -> Three:
    """Correct a tile's sums by visiting only the voxels that came or went."""
    first, origin, (total, low, high) = u64(TILE * tile), _extent(g, tile)[0], sums
    zero, pending = type(total)(0), u64(0)
    for along in range(TILE):
        pending |= u64(region[first + u64(along)] != counted[first + u64(along)]) << u64(along)
    while pending:
        along = _count(~pending & (pending - u64(1)))
        pending &= pending - u64(1)
        bits = region[first + u64(along)]
        changed = bits ^ counted[first + u64(along)]
        while changed:
            bit = _count(~changed & (changed - u64(1)))
            changed &= changed - u64(1)
            a, b, c = _add(
                (zero, zero, zero), values[u64(origin + 4 * along + (bit >> 4) + _offset(g, bit & 15))], np.int64(1)
            )
            sign = 1 if bits >> u64(bit) & u64(1) else -1
            total, low, high = total + sign * a, low + sign * b, high + sign * c
    return total, low, high


@inline
def _differences(region: Array, counted: Array, tile: int) -> int:
    count = 0
    for along in range(TILE):
        count += _count(region[u64(TILE * tile + along)] ^ counted[u64(TILE * tile + along)])
    return count


@helper
def _settle(
    g: Grid, region: Array, counted: Array, values: Array, sums: Array, lanes: Array, tile: int, changes: int
) -> None:
    """Bring a tile's `sums` (count, total, and the squares' two halves) and `counted` up to date with the region."""
    if changes <= FEW and not isinstance(lanes[0], float):  # subtracting floats would leave rounding behind
        fresh = _add_changes(g, region, counted, values, (sums[1, tile], sums[2, tile], sums[3, tile]), tile)
    else:
        fresh = _add_tile(g, region.view(u16), values, lanes, tile)
    count = 0
    for along in range(TILE):
        counted[u64(TILE * tile + along)] = bits = region[u64(TILE * tile + along)]
        count += _count(bits)
    sums[0, tile], (sums[1, tile], sums[2, tile], sums[3, tile]) = count, fresh


@jit.kernel
def add_up(g: Grid, region: Array, counted: Array, values: Array, sums: Array, tiles: Array) -> None:
    """Refresh the sums wherever the region differs from `counted`."""
    lanes = np.empty(2 * WIDE, sums.dtype)
    for i, tile in enumerate(tiles):
        changes = _differences(region, counted, tile)
        if changes > FEW:
            _fetch(g, values, tiles[min(i + 2, len(tiles) - 1)])
        if changes:
            _settle(g, region, counted, values, sums, lanes, tile, changes)


# Between floods


@inline
def _crosses(least: Any, most: Any, old: Any, bounds: Any) -> Any:
    """Whether some key from least to most lies between an old bound and the new one."""
    low = old[0] != bounds[0] and most >= _key(min(old[0], bounds[0])) and least < _key(max(old[0], bounds[0]))
    return low or (
        old[1] != bounds[1] and most > _key(min(old[1], bounds[1])) and least <= _key(max(old[1], bounds[1]))
    )


@jit.kernel
def repack(g: Grid, f: Flood, kept: Three, values: Array, old: Any, bounds: Any, tiles: Array) -> tuple[Array, bool]:
    """Pack again the tiles that new bounds may change. Gives those tiles, and whether the region has lost a voxel.

    What it loses comes off the sums straight away, while the tile is still in the cache.
    """
    (counted, sums, extremes), walls, region = kept, f.walls, f.region
    cut, columns, lanes = np.empty(len(tiles), np.int64), walls.view(u16), np.empty(2 * WIDE, sums.dtype)
    count = lost = 0
    for tile in tiles:
        cut[count] = tile
        count += not extremes[tile, 2] or _crosses(extremes[tile, 0], extremes[tile, 1], old, bounds)
    for i in range(count):
        tile, changes = cut[i], 0
        _fetch(g, values, cut[min(i + 2, count - 1)])
        _threshold(g, columns, values, bounds, tile)
        if not extremes[tile, 2]:
            (extremes[tile, 0], extremes[tile, 1]), extremes[tile, 2] = _extremes(g, values, tile), 1
        for brick in range(
            u64(TILE * tile), u64(TILE * tile + min(TILE, g.bricks))
        ):  # a fixed count would not vectorise
            changes += _count(region[brick] & walls[brick])
            region[brick] &= ~walls[brick]
        if changes:
            _settle(g, region, counted, values, sums, lanes, tile, changes)
        lost += changes
    return cut[:count], lost > 0


@jit.kernel
def clear(f: Flood) -> None:
    """Empty the region. Zeroing tiles that it never reached would push its own out of the cache."""
    for tile in range(u64(len(f.seen))):
        if f.seen[tile]:
            for along in range(TILE):
                f.region[u64(TILE) * tile + u64(along)] = 0


@jit.kernel
def reopen(g: Grid, f: Flood, tiles: Array) -> Any:
    """Queue the bricks where the region can grow past walls that have gone, and give their number."""
    tail = u64(0)
    for tile in tiles:
        for along in range(TILE):
            brick = u64(TILE * tile + along)
            free = ~(f.walls[brick] | f.region[brick])
            bits = _dilate(g, f.region[brick], free)
            for side in range(6 if free else 0):
                bits |= _across(g, f.region[_neighbour(g, brick, side)], side ^ 1)
            if bits & free:
                tail = _push(f, brick, bits & free, tail)
    return tail


@jit.kernel
def meet(g: Grid, lower: Array, upper: Array) -> bool:
    """Whether the region in one layer touches the region in the next."""
    shared, up = u64(0), np.int64(5)
    for brick in range(len(lower)):
        shared |= _across(g, lower[brick], up) & upper[brick]
    return bool(shared)


@jit.kernel
def unpack(g: Grid, region: Array, mask: Array, tiles: Array) -> None:
    """Write the region's part in some tiles into a flat mask."""
    columns = region.view(u16)
    for tile in tiles:
        first = u64(WIDE * tile)
        origin, slices, rows, width = _extent(g, tile)
        for z in range(slices):
            for y in range(rows):
                start, bit = u64(origin + (z * g.height + y) * g.width), u16(1 << (z * g.rows + y))
                for x in range(u64(width)):
                    mask[start + x] = u16(columns[first + x] & bit) != 0
