"""Normalisation, statistics and the transforms that change values."""

import numpy as np
import pytest
import torch
from engine_data import batches, copies, joined, names, numbered, random_image, scene
from PIL import Image
from scipy import stats
from torchvision.transforms.v2 import functional

import pixmill as pm


@pytest.mark.parametrize(("dtype", "unit"), [(np.uint8, 255), (np.uint16, 1)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_given_statistics_are_on_zero_to_one_only_for_bytes(dtype, unit, channels_last):
    image, mean, std = random_image((30, 41, 3), dtype), np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.1])
    x, *_ = joined(copies(image), normalize=(mean, std), channels_last=channels_last)
    np.testing.assert_allclose(x[0], (image / unit - mean) / std, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("pack", [list, np.stack])
def test_statistics_come_from_the_training_split(pack):
    train, test = random_image((6, 8, 8, 3)) // 2, random_image((3, 8, 8, 3), seed=1)
    data = pm.Dataset.from_arrays(pack([*test, *train]), [0] * 9, splits=["test"] * 3 + ["train"] * 6)
    for part in (data, data.splits["train"], data.splits["test"]):
        mean, std = pm.Loader(part, shuffle=True).stats
        np.testing.assert_allclose(mean, train.mean((0, 1, 2)) / 255)
        np.testing.assert_allclose(std, train.std((0, 1, 2)) / 255)
    np.testing.assert_allclose(joined(data.splits["test"], normalize="auto")[0], (test / 255 - mean) / std, atol=1e-5)
    top = joined(data.splits["test"], normalize="max")[0]
    np.testing.assert_allclose(top, test / train.max((0, 1, 2)), rtol=1e-5)


def test_a_scenes_statistics_are_those_of_its_training_pixels():
    cube, labels = scene()
    parts = pm.split(pm.Dataset.from_arrays([cube], [labels]), {"train": 0.5, "test": 0.5}, patch=3)
    spectra = cube[parts["train"][0].target != 255]
    mean, std = pm.Loader(parts["test"], pm.Pixels(3)).stats
    np.testing.assert_allclose([mean, std], [spectra.mean(0), spectra.std(0)])


def test_unshuffled_data_without_a_training_split_gives_no_statistics():
    with pytest.raises(pm.DataError, match=r"normalize=train_loader\.stats"):
        pm.Loader(numbered(5))
    assert pm.Loader(numbered(5), shuffle=True).stats.mean == pytest.approx(2)


def test_statistics_of_the_wrong_length_are_refused():
    with pytest.raises(pm.DataError, match="3 channels, but the images have 6"):
        batches(copies(random_image((4, 4, 6))), normalize=([0, 0, 0], [1, 1, 1]))


def test_no_data_reaches_no_batch_statistic_or_centre():
    cube, labels = scene()
    cube = cube.astype(np.float32)
    cube[:12], cube[20, 20, 3], cube[21, 21, 4], cube[..., 5] = -9999, np.nan, np.inf, 7
    cube[:12, :, 5] = -9999
    data = pm.Dataset.from_arrays([pm.Raster(cube, nodata=-9999)], [labels])
    values = np.where(np.isfinite(cube), cube, np.nan)[12:][labels[12:] > 0]
    loader = pm.Loader(data, pm.Pixels(5), shuffle=True)
    np.testing.assert_allclose(loader.stats.mean, np.nanmean(values, 0, dtype=float))
    assert loader.epoch_length == len(values)
    for sample in (pm.Pixels(5), pm.Patches(5, per_item=200)):
        x, _, _, windows = joined(data, sample, [pm.Rotate(20), pm.Noise(10)], shuffle=True, normalize="auto")
        assert np.abs(x).max() < 10
        assert (windows @ [2.5, 2.5, 1])[:, 0].min() >= 12
    x, *_ = joined(data, normalize=(5, 1))
    np.testing.assert_array_equal(x[0] == 0, ~np.isfinite(cube) | (cube == -9999) | (cube == 5))


def test_grey_and_colour_photos_batch_as_rgb(tmp_path):
    grey, colour = random_image((8, 8)), random_image((8, 8, 4))
    for name, pixels in {"a": grey, "b": grey, "c": colour[..., :3], "d": colour}.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    x, *_ = joined(pm.open(tmp_path), batch_size=1)
    np.testing.assert_array_equal(x, [np.dstack([grey] * 3)] * 2 + [colour[..., :3]] * 2)


def test_an_intensity_window_clips_and_comes_before_statistics():
    volume = random_image((6, 7, 8, 1), np.int16)
    expected = (volume.clip(-500, 400) + 500) / 900
    np.testing.assert_allclose(joined(copies(volume), None, [pm.IntensityWindow(-500, 400)])[0][0], expected, atol=1e-6)
    x, *_ = joined(copies(volume), None, [pm.IntensityWindow(-500, 400)], normalize="auto", shuffle=True)
    np.testing.assert_allclose(x[0], (expected - expected.mean()) / expected.std(), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("brightness", 0.6, 1.4), ("contrast", 0.6, 1.4), ("saturation", 0.6, 1.4), ("hue", -0.4, 0.4)],
)
def test_colour_jitter_equals_torchvision_at_some_factor_in_range(name, low, high):
    image = random_image((9, 12, 3))
    planes, factors = torch.tensor(image / 255).permute(2, 0, 1), np.linspace(low, high, 1201)
    choices = np.array([getattr(functional, f"adjust_{name}")(planes, f).permute(1, 2, 0).numpy() for f in factors])
    x, *_ = joined(copies(image, count=60), None, [pm.ColorJitter(**{name: 0.4})], normalize=(0, 1))
    errors = np.array([np.abs(choices - sample).max(axis=(1, 2, 3)) for sample in x])
    assert errors.min(axis=1).max() < 1 / 255
    assert stats.kstest(factors[errors.argmin(axis=1)], "uniform", (low, high - low)).pvalue > 0.001


def test_padding_stays_zero_under_every_intensity_transform():
    transforms = [pm.CenterCrop(12), pm.ColorJitter(0.3, 0.3, 0.3, 0.1), pm.Noise(5)]
    x, *_ = joined(copies(random_image((8, 8, 3)), count=4), None, transforms, normalize=(0.5, 0.2))
    assert np.array_equal(x != 0, np.pad(np.ones((4, 8, 8, 3), bool), [(0, 0), (2, 2), (2, 2), (0, 0)]))


def test_band_drop_zeroes_whole_bands_independently():
    x, *_ = joined(copies(np.ones((3, 3, 100), np.float32), count=1000), None, [pm.BandDrop(0.2), pm.Noise(20)])
    dropped = (x == 0).all(axis=(1, 2))
    assert np.array_equal(dropped, (x == 0).any(axis=(1, 2)))
    assert dropped.mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.sum(axis=1).std() == pytest.approx(np.sqrt(100 * 0.2 * 0.8), rel=0.1)
    assert joined(copies(np.ones((3, 3, 2), np.float32), count=200), None, [pm.BandDrop(0.9)])[0].any(axis=3).all()


@pytest.fixture(scope="module")
def noise():
    """Noise of deviation 1, if its level is right: 20 dB below a constant 10."""
    x, *_ = joined(copies(np.full((31, 33, 51), 10, np.float32), count=150), None, [pm.Noise(snr_db=20)])
    return x.astype(np.float64) - 10


def test_noise_has_the_level_kurtosis_and_tails_of_a_gaussian(noise):
    values = noise.ravel()
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.002)
    assert (stats.skew(values), stats.kurtosis(values)) == pytest.approx((0, 0), abs=0.008)
    for edge in (1, 2, 3, 4, 4.5):
        expected = len(values) * stats.norm.sf(edge)
        for tail in (values > edge, values < -edge):
            assert abs(tail.sum() - expected) < 4 * np.sqrt(expected)


@pytest.mark.parametrize("power", [1, 2])
def test_noise_is_independent_between_pixels_bands_and_samples(noise, power):
    values = stats.zscore(noise**power, axis=None).reshape(len(noise), -1)
    spectrum = np.fft.rfft(values)
    within = np.fft.irfft((spectrum * spectrum.conj()).sum(axis=0), values.shape[1])[1:]  # at every lag
    between = np.fft.irfft((spectrum[1:] * spectrum[:-1].conj()).sum(axis=0), values.shape[1])
    assert max(np.abs(within).max(), np.abs(between).max()) / np.sqrt(values.size) < 5.5


def test_both_layouts_hold_the_same_values():
    data = copies(random_image((21, 19, 3)), count=3)
    transforms = [pm.Rotate(30), pm.ColorJitter(0.2, 0.2, 0.2, 0.1), pm.BandDrop(0.3), pm.Noise(10)]
    first, second = (
        joined(data, None, transforms, channels_last=last, normalize=(0.4, 0.2))[0] for last in (False, True)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("channels_last", [False, True])
def test_functions_run_last_on_channels_last_floats_with_their_own_randomness(channels_last):
    def add_channel(image, target, rng):
        assert (image.dtype, image.shape) == (np.float32, (4, 4, 3))
        return np.dstack([image, np.full((4, 4), rng.random())]), target + 1

    image, mask = random_image((6, 6, 3)), random_image((6, 6)) % 3
    options = {"normalize": (0, 1), "channels_last": channels_last, "batch_size": 3}
    x, y, *_ = joined(copies(image, mask, 8), None, [add_channel, pm.CenterCrop(4)], **options)
    np.testing.assert_allclose(x[5, ..., :3], image[1:5, 1:5] / 255, rtol=1e-6)
    np.testing.assert_array_equal(y[5], mask[1:5, 1:5] + 1)
    assert len(set(x[:, 0, 0, 3])) == 8


def test_one_hot_targets_leave_ignored_pixels_empty():
    mask = np.array([[0, 2], [255, 1]])
    data = pm.Dataset.from_arrays([np.zeros((2, 2, 3), np.uint8)], [mask], names(3))
    ((_, y),) = batches(data, one_hot=True)
    assert y.dtype == np.float32
    assert y[0].tolist() == [[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [0, 0]]]


def test_a_batch_transform_can_mix_up():
    def mixup(x, y, rng):
        share = np.float32(rng.beta(1, 1))
        return share * x + (1 - share) * x[::-1], share * y + (1 - share) * y[::-1]

    ((x, y),) = pm.Loader(numbered(3), normalize=None, one_hot=True, batch_transform=mixup)
    assert 0 < y[0, 0] < 1
    np.testing.assert_allclose(x[:, 0, 0, 0], y @ torch.arange(3.0), rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pm.Resize(0),
        lambda: pm.Flip("w"),
        lambda: pm.RandomScale(2, 1),
        lambda: pm.Rot90("x"),
        lambda: pm.IntensityWindow(1, 1),
        lambda: pm.BandDrop(1),
        lambda: pm.Spacing(0),
        lambda: pm.Grid(8, 8),
        lambda: pm.Patches(8, foreground=2),
        lambda: pm.ColorJitter(hue=0.6),
        lambda: pm.Loader(numbered(2), None, [pm.Noise(1), pm.Noise(2)], normalize=None),
        lambda: pm.Loader(numbered(2), normalize=(0, 0)),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(ValueError):
        make()


def test_volumes_of_mixed_types_are_read_on_one_scale():
    volume = random_image((5, 6, 7, 1))
    for types in (["u1", "f4", "u1"], ["f4", "f4", "u1"], ["u1", "u1", "f4"]):
        data = pm.Dataset.from_arrays([volume.astype(t) for t in types], [0] * 3, splits=["train", "train", "test"])
        for x in (joined(data, normalize="auto")[0], joined(data, normalize=pm.Loader(data).stats)[0]):
            np.testing.assert_allclose(x, [(volume - volume.mean()) / volume.std()] * 3, atol=1e-5)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_8_and_16_bit_grey_and_colour_photos_batch_alike(tmp_path, order, suffix):
    grey = random_image((8, 8))
    for i, pixels in enumerate([grey, np.dstack([grey] * 3), grey * np.uint16(257)][::order]):
        Image.fromarray(pixels).save(tmp_path / f"{i}.{suffix}")
    x, *_ = joined(pm.open(tmp_path), normalize="auto", shuffle=True)
    np.testing.assert_allclose(x, [np.dstack([(grey - grey.mean()) / grey.std()] * 3)] * 3, atol=1e-5)


def test_a_function_may_drop_the_channel_axis_but_not_mix_target_types():
    image = random_image((4, 6, 3))
    np.testing.assert_array_equal(
        batches(copies(image), None, [lambda x, y, _: (x[..., 1], y)])[0][0], [[image[..., 1]]]
    )
    with pytest.raises(TypeError, match="floats for others"):
        batches(numbered(4), None, [lambda x, y, _: (x, y or 0.9)])
