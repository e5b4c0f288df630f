"""How a volume is cut into bricks of 64 voxels and tiles of 16 bricks. kernels.py describes their bits."""

from typing import NamedTuple

TILE = 16
WIDE = 4 * TILE


class Grid(NamedTuple):
    """At least one spare brick ends each line, and a spare line ends each layer, to wall the flood in."""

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


def make_grid(depth: int, height: int, width: int) -> Grid:
    slices, rows, y_face, z_face = (4, 4, 0x1111, 0x000F) if depth >= 8 else (1, 16, 0x0001, 0xFFFF)
    layers, lines, tiles = -(-depth // slices), -(-height // rows) + 1, -(-(width + 4) // WIDE)
    return Grid(depth, height, width, slices, rows, layers, lines, TILE * tiles, tiles, y_face, z_face)
