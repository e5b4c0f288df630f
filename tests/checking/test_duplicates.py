import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from smooth_pictures import picture

import pixmill as pm
from pixmill import duplicates
from pixmill.duplicates import fingerprints


def jpeg(image, quality):
    stream = io.BytesIO()
    image.save(stream, "jpeg", quality=quality)
    return Image.open(stream)


def find(*images):
    return duplicates.find(pm.Dataset.from_arrays([np.asarray(image) for image in images]))


CHANGES = {
    "exact": lambda image: image,
    "jpeg": lambda image: jpeg(image, 40),
    "smaller": lambda image: jpeg(image.resize((53, 40)), 75),
    "squashed": lambda image: image.resize((224, 224)),
    "grey": lambda image: image.convert("L"),
    **{turn.name: lambda image, turn=turn: jpeg(image.transpose(turn), 80) for turn in Image.Transpose},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_among_others(change):
    images = [picture(seed) for seed in range(70)]
    assert find(*images, CHANGES[change](images[17])) == [[17, 70]]


def test_many_copies_of_one_picture_make_one_cluster():
    original = picture(0)
    copies = [jpeg(original.transpose(n % 7), 60 + n // 7) for n in range(200)]
    assert find(*copies, *map(picture, range(1, 100))) == [list(range(200))]


def test_the_next_frame_is_no_copy():
    scene = picture(0, (400, 300))
    frame, panned, visited = scene.crop((0, 0, 384, 288)), scene.crop((4, 0, 388, 288)), scene.crop((0, 0, 384, 288))
    visited.paste((0, 0, 0), (200, 100, 212, 130))
    assert find(frame, panned, visited) == []


def test_the_same_brightness_in_another_colour_is_no_copy():
    grey = np.asarray(picture(0).convert("L"))[..., None] // 2 + 60
    assert find(*((grey + tint).astype(np.uint8) for tint in ([40, -20, 0], [-40, 20, 0]))) == []


def test_blank_and_faint_pictures_match_only_exactly():
    faint = np.random.default_rng(0).integers(9, 12, (30, 64, 64), np.uint8)
    blank = [np.full((64, 64), value, np.uint8) for value in (0, 1, 0)]
    assert find(*faint, *blank) == [[30, 32]]


def test_copies_are_found_among_thousands_of_look_alikes():
    rng = np.random.default_rng(0)
    base = np.asarray(picture(0, (24, 24)).convert("L")) * 0.6 + 50
    images = (base + np.kron(rng.normal(0, 9, (5000, 4, 4)), np.ones((6, 6)))).astype(np.uint8)
    copies = images[:100, ::-1] + rng.integers(0, 2, (100, 24, 24), np.uint8)
    found = find(*images, *copies)
    assert all(any({n, 5000 + n} <= set(cluster) for cluster in found) for n in range(100))
    assert sum(map(len, found)) < 210


@pytest.mark.parametrize("shape", [(9, 8, 30), (6, 9, 8, 1)])
def test_cubes_and_volumes_are_copies_when_their_values_are_equal(shape):
    values = np.random.default_rng(0).integers(0, 250, shape).astype(np.uint8)
    other = values.copy()
    other[3, 3, 3] += 1
    assert find(values, other, np.asfortranarray(values).astype(">i2"), values.astype(np.float32)) == [[0, 2, 3]]


@pytest.mark.parametrize("size", [(48, 72), (31, 17), (8, 9), (100, 101)])
def test_thumbnails_are_area_means_however_the_picture_is_cut_into_slabs(size, monkeypatch):
    monkeypatch.setattr(fingerprints, "_BLOCK", 200)
    pixels, side = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8), fingerprints.SIDE
    raster, prints = pm.Raster(pixels), np.zeros(1, duplicates.FINGERPRINT)
    duplicates.record(prints, 0, raster, duplicates.blocks(raster))
    fine = (pixels @ [0.299, 0.587, 0.114]).repeat(side, 0).repeat(side, 1)
    expected = fine.reshape(side, size[0], side, size[1]).mean(axis=(1, 3))
    np.testing.assert_allclose(prints["low"] + prints["step"] * prints["cells"][0], expected.ravel(), atol=0.51)


@pytest.mark.parametrize("folder", ["classification/mnist", "segmentation/camvid", "segmentation/isbi_membrane"])
def test_real_look_alikes_are_no_copies(real_data, folder):
    assert duplicates.find(pm.open(real_data / folder)) == []


def test_planted_copies_of_real_lesions_are_found(real_data):
    paths = sorted((real_data / "dermoscopy/isic_224").glob("*/*/*.jpg"))[1::2]
    images = [Image.open(path).convert("RGB") for path in paths]
    copies = [jpeg(ImageOps.mirror(image).resize((150, 150)), 50) for image in images[:100]]
    found = find(*images, *copies)
    right = [cluster for cluster in found if cluster == [cluster[0], len(images) + cluster[0]]]
    assert len(right) >= 95 and len(right) >= 0.95 * len(found)


def test_tiles_with_the_same_undeclared_no_data_border_are_no_copies():
    tiles = np.array([picture(seed).convert("L") for seed in range(3)], np.float32) / 255
    tiles[:, :20] = -9999
    assert find(*tiles, tiles[0, ::-1]) == [[0, 3]]
