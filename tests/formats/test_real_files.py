"""Public files, against their published descriptions and the usual libraries."""

import tarfile

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageOps
from scipy.io import loadmat

import pixmill as pm


@pytest.mark.parametrize(
    ("pattern", "shape", "dtype", "bad_bands"),
    [
        ("indian_pines/*corrected.npy", (145, 145, 200), "uint16", 0),
        ("salinas_a/*corrected.mat", (83, 86, 204), "int16", 0),
        ("muufl_targets/*.mat", (36, 36, 72), "float32", 0),
        ("enmap_potsdam/images/*.tif", (32, 32, 224), "float32", 6),
        ("envi_corn_kernel/*.raw", (31, 43, 580), "uint16", 0),
        ("envi_emit/*.hdr", (10, 10, 285), "float32", 41),
        ("envi_aviris_ng/*560.hdr", (10, 10, 432), "float32", 59),
        ("envi_gamsberg/*subset", (25, 10, 189), "float32", 0),
        ("envi_gdal/*bigendian.hdr", (20, 20, 1), "uint16", 0),
        ("geotiff/rgb_lzw.tif", (718, 791, 3), "uint8", 0),
        ("geotiff/RGBA.uint16.tif", (411, 634, 4), "uint16", 0),
        ("geotiff/small_world.tif", (200, 400, 3), "uint8", 0),
        ("mat_v73/testfile14.mat", (3, 1, 4, 2), "float64", 0),
    ],
)
def test_cubes_are_as_published(real_data, pattern, shape, dtype, bad_bands):
    raster = pm.read(next(real_data.glob(f"hyperspectral/{pattern}")))
    assert (raster.array.shape, raster.array.dtype.name) == (shape, dtype)
    assert (0 if raster.good_bands is None else np.sum(~raster.good_bands)) == bad_bands


def test_jasper_ridge_folds_as_its_own_maps_do(real_data):
    path = real_data / "hyperspectral/jasper_ridge/Jasper.mat"
    with pytest.raises(pm.DataError, match="key="):
        pm.read(path)
    assert pm.read(path, "Y").array.shape == (100, 100, 198)
    np.testing.assert_allclose(pm.read(path, "A").array, loadmat(path)["S_GT"])


def test_photos_equal_pillows(real_data):
    patterns = ("imagenet_sample/n029*", "exif_orientation/*.jpg", "cmyk/*", "png_named_jpg/*", "hymenoptera/*/ants/*")
    for path in (path for pattern in patterns for path in real_data.glob(f"classification/{pattern}")):
        image = ImageOps.exif_transpose(Image.open(path))
        expected = np.atleast_3d(image.convert("RGB") if image.mode in ("CMYK", "P") else image)
        assert np.abs(pm.read(path).array[..., :3].astype(np.int16) - expected[..., :3]).max() <= 1, path


def test_volumes_equal_itks(real_data):
    for path in (
        path for pattern in ("*/*.mha", "*/*.nrrd", "*/*/*.gz") for path in real_data.glob(f"volumes/{pattern}")
    ):
        np.testing.assert_array_equal(pm.read(path).array[..., 0], sitk.GetArrayFromImage(sitk.ReadImage(path)))


def test_the_chest_ct_is_in_hounsfield_units(real_data, tmp_path):
    packed = next(real_data.glob("volumes/lidc_chest_ct/*.tar.bz2"))
    with pytest.raises(pm.DataError, match="Unpack"):
        pm.read(packed)
    with tarfile.open(packed) as archive:
        archive.extractall(tmp_path, filter="data")
    raster = pm.read(tmp_path)
    assert raster.array.shape == (83, 512, 512, 1) and raster.array[41, 285, 187] == -903
    assert raster.spacing == (2.5, 0.703125, 0.703125)
