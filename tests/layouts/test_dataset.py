from dataclasses import replace

import numpy as np
import pytest
from layouts.trees import pairs, photos, save
from sklearn.decomposition import PCA

import pixmill as pm


@pytest.fixture
def cube():
    rng = np.random.default_rng(0)
    return (rng.normal(size=(12, 10, 6)) @ rng.normal(size=(6, 6)) + 1000).astype(np.float32)


def test_a_stack_stays_one_array():
    stack = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)
    data = pm.Dataset.from_arrays(stack, ["b", "a", "b"], groups=[1, None, 1])
    assert np.shares_memory(data.catalog.images, stack)
    assert (data[1].image.shape, data.groups.tolist()) == ((4, 5, 1), ["1", "", "1"])
    x, y = data.to_arrays()
    assert (x.tolist(), y.tolist()) == (stack.reshape(3, -1).tolist(), [1, 0, 1])


def test_a_mask_tells_a_volume_from_a_cube():
    volume = np.zeros((4, 5, 6))
    assert pm.Dataset.from_arrays([volume], [volume > 0])[0].image.shape == (4, 5, 6, 1)
    assert pm.Dataset.from_arrays([volume], [volume[..., 0]])[0].image.shape == (4, 5, 6)


@pytest.mark.parametrize(
    ("images", "targets", "words"),
    [
        ([], None, "no list"),
        (np.zeros((2, 8, 8)), [0], "2 images but 1 targets"),
        (np.zeros((2, 3, 8, 8)), [0, 1], "channels first"),
        ([np.zeros((3, 8, 9))], [np.zeros((8, 9))], "channels last"),
        (np.zeros((2, 8, 8)), [0.5, 1], "whole numbers"),
        (np.zeros((2, 8, 8)), [-1, 1], "from 0"),
        (np.zeros((2, 8, 8)), np.eye(2), "one-hot"),
        (["a.png"], [0], "from_files"),
    ],
)
def test_wrong_arrays_are_refused(images, targets, words):
    with pytest.raises(pm.DataError, match=words):
        pm.Dataset.from_arrays(images, targets)


def test_a_band_that_is_bad_in_one_scene_is_no_data_there(cube, caplog):
    scenes = [pm.Raster(cube, good_bands=~np.isin(np.arange(6), bad)) for bad in ([0, 2], [0, 4])]
    data = pm.Dataset.from_arrays(scenes)
    gone = [np.isnan(data.values(scene)).all(axis=(0, 1)).nonzero()[0].tolist() for scene in scenes]
    assert gone == [[1], [3]]
    np.testing.assert_array_equal(data[1].image, cube[..., 1:])
    assert caplog.text.count("dropped 1 band") == 1


def test_bands_must_agree_but_grey_and_colour_mix(tmp_path, cube):
    first = pm.Raster(cube, wavelengths=np.arange(6) * 10.0 + 400)
    for other, words in ((cube[..., :5], "5 bands"), (replace(first, wavelengths=first.wavelengths + 10), "410 nm")):
        with pytest.raises(pm.DataError, match=words):
            pm.Dataset.from_arrays([first, other])[1]
    save(photos(tmp_path, "a.png") / "b.png", np.full((4, 6), 9))
    assert pm.open(tmp_path).to_arrays()[0].tolist() == [[0] * 72, [9] * 72]


def test_rows_for_scikit_learn_are_the_labelled_pixels_with_data(cube):
    truth = np.random.default_rng(1).integers(0, 3, cube.shape[:2])
    truth[0, 0], cube[0, 0] = 1, -9
    x, y = pm.Dataset.from_arrays([pm.Raster(cube, nodata=-9)], [truth]).to_arrays()
    np.testing.assert_array_equal(x, cube[truth > 0][1:])
    np.testing.assert_array_equal(y, truth[truth > 0][1:] - 1)


def test_pca_is_fitted_on_training_pixels_alone(cube):
    truth = np.resize([0, 1, 2], cube.shape[:2])
    other = cube[::-1] * 2
    other[0, 0] = np.nan
    data = pm.Dataset.from_arrays([cube, other], [truth, truth], splits=["train", "test"])
    expected = PCA(3).fit(cube[truth > 0].astype(float)).transform(other.reshape(-1, 6)[1:])
    for test in (data.pca(3).splits["test"], data.splits["test"].pca(3), data.splits["train"].pca(3).siblings["test"]):
        pixels = test[0].image.reshape(-1, 3)
        np.testing.assert_allclose(pixels[1:], expected, atol=2e-3)
        assert np.isnan(pixels[0]).all()
        np.testing.assert_array_equal(test.values(test.raster(0), np.s_[3:5, 2:3]), test[0].image[3:5, 2:3])
        assert test.training[0].image.shape[-1] == 3
    with pytest.raises(ValueError, match=r"pm\.split"):
        pm.Dataset.from_arrays([cube]).pca(3)


def test_the_recipe_changes_with_whatever_changes_the_pixels(tmp_path):
    pairs(tmp_path / "train", [0, 1, 2])
    options = [{}, {"bands": [0, 1]}, {"bands": [1, 0]}, {"exif": False}, {"ignore": [1]}]
    recipes = [pm.open(tmp_path, **own).recipe for own in options] + [pm.open(tmp_path).pca(1).recipe]
    assert len(set(recipes)) == len(recipes)
    assert pm.open(tmp_path).splits["train"].recipe == recipes[0]


@pytest.mark.parametrize(
    ("path", "items", "classes", "shape"),
    [
        ("hyperspectral/salinas_a", 1, 6, (83, 86, 204)),
        ("hyperspectral/muufl_targets", 1, 2, (36, 36, 72)),
        ("hyperspectral/enmap_potsdam", 2, 5, (32, 32, 218)),
        ("hyperspectral/envi_aviris_ng", 1, 4, (10, 10, 373)),
        ("segmentation/camvid", 140, 11, (360, 480, 3)),
        ("segmentation/isbi_membrane", 5, 2, (512, 512, 1)),
        ("classification/mnist", 10_000, 10, (28, 28, 1)),
        ("dermoscopy/isic_224", 1000, 2, (224, 224, 3)),
        ("volumes/nrrd_breast", 1, 2, (21, 120, 45, 1)),
    ],
)
def test_real_downloads(real_data, path, items, classes, shape):
    data = pm.open(real_data / path)
    assert (len(data), len(data.classes), data[0].image.shape) == (items, classes, shape)


@pytest.mark.parametrize(
    ("path", "option"),
    [
        ("dermoscopy/ham10000", "target="),
        ("segmentation/dubai_aerial", "labels="),
        ("hyperspectral/indian_pines", "labels="),
        ("volumes/elastix_lung", "labels="),
    ],
)
def test_real_downloads_that_need_an_option_name_it(real_data, path, option):
    with pytest.raises(pm.DataError, match=option):
        pm.open(real_data / path)[0]


def test_pca_reaches_the_loader(cube):
    data = pm.Dataset.from_arrays([cube], [np.resize([0, 1, 2], cube.shape[:2])], splits=["train"]).pca(2)
    x, y = next(iter(pm.Loader(data, pm.Pixels(1), batch_size=200, normalize=None, output="numpy")))
    np.testing.assert_array_equal(x[:, :, 0, 0], data.to_arrays()[0])
    np.testing.assert_array_equal(y, data.to_arrays()[1])
