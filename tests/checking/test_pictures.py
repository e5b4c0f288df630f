import base64
import io

import numpy as np
from PIL import Image

import pixmill as pm
from pixmill import pictures


def test_a_photo_is_shown_as_it_is_and_survives_embedding():
    photo = np.random.default_rng(0).integers(50, 60, (5, 7, 4), np.uint8)
    url = pictures.data_url(pictures.to_rgb(pm.Raster(photo)))
    np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), photo[..., :3])


def test_a_cube_is_shown_in_true_colour_without_bad_bands():
    wavelengths = np.arange(400.0, 900, 10)
    cube = pm.Raster(np.zeros((2, 2, 50)), wavelengths=wavelengths, good_bands=~np.isin(wavelengths, [540, 550]))
    assert wavelengths[pictures.display_bands(cube)].tolist() == [640, 560, 460]


def test_a_volume_shows_its_middle_slice_with_no_data_black():
    volume = np.zeros((3, 1, 4, 1), np.float32)
    volume[1, 0, :, 0] = [-9999, np.nan, 1000, 2000]
    assert pictures.to_rgb(pm.Raster(volume, nodata=-9999)).tolist() == [[[0] * 3] * 3 + [[255] * 3]]


def test_each_class_keeps_its_own_colour():
    colours = pictures.palette(255)
    assert len(np.unique(colours, axis=0)) == 255
    np.testing.assert_array_equal(pictures.palette(30), colours[:30])


def test_an_overlay_leaves_ignored_pixels_alone():
    tinted = pictures.overlay(np.full((1, 2, 3), 100, np.uint8), np.array([[-100, 300]]), -100)
    np.testing.assert_allclose(tinted[0], [[100] * 3, 50 + pictures.palette(301)[300] / 2], atol=0.5)
