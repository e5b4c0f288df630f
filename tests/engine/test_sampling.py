import numpy as np
import pytest
from engine_data import assert_same, batches, coordinates, copies, joined, names, numbered, random_image, scene
from scipy import ndimage, stats

import pixmill as pm
from pixmill.draws import key_of, shuffled


@pytest.mark.parametrize("count", [1, 2, 7, 1000, 2**15 + 1, 2**16, 100_003])
def test_shuffling_is_a_permutation(count):
    order = shuffled(np.arange(count), count, key_of(1))
    np.testing.assert_array_equal(np.sort(order), np.arange(count))
    if count >= 1000:
        for other in (np.arange(count), np.roll(order, 1), shuffled(np.arange(count), count, key_of(2))):
            assert abs(np.corrcoef(order, other)[0, 1]) < 4 / np.sqrt(count)


def test_an_even_pixels_size_is_refused():
    with pytest.raises(ValueError, match="odd"):
        pm.Pixels(10)


def test_pixels_need_labels_unless_every_pixel_is_asked_for():
    data = pm.Dataset.from_arrays([scene((5, 6))[0]])
    with pytest.raises(pm.DataError, match="labels="):
        batches(data, pm.Pixels(3))
    x, y, *_ = joined(data, pm.Pixels(1, unlabelled=True))
    np.testing.assert_array_equal(x.reshape(5, 6, -1), data[0].image)
    assert set(y) == {-1}


def test_pixels_cover_several_scenes():
    cubes, labels = zip(scene((5, 6)), scene((7, 4), seed=1), strict=True)
    x, _, index, _ = joined(pm.Dataset.from_arrays(cubes, labels), pm.Pixels(3), [pm.Flip("xy"), pm.Rot90()])
    for i in range(2):
        np.testing.assert_array_equal(x[index == i, 1, 1], cubes[i][labels[i] > 0])


def test_patches_are_exact_crops_at_uniform_places():
    image, mask = coordinates((12, 9))
    x, y, *_ = joined(copies(image, mask), pm.Patches((8, 6), per_item=2000))
    corners = x[:, 0, 0, :2].astype(int)
    np.testing.assert_array_equal(y, [mask[r : r + 8, c : c + 6] for r, c in corners])
    counts = np.unique(corners, axis=0, return_counts=True)[1]
    assert len(counts) == 5 * 4
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("sample", [pm.Patches(16, per_item=9), pm.Grid(16)])
@pytest.mark.parametrize(("classes", "ignore"), [(5, 255), (300, -100)])
def test_a_window_larger_than_its_image_is_padded_with_zero_and_ignore(sample, classes, ignore):
    image, mask = random_image((7, 10, 3)) | 1, np.full((7, 10), classes - 1)
    x, y, *_ = joined(pm.Dataset.from_arrays([image], [mask], names(classes)), sample)
    assert set(np.unique(y)) == {classes - 1, ignore}
    for pixels, labels in zip(x, y, strict=True):
        np.testing.assert_array_equal(pixels[labels != ignore], image.reshape(-1, 3))
        assert not pixels[labels == ignore].any()


@pytest.mark.parametrize("transforms", [[], [pm.Rotate(180), pm.RandomScale(1, 1.5)]])
def test_patches_favour_foreground_and_rare_classes(transforms):
    mask = np.zeros((200, 300), np.uint8)
    mask[100:160, 100:200], mask[1:4, -4:-1] = 1, 2
    data = copies(np.zeros((200, 300, 1), np.uint8), mask)

    def shares(**options):
        y = joined(data, pm.Patches(8, per_item=600, **options), transforms)[1]
        return [(y == label).any(axis=(1, 2)).mean() for label in (1, 2)]

    assert shares() == pytest.approx([0.13, 0], abs=0.05)
    assert shares(foreground=0.5) == pytest.approx([0.56, 0], abs=0.06)
    assert shares(foreground=1.0, rare=True) == pytest.approx([0.5, 0.5], abs=0.06)
    assert sum(shares(foreground=1.0, rare=True)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("size", "tile", "overlap", "count"),
    [((20, 30), 10, 0, 6), ((20, 33), 10, 4, 15), ((9, 8, 7), (4, 8, 4), (1, 0, 1), 6)],
)
def test_a_grid_covers_every_pixel_from_inside(size, tile, overlap, count):
    image, mask = coordinates(size)
    _, y, *_ = joined(copies(image, mask), pm.Grid(tile, overlap))
    assert len(y) == count
    np.testing.assert_array_equal(np.unique(y), mask.ravel())


def test_a_grid_without_overlap_counts_each_pixel_once():
    image, mask = coordinates((20, 33))
    y = joined(copies(image, mask), pm.Grid(9))[1]
    np.testing.assert_array_equal(np.sort(y[y != -100]), mask.ravel())


def test_a_grid_tiles_the_resampled_volume():
    volume = pm.Raster(random_image((8, 20, 20, 1), np.int16), spacing=(2.0, 0.8, 0.8))
    data = pm.Dataset.from_arrays([volume], [0])
    whole, tiles = (joined(data, sample, [pm.Spacing(1)])[0] for sample in (None, pm.Grid(8)))
    stitched = tiles.reshape(2, 2, 2, 8, 8, 8).transpose(0, 3, 1, 4, 2, 5).reshape(16, 16, 16)
    np.testing.assert_allclose(stitched, whole[0, ..., 0], atol=1e-2)


def test_balancing_draws_each_class_equally_for_a_set_length():
    items = pm.Dataset.from_arrays(np.zeros((100, 2, 2, 1), np.uint8), [0] * 90 + [1] * 9 + [2])
    cube, labels = scene()
    for data, sample in ((items, None), (pm.Dataset.from_arrays([cube], [labels]), pm.Pixels(1))):
        y = joined(data, sample, balance=True, epoch_length=6000)[1]
        np.testing.assert_allclose(np.bincount(y), 2000, rtol=0.07)
    y = joined(pm.Dataset.from_arrays([cube], [labels]), pm.Patches(1), balance=True, epoch_length=1500)[1]
    np.testing.assert_allclose(np.bincount(y.ravel()), 500, rtol=0.15)


def test_a_long_epoch_goes_through_the_items_in_new_orders():
    rounds = joined(numbered(20), shuffle=True, epoch_length=60)[2].reshape(3, 20)
    assert (np.sort(rounds) == np.arange(20)).all()
    assert len({tuple(order) for order in rounds}) == 3


@pytest.fixture(scope="module")
def parts():
    cube = np.dstack([coordinates((60, 60))[1] + 1] * 6).astype(np.uint16)
    return pm.split(pm.Dataset.from_arrays([cube], [scene((60, 60))[1]]), {"train": 0.5, "test": 0.5}, patch=7)


@pytest.mark.parametrize(
    ("size", "transforms"),
    [(9, []), (7, [pm.Rotate(5)]), (7, [pm.RandomScale(0.9, 1)]), (5, [pm.Rotate(45), pm.RandomScale(0.7, 1)])],
)
def test_pixels_that_reach_across_the_gap_are_refused(parts, size, transforms):
    with pytest.raises(pm.DataError, match="Split with patch="):
        pm.Loader(parts["train"], pm.Pixels(size), transforms)


@pytest.mark.parametrize(
    ("sample", "transforms"),
    [
        (pm.Pixels(7), [pm.Flip("xy"), pm.Rot90()]),
        (pm.Pixels(7), [pm.RandomScale(1, 2)]),
        (pm.Pixels(5), [pm.Rotate(180)]),
        (pm.Patches(24, per_item=20), [pm.Rotate(30)]),
        (pm.Grid(16), []),
        (None, []),
    ],
)
def test_no_sample_depends_on_pixels_beyond_its_parts_footprint(parts, sample, transforms):
    train = parts["train"]
    image = train.catalog.raster(0).stored
    before = batches(train, sample, transforms)
    assert all(x.any(axis=(1, 2, 3)).all() for x, _ in before) or isinstance(sample, pm.Grid)
    theirs = ndimage.maximum_filter(parts["test"][0].target != 255, 7, mode="constant")
    image[theirs] += 5000
    try:
        assert_same(before, batches(train, sample, transforms))
    finally:
        image[theirs] -= 5000
