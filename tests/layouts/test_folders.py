import gzip
import pickle
import struct

import numpy as np
import pytest
from layouts.trees import named, photos, sizes

import pixmill as pm
from pixmill import formats
from pixmill.layouts import survey


def test_class_folders_leave_out_clutter_and_decode_nothing(tmp_path, monkeypatch):
    photos(tmp_path, "Käse/a.PNG", "oak/b.jpg", "oak/day 2/c.png", "oak/.hidden/d.png", "__MACOSX/oak/e.png")
    (tmp_path / "oak/Thumbs.db").write_bytes(b"x")
    (tmp_path / "oak/loop").symlink_to(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(formats, "read_raster")
        data = pm.open(tmp_path)
        assert data.classes == ["Käse", "oak"]
    expected = {"Käse/a.PNG": "Käse", "oak/b.jpg": "oak", "oak/day 2/c.png": "oak"}
    assert named(data, tmp_path) == named(pickle.loads(pickle.dumps(data)), tmp_path) == expected


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "test/{}"),
        ("archive/data/Training/{}", "archive/data/Testing/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("Train set/images/{}", "Test set/images/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_splits_are_found_however_they_nest(tmp_path, train, test):
    photos(tmp_path, *(f"{train.format(name)}/1.png" for name in ("ant", "bee")), f"{test.format('bee')}/1.png")
    photos(tmp_path, f"{test.format('ant')}/1.png", f"{test.format('ant')}/2.png")
    data = pm.open(tmp_path)
    assert (data.classes, sizes(data)) == (["ant", "bee"], {"train": 2, "test": 3})
    assert data.splits["test"].class_counts().tolist() == [2, 1]


@pytest.mark.parametrize(
    "classes",
    [["bus", "test tube", "train"], ["1", "2", "10"], ["with_mask", "without_mask"], ["face", "mask"]],
)
def test_folders_that_only_look_like_something_else_are_classes(tmp_path, classes):
    data = pm.open(photos(tmp_path, *(f"{name}/{number}.jpg" for name in classes for number in range(2))))
    assert (data.classes, data.splits) == (classes, {})


def test_a_class_keeps_its_id_in_another_letter_case_or_when_others_are_absent(tmp_path):
    data = pm.open(photos(tmp_path, "train/ant/a.png", "train/bee/b.png", "valid/Bee/c.png"))
    assert (data.classes, data.splits["val"][0].target) == (["ant", "bee"], 1)


def test_an_unlabelled_test_folder_is_left_out_aloud(tmp_path, caplog):
    data = pm.open(photos(tmp_path, "train/ant/a.png", "train/bee/b.png", "test/c.png"))
    assert sizes(data) == {"train": 2}
    assert "c.png" in caplog.text


def test_two_levels_that_could_both_be_classes_are_refused(tmp_path):
    photos(tmp_path, *(f"{site}/{name}/1.png" for site in ("north", "south") for name in ("cat", "dog")))
    with pytest.raises(pm.DataError, match="layout="):
        pm.open(tmp_path)
    assert pm.open(tmp_path, layout="folders").classes == ["north", "south"]


def test_a_flat_folder_is_unlabelled(tmp_path):
    data = pm.open(photos(tmp_path, "all/gas_mask.jpg", "all/b10.png", "all/b2.png"))
    assert [(s.path.name, s.target) for s in data] == [("b2.png", -1), ("b10.png", -1), ("gas_mask.jpg", -1)]


@pytest.mark.parametrize(("name", "word"), [("notes.md", "no image"), ("scan.tar.bz2", "Unpack")])
def test_a_folder_without_images_says_so(tmp_path, name, word):
    (tmp_path / name).write_text("x")
    with pytest.raises(pm.DataError, match=word):
        survey(tmp_path)


def test_options_that_would_do_nothing_are_refused(tmp_path):
    photos(tmp_path, "a/1.png", "b/2.png")
    with pytest.raises(pm.DataError, match="labels="):
        pm.open(tmp_path, target="dx")
    with pytest.raises(pm.DataError, match="layout"):
        pm.open(tmp_path, layout="voc")
    with pytest.raises(TypeError, match="clases"):
        pm.open(tmp_path, clases=["a"])


def write_idx(path, array):
    raw = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte"])
def test_idx(tmp_path, pattern):
    images, ids = np.random.default_rng(0).integers(0, 256, (5, 3, 4), np.uint8), np.uint8([3, 0, 9, 1, 2])
    for split, rows in (("train", slice(3)), ("t10k", slice(3, 5))):
        write_idx(tmp_path / pattern.format(split, "images", 3), images[rows])
        write_idx(tmp_path / pattern.format(split, "labels", 1), ids[rows])
    data = pm.open(tmp_path)
    assert (sizes(data), len(data.classes), data.ids.tolist()) == ({"train": 3, "test": 2}, 10, ids.tolist())
    np.testing.assert_array_equal(data.splits["test"][1].image[..., 0], images[4])
    write_idx(tmp_path / pattern.format("t10k", "labels", 1), ids)
    with pytest.raises(pm.DataError, match="counts must match"):
        pm.open(tmp_path)


def test_a_layout_function_gets_the_same_options(tmp_path):
    def by_prefix(root):
        files = sorted(root.glob("*.png"))
        return pm.Dataset.from_files(files, [file.stem[:3] for file in files], splits=["train", "train", "test"])

    photos(tmp_path, "cat1.png", "dog1.png", "owl1.png")
    assert sizes(pm.open(tmp_path, layout=by_prefix)) == {"train": 2, "test": 1}
    data = pm.open(tmp_path, layout=by_prefix, ignore=["dog"], bands=[0])
    assert named(data, tmp_path) == {"cat1.png": "cat", "owl1.png": "owl"}
    assert (data.catalog.layout, data[0].image.shape) == ("by_prefix", (4, 6, 1))
