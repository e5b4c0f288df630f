"""Both back ends give SimpleITK's mask, in every voxel."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, sparse

import pixmill as pm
from pixmill.growing import backend

DEVICES = ["cpu", "opencl"]


def assert_equals_itk(volume, seeds, multiplier=2.5, iterations=4, radius=1):
    itk = sitk.ConfidenceConnectedImageFilter()
    itk.SetSeedList([[int(index) for index in seed[::-1]] for seed in seeds])
    itk.SetMultiplier(multiplier)
    itk.SetNumberOfIterations(iterations)
    itk.SetInitialNeighborhoodRadius(radius)
    expected = sitk.GetArrayFromImage(itk.Execute(sitk.GetImageFromArray(volume)))
    for device in DEVICES:
        region = pm.grow(volume, seeds, multiplier, iterations, radius, device)
        if not expected.any() or np.isnan(itk.GetVariance()):  # an undefined variance, where ITK fails
            assert region.variance == 0 and all(region.mask[tuple(seed)] for seed in seeds)
            continue
        assert np.array_equal(region.mask, expected), device
        assert region.voxels == expected.sum()
        assert region.mean == pytest.approx(itk.GetMean(), rel=1e-9, abs=1e-9)
        assert region.variance == pytest.approx(itk.GetVariance(), rel=1e-9, abs=1e-12 * region.mean**2)  # ITK rounds
    return region


def random_case(rng, dtype):
    sides = [rng.integers(1, 22), rng.integers(2, 40), rng.choice([3, 17, 60, 63, 64, 65, 130])]
    shape = sides if rng.random() < 0.75 else sides[1:]
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.choice([0, 1, 2]))
    field = field / field.std() + rng.normal(size=shape) * rng.choice([0, 0.3])
    if np.dtype(dtype).kind == "f":
        volume = (field * rng.choice([1e-3, 300]) - rng.choice([0, 0.002])).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        scale = rng.choice([3, limits.max / 12, limits.max / 2])
        volume = (field * scale + (scale * 2 if limits.min == 0 else -scale / 2)).clip(limits.min, limits.max)
    seeds = [
        [rng.choice([0, side - 1, *rng.integers(side, size=3)]) for side in shape] for _ in range(rng.integers(1, 4))
    ]
    seeds += seeds[: rng.integers(2)]
    return volume.astype(dtype), seeds, float(rng.uniform(0.8, 3.2)), int(rng.integers(7)), int(rng.integers(3))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
def test_random_volumes(dtype):
    rng = np.random.default_rng(list(dtype.encode()))
    steps = np.concatenate([np.diff(assert_equals_itk(*random_case(rng, dtype)).counts) for _ in range(60)])
    assert (steps < 0).any() and (steps > 0).any()


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_any_number_of_threads(monkeypatch, threads):
    monkeypatch.setattr(backend, "TILES_FOR_A_THREAD", 1)
    monkeypatch.setattr(backend, "cores", lambda: threads)
    rng = np.random.default_rng(threads)
    for _ in range(60):
        assert_equals_itk(*random_case(rng, "i2"))


def maze(cells, rng):
    """A random spanning tree of corridors, one voxel wide."""
    ids = np.arange(np.prod(cells)).reshape(cells)
    lines = [np.moveaxis(ids, axis, 0) for axis in range(ids.ndim)]
    ends = [np.concatenate([line[part].ravel() for line in lines]) for part in (np.s_[:-1], np.s_[1:])]
    graph = sparse.coo_array((1 + rng.random(len(ends[0])), ends), shape=(ids.size, ids.size))
    a, b = (np.array(np.unravel_index(end, cells)) for end in sparse.csgraph.minimum_spanning_tree(graph).nonzero())
    corridors = np.zeros([2 * side - 1 for side in cells], bool)
    corridors[tuple(2 * a)] = corridors[tuple(2 * b)] = corridors[tuple(a + b)] = True
    return corridors


def spiral(side):
    corridors, at = np.zeros((side, side), bool), np.zeros(2, int)
    for turn, length in enumerate([side - 1, *np.arange(side - 1, 0, -2).repeat(2)]):
        for _ in range(length):
            corridors[tuple(at)] = True
            at += [(0, 1), (1, 0), (0, -1), (-1, 0)][turn % 4]
    return corridors


@pytest.mark.parametrize("shape", ["maze", "flat maze", "spiral", "spiral in x and z", "spiral in y and z"])
def test_mazes_and_spirals(shape):
    rng = np.random.default_rng(0)
    upright = np.pad(spiral(141)[:, None], ((0, 0), (0, 8), (0, 0)))
    corridors = {
        "maze": maze((12, 15, 40), rng),
        "flat maze": maze((70, 90), rng),
        "spiral": spiral(141),
        "spiral in x and z": upright,
        "spiral in y and z": upright.transpose(0, 2, 1),
    }[shape]
    volume = np.where(corridors, rng.integers(95, 106, corridors.shape), -500).astype(np.int16)
    seeds = np.argwhere(corridors)[:8]
    volume[tuple(seeds[0])], volume[tuple(seeds[1])] = 95, 105
    assert np.array_equal(assert_equals_itk(volume, seeds, radius=0).mask, corridors)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("elastix_lung/3DCT_lung.mha", (64, 78, 38)),
        ("elastix_lung/3DCT_lung_baseline_small.mha", (32, 39, 18)),
        ("nrrd_breast/breast1_image.nrrd", (10, 60, 22)),
        ("msd_hippocampus/images", (15, 25, 17)),
    ],
)
def test_real_scans(real_data, name, seed):
    path = real_data / "volumes" / name
    for file in sorted(path.glob("*.nii.gz")) if path.is_dir() else [path]:
        assert_equals_itk(sitk.GetArrayFromImage(sitk.ReadImage(file)), [seed])


def test_chest_ct(chest):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(chest)), sitk.sitkInt16)
    assert assert_equals_itk(sitk.GetArrayFromImage(image), [(41, 285, 187)], iterations=10).leak is None
