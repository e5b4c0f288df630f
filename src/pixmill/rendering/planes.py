"""Slices as radiologists view them: the patient's right on the left, and the front or the head at the top."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from pixmill.errors import DataError, size_text
from pixmill.raster import Array, Raster

# For each plane: the patient axis (L, P, S) that runs down the picture and its sign, then the one that runs across.
_VIEWS = {"axial": (1, 1, 0, "RLAP"), "coronal": (2, -1, 0, "RLSI"), "sagittal": (2, -1, 1, "APSI")}


@dataclass(frozen=True)
class Plane:
    """One way to slice a volume. Voxels are (z, y, x), and pixels are (row, column) of the oriented slice."""

    name: str
    axes: tuple[int, int, int]
    """The array axes that run through the slices, down the picture, and across it."""
    steps: tuple[int, int]
    """-1 where the rows or the columns run against their array axis, and otherwise 1."""
    shape: tuple[int, int, int]
    """Slices, rows and columns."""
    spacing: tuple[float, float]
    """A pixel's height and width."""
    letters: str
    """The patient's sides at the picture's left, right, top and bottom. Empty if the file has no orientation."""

    def take(self, volume: Array, index: int) -> Array:
        """A view of one slice of a (D, H, W) array."""
        picture: Array = volume.transpose(self.axes)[index, :: self.steps[0], :: self.steps[1]]
        return picture

    def voxel(self, index: int, row: int, column: int) -> tuple[int, ...]:
        """The voxel that a pixel of a slice shows."""
        place = self._flipped(index, row, column)
        return tuple(place[self.axes.index(axis)] for axis in range(3))

    def pixel(self, voxel: tuple[int, ...]) -> tuple[int, int, int]:
        """The slice, row and column that show a voxel."""
        return self._flipped(*(voxel[axis] for axis in self.axes))

    def _flipped(self, index: int, row: int, column: int) -> tuple[int, int, int]:
        (_, rows, columns), (down, across) = self.shape, self.steps
        return index, row if down > 0 else rows - 1 - row, column if across > 0 else columns - 1 - column


def axis_vectors(scan: Raster) -> Array:
    """One step along each array axis (the columns: z, y, x), in LPS millimetres."""
    if len(scan.size) != 3 or scan.channels != 1:
        raise DataError(
            f"{scan.path or 'The image'} is {size_text(scan.size)} with {scan.channels} channel(s), not a volume "
            "with one. Give a DICOM folder or a NIfTI, NRRD or MHA file of one 3D scan.",
            "not-a-volume",
            [scan.path] if scan.path else [],
        )
    direction = np.reshape(scan.direction, (3, 3)) if scan.direction else np.eye(3)
    return np.asarray(direction[:, ::-1] * np.array(scan.spacing or (1.0, 1.0, 1.0)))


def patient_axes(scan: Raster) -> list[tuple[int, int]]:
    """The array axis nearest to each of L, P and S, with -1 if it runs the other way."""
    vectors = axis_vectors(scan)
    cosines = vectors / np.linalg.norm(vectors, axis=0)
    nearest = max(permutations(range(3)), key=lambda axes: float(np.abs(cosines[range(3), axes]).sum()))
    return [(axis, 1 if cosines[side, axis] > 0 else -1) for side, axis in enumerate(nearest)]


def planes(scan: Raster) -> dict[str, Plane]:
    """The axial, coronal and sagittal planes. An oblique scan is sliced along its own nearest axes."""
    patient, spacing = patient_axes(scan), scan.spacing or (1.0, 1.0, 1.0)
    found = {}
    for name, (vertical, sign, horizontal, letters) in _VIEWS.items():
        (down, down_step), (across, across_step) = patient[vertical], patient[horizontal]
        through = 3 - down - across
        found[name] = Plane(
            name,
            axes=(through, down, across),
            steps=(down_step * sign, across_step),
            shape=(scan.size[through], scan.size[down], scan.size[across]),
            spacing=(spacing[down], spacing[across]),
            letters=letters if scan.direction else "",
        )
    return found
