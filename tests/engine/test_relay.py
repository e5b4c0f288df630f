"""Small batches of items in memory, which the caller and the threads render together in a few buffers."""

import os
from collections import deque

import numpy as np
import pytest
from engine_data import assert_same, batches, photo_folders, random_image
from PIL import Image

import pixmill as pm


def cube(bands, dtype=np.uint16, side=24):
    image, labels = random_image((side, side, bands), dtype), random_image((side, side)) % 3
    return pm.Dataset.from_arrays([image], [labels], ["a", "b", "c"], ignore=[]), image, labels


def patches(image, size):
    """Every pixel's patch, by NumPy."""
    padded = np.pad(image, [(size // 2,) * 2] * 2 + [(0, 0)], "reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1)).reshape(
        -1, image.shape[2], size, size
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("batch_size", [7, 576], ids=["cached", "streamed"])
@pytest.mark.parametrize(
    ("bands", "size", "dtype"),
    [(16, 13, np.uint8), (17, 15, np.int16), (31, 11, np.float32), (103, 5, np.uint16), (200, 7, np.uint16)],
)
def test_spectra_are_right_wherever_they_fall_in_a_cache_line(bands, size, dtype, batch_size, channels_last):
    data, image, labels = cube(bands, dtype)
    mean, std = np.linspace(0, 0.9, bands), np.linspace(1, 2, bands)
    options = {"batch_size": batch_size, "channels_last": channels_last, "normalize": (mean, std)}
    made = batches(data, pm.Pixels(size), info=batch_size > 7, **options)
    expected = patches((image / (255 if dtype == np.uint8 else 1) - mean) / std, size)
    np.testing.assert_allclose(np.concatenate([batch[0] for batch in made]), expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(np.concatenate([batch[1] for batch in made]), labels.ravel())


@pytest.mark.parametrize("channels_last", [False, True])
def test_whole_numbers_still_go_through_a_window_and_band_drop(channels_last):
    data, image, _ = cube(40)
    x, _ = batches(data, pm.Pixels(5), [pm.IntensityWindow(1000, 30000)], channels_last=channels_last)[0]
    np.testing.assert_allclose(x, patches((image.clip(1000, 30000) - 1000) / 29000, 5)[:64], atol=1e-5)
    x, _ = batches(data, pm.Pixels(5), [pm.BandDrop()], channels_last=channels_last)[0]
    kept = x.any(axis=(2, 3), keepdims=True)
    assert not kept.all()
    np.testing.assert_array_equal(x, patches(image, 5)[:64] * kept)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("keep", [0, 1, 2, 5, None])
def test_batches_stay_whole_however_long_the_caller_keeps_them(keep, threads):
    data, image, _ = cube(200, side=40)
    expected, kept = patches(image, 11), deque(maxlen=keep)
    loader = pm.Loader(data, pm.Pixels(11), batch_size=32, normalize=None, threads=threads, channels_last=True)
    for step, (x, _) in enumerate(loader):
        np.testing.assert_array_equal(x, expected[32 * step : 32 * step + 32])
        kept.append((step, x[3:].flatten(2)[:, ::50]))  # a view alone must hold the memory
        for at, view in list(kept)[-6:]:
            np.testing.assert_array_equal(view, expected[32 * at + 3 : 32 * at + 32, ::50].reshape(29, 4, -1))
    assert step == 49


def test_a_plain_loop_takes_turns_with_two_buffers():
    loader = pm.Loader(cube(200)[0], pm.Pixels(11), batch_size=32, normalize=None, threads=2)
    assert len({x.data_ptr() for x, _ in loader}) == 2


@pytest.mark.parametrize("sample", [pm.Pixels(9), pm.Patches(9, 100), pm.Grid(5)])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_batches_are_those_that_come_with_info(sample, threads):
    arguments = cube(60)[0], sample, [pm.Flip("xy"), pm.BandDrop(), pm.Noise(20)]
    options = {"shuffle": True, "epoch_length": 17_001, "batch_size": 96, "threads": threads}
    assert_same(batches(*arguments, **options), batches(*arguments, info=True, **options))


def test_a_pass_goes_on_in_order_from_the_first_item_that_must_be_read_again(tmp_path):
    files = sorted(photo_folders(tmp_path, 2, (4, 4)).rglob("*.png"))
    for i in range(4200):
        os.link(files[0], tmp_path / "a" / f"{i:05}.png")
    loader = pm.Loader(pm.open(tmp_path), normalize=None, output="numpy")
    before = np.concatenate([x for x, _ in loader])
    Image.new("RGB", (4, 4), "white").save(files[1])
    after = np.concatenate([x for x, _ in loader])
    np.testing.assert_array_equal(after[:-1], before[:-1])
    assert (after[-1] == 255).all()
