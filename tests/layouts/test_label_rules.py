import numpy as np
import pytest
from layouts.trees import mask, named, pairs, photos, save
from PIL import Image

import pixmill as pm
from pixmill import formats
from pixmill.labels import IGNORED, Labels, count_ids

PHOTO, CUBE = 3, 8


def scene(bands, ids, **options):
    return pm.Dataset.from_arrays([np.zeros((1, len(ids), bands))], [np.array([ids])], **options)


@pytest.mark.parametrize(
    ("bands", "stored", "options", "classes", "train"),
    [
        (PHOTO, [0, 2, 255], {}, "0 1 2", [0, 2, 255]),
        (PHOTO, [0, 255], {}, "0 255", [0, 1]),
        (PHOTO, [0, 255], {"classes": ["a", "b"]}, "a b", [0, 1]),
        (PHOTO, [0, 255], {"ignore": [255]}, "0", [0, 255]),
        (PHOTO, [0, 128, 255], {"ignore": ["128"]}, "0 255", [0, 255, 1]),
        (PHOTO, [0, 128, 255], {"classes": ["a", "b", "c"]}, "a b c", [0, 1, 2]),
        (PHOTO, [0, 128, 255], {"classes": {"0": "a", "128": "b", "255": "a"}}, "a b", [0, 1, 0]),
        (PHOTO, [0, 1, 255], {"classes": ["a", "b", "c"]}, "a b c", [0, 1, 255]),
        (PHOTO, [0, 1, 2], {"ignore": [1]}, "0 2", [0, 255, 1]),
        (PHOTO, [0, 1, 2], {"classes": ["a", "b"], "ignore": [0]}, "a b", [255, 0, 1]),
        (PHOTO, [0, 1, 2], {"classes": ["a", "b", "c"], "ignore": [0]}, "b c", [255, 0, 1]),
        (PHOTO, [0, 1, 2], {"classes": ["a", "b", "c"], "ignore": ["c"]}, "a b", [0, 1, 255]),
        (PHOTO, [0, 1, 11], {"classes": ["a", "b"], "ignore": [11]}, "a b", [0, 1, 255]),
        (PHOTO, [0, 7, 9], {"classes": {7: 1, 9: 0, 0: None}}, "0 1", [255, 1, 0]),
        (PHOTO, [-1, 0, 1], {"ignore": [-1]}, "0 1", [255, 0, 1]),
        (CUBE, [0, 1, 10, 14], {}, "1 10 14", [255, 0, 1, 2]),
        (CUBE, [0, 5], {}, "0 5", [0, 1]),
        (CUBE, [0, 1, 10], {"ignore": []}, "0 1 10", [0, 1, 2]),
        (CUBE, [0, 1, 10], {"ignore": [1]}, "10", [255, 255, 0]),
        (CUBE, [0, 1, 10], {"classes": ["a", "b"]}, "a b", [255, 0, 1]),
        (CUBE, [0, 1, 2], {"classes": ["Undefined", "a", "b"]}, "a b", [255, 0, 1]),
        (CUBE, [0, 1, 10], {"classes": {1: "a", 10: "a"}}, "a", [255, 0, 0]),
    ],
)
def test_rules(bands, stored, options, classes, train):
    data = scene(bands, stored, **options)
    assert (data.classes, data[0].target[0].tolist()) == (classes.split(), train)
    assert data.class_counts().tolist() == [train.count(i) for i in range(len(data.classes))]


@pytest.mark.parametrize(
    ("bands", "stored", "options", "words"),
    [
        (PHOTO, [0, 128, 255], {}, "grey levels.*classes="),
        (PHOTO, [0, 38, 75], {}, "grey levels"),
        (PHOTO, [0, 1, 2, 253, 254, 255], {}, "JPEG"),
        (PHOTO, [0, 1, 65535], {}, "classes="),
        (PHOTO, [-1, 0, 1], {}, r"ignore=\[-1\]"),
        (PHOTO, [0, 1, 2], {"classes": ["a", "b"]}, "id 2.*does not know"),
        (PHOTO, [0, 1, 2], {"classes": {0: "a", 1: "b"}}, "id 2.*does not know"),
        (PHOTO, [0, 255], {"classes": {0: "a", 1: "b"}}, "Name 0 and 255"),
        (PHOTO, [0, 1], {"ignore": ["sky"]}, "no class 'sky'"),
        (CUBE, [0, 1, 2], {"classes": ["a", "b", "c"]}, "lists the 3 names"),
    ],
)
def test_what_cannot_be_known_is_refused(bands, stored, options, words):
    with pytest.raises(pm.DataError, match=words):
        scene(bands, stored, **options)[0]


def test_more_than_255_classes():
    data = scene(PHOTO, list(range(300)), ignore=[299])
    assert (data.ignore_index, data[0].target[0, [255, 299]].tolist()) == (-100, [255, -100])


@pytest.mark.parametrize(
    ("options", "classes", "expected"),
    [
        ({"classes": ["Owl", "fox", "ant", "bee"]}, "Owl fox ant bee", "ant bee Owl"),
        ({"classes": ["a", "b", "c"]}, "a b c", "a b c"),
        ({"classes": {"ant": "insect", "bee": "insect"}}, "insect owl", "insect insect owl"),
        ({"classes": {"ant": None}}, "bee owl", "bee owl"),
        ({"classes": ["owl", "ant"], "ignore": "bee"}, "owl ant", "ant owl"),
    ],
)
def test_named_classes(tmp_path, options, classes, expected):
    data = pm.open(photos(tmp_path, "ant/1.png", "bee/1.png", "owl/1.png"), **options)
    assert (data.classes, list(named(data, tmp_path).values())) == (classes.split(), expected.split())


def test_a_misspelt_list_does_not_shift_the_classes(tmp_path):
    with pytest.raises(pm.DataError, match="List every class"):
        pm.open(photos(tmp_path, "ant/1.png", "bee/1.png"), classes=["bee", "annt"])


def test_masks_are_scanned_once_and_a_bad_one_spoils_only_itself(tmp_path, monkeypatch):
    pairs(tmp_path, [0, 1], [0, 2], [1])
    read, reads = formats.read_labels, []
    monkeypatch.setattr(formats, "read_labels", lambda *given, **named: reads.append(given) or read(*given, **named))
    data = pm.open(tmp_path)
    assert not reads
    assert (data.class_counts().tolist(), len(reads)) == ([24, 36, 12], 3)
    (tmp_path / "masks/0.png").write_bytes(b"")
    (tmp_path / "images/0.png").write_bytes(b"")
    data = pm.open(tmp_path)
    assert data[1].target.max() == 2
    with pytest.raises(pm.DataError, match=r"0\.png"):
        data[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "name,r,g,b\nsea,0,64,200\nsand,200,64,0\n"),
        ("c.csv", "Legend\n\nid;Blue;Green;Red;Class\n1;200;64;0;sea\n2;0;64;200.0;sand\n"),
        ("c.csv", "class,hex\nsea,0040C8\nsand,#c84000\n"),
        ("c.txt", "0 64 200\tsea\n200 64 0\t\tsand\n"),
        ("c.txt", "# label:color_rgb:parts:actions\nsea:0,64,200::\nsand:200,64,0::\n"),
        ("c.json", '{"classes": [{"title": "sea", "color": "#0040C8"}, {"title": "sand", "color": [200, 64, 0]}]}'),
    ],
)
def test_colour_tables_serve_rgb_and_palette_masks(tmp_path, name, text):
    root, colours = pairs(tmp_path / "data", [0], [0]), np.uint8([[0, 64, 200], [200, 64, 0]])
    save(root / "masks/0.png", colours[mask(1, 0)])
    indexed = Image.fromarray(mask(0, 1).astype(np.uint8))
    indexed.putpalette(colours[::-1].tobytes())
    indexed.save(root / "masks/1.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(pm.DataError, match="colour table"):
        pm.open(root)[1]
    for options in ({"labels": tmp_path / name}, {"classes": {"#0040C8": "sea", (200, 64, 0): "sand"}}):
        data = pm.open(root, **options)
        assert (data.classes, [s.target[0, :2].tolist() for s in data]) == (["sea", "sand"], [[1, 0], [1, 0]])


@pytest.mark.parametrize(("dtype", "keys"), [("u1", [7, 3, 255]), ("i4", [0xC84000, 0, 5]), (">u2", [9, 300, 2])])
def test_large_masks_agree_with_numpy(dtype, keys):
    labels = Labels(("a", "b"), dict(zip(keys, [0, 1, IGNORED], strict=True)))
    which = np.random.default_rng(0).integers(0, 3, (300, 200)).T
    stored = np.array(keys, dtype)[which]
    np.testing.assert_array_equal(labels.encode(stored, "m"), np.uint8([0, 1, 255])[which], strict=True)
    np.testing.assert_array_equal(count_ids(stored), np.unique(stored, return_counts=True))
    stored[-1, -1] = 4
    with pytest.raises(pm.DataError, match="id 4,"):
        labels.encode(stored, "m")
