"""Volumes as training data, end to end: every patch is checked against SciPy's resampling of the same window."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import pixmill as pm


def patches(data, sample, transforms):
    """Each patch of an epoch: its item, window, image and mask."""
    options = {"shuffle": True, "normalize": None, "info": True, "output": "numpy"}
    for x, y, info in pm.Loader(data, sample=sample, transforms=transforms, batch_size=4, **options):
        assert x.shape[1:] == (1, *y.shape[1:]) and x.dtype == np.float32 and y.dtype == np.int64
        yield from zip(info.index, info.window, x[:, 0], y, strict=True)


def resampled(volume, window, shape, order):
    centres = np.tensordot(window[:, :3], np.indices(shape) + 0.5, 1) + window[:, 3].reshape(3, 1, 1, 1)
    return ndimage.map_coordinates(volume, centres - 0.5, np.float64, order, "grid-constant", np.nan)


def assert_resampled(image, mask, volume, labels, window, limits):
    expected = np.nan_to_num(resampled(labels, window, mask.shape, 0), nan=255)
    assert np.mean(mask == expected) > 0.999
    values = (resampled(volume, window, mask.shape, 1).clip(*limits) - limits[0]) / (limits[1] - limits[0])
    assert np.nanmean(np.abs(image - values)) < 0.01
    assert not image[ndimage.binary_erosion(mask == 255)].any()


def assert_rigid(window, spacing, millimetres):
    """The patch is a turned cube of the patient, with no shear or stretch."""
    steps = np.diag(spacing) @ window[:, :3]
    assert steps.T @ steps == pytest.approx(np.eye(3) * millimetres**2, abs=1e-4)
    assert np.abs(steps - np.diag(np.diag(steps))).max() > 1e-3


def centre(mask):
    return mask[tuple(slice(side // 2 - 1, side // 2 + 1) for side in mask.shape)]


def test_hippocampus(real_data):
    data = pm.open(real_data / "volumes/msd_hippocampus")
    transforms = [pm.Spacing(0.8), pm.Rotate(20), pm.IntensityWindow(0, 800)]
    drawn = list(patches(data, pm.Patches(32, per_item=4, foreground=1), transforms))
    assert len(drawn) == 24
    for index, window, image, mask in drawn:
        path = str(data[index].path)
        volume, labels = (
            sitk.GetArrayFromImage(sitk.ReadImage(p)) for p in (path, path.replace("/images/", "/labels/"))
        )
        assert_rigid(window, (1, 1, 1), 0.8)
        assert_resampled(image, mask, volume, labels, window, (0, 800))
    assert np.mean([np.isin(centre(mask), (1, 2)).any() for *_, mask in drawn]) > 0.9


def test_chest_ct_with_a_grown_mask(cli, chest, tmp_path):
    assert cli("grow", chest, "--seed", "187,285,41", "--out", tmp_path / "lungs.nii.gz").returncode == 0
    data = pm.open(chest, labels=tmp_path / "lungs.nii.gz")
    scan = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(chest)))
    volume, labels = sitk.GetArrayFromImage(scan), sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "lungs.nii.gz"))
    transforms = [pm.Spacing(1.0), pm.Rotate(25), pm.IntensityWindow(-1000, 400)]
    drawn = list(patches(data, pm.Patches(48, per_item=12, foreground=1), transforms))
    assert len(drawn) == 12
    for _, window, image, mask in drawn:
        assert_rigid(window, scan.GetSpacing()[::-1], 1.0)
        assert_resampled(image, mask, volume, labels, window, (-1000, 400))
        assert image[mask == 1].mean() == pytest.approx(120 / 1400, abs=0.03)  # lung, at about -880 HU
    assert np.mean([(centre(mask) == 1).any() for *_, mask in drawn]) > 0.9


def test_rotation_is_in_millimetres_without_resampling_to_even_spacing(tmp_path):
    spacing = (3.0, 1.0, 1.0)
    ball = np.linalg.norm((np.indices((21, 61, 61)).T - (10, 30, 30)) * spacing, axis=-1).T < 20
    for name, array in (("scan", np.where(ball, -900, 0).astype(np.int16)), ("mask", ball.astype(np.uint8))):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing(spacing[::-1])
        sitk.WriteImage(image, tmp_path / f"{name}.mha")
    data = pm.open(tmp_path / "scan.mha", labels=tmp_path / "mask.mha")
    for *_, mask in patches(data, pm.Patches(ball.shape, per_item=6), [pm.Rotate(90)]):
        assert (ball & (mask == 1)).sum() / (ball | (mask == 1)).sum() > 0.85  # a turned ball is the same ball
