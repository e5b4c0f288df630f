from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from split_builders import HALVES, covered, field_map, labelled, scenes

import pixmill as pm
from pixmill.splitting import anneal, drawing, space


@pytest.fixture
def brief(monkeypatch):
    """A short search: what it must keep does not depend on how long it runs."""
    monkeypatch.setattr(anneal, "WORK", 2e7)


def assert_apart(masks, patch):
    for a, b in combinations([covered(mask, patch) for mask in masks], 2):
        assert a and b and not a & b


@pytest.mark.parametrize("seed", range(24))
def test_no_patch_of_one_part_touches_another(seed, brief, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 3 == 0:
        monkeypatch.setattr(space, "CELLS", 150)  # the way that large maps take
    shape, patch = tuple(rng.integers(30, 56, 2)), int(rng.integers(1, 9))
    labels = rng.integers(0, 4, shape) if seed % 8 == 1 else field_map(seed, shape)
    shares = dict(zip(["train", "test", "val"], rng.dirichlet([8] * int(rng.integers(2, 4))), strict=False))
    parts = pm.split(scenes(labels), shares, patch, seed, "fields" if seed % 4 == 2 else "auto")
    assert_apart([labelled(part) for part in parts.values()], patch)
    for part in parts.values():
        assert (part[0].target[labelled(part)] == labels[labelled(part)] - 1).all()
        assert (part.patch, part.leaky, part.training) == (patch, False, parts["train"])


@pytest.mark.parametrize("patch", [3, 7])
def test_the_loaders_patches_of_two_parts_share_no_pixel(patch, brief):
    labels = field_map(7)
    numbers = np.arange(labels.size, dtype=np.float32).reshape(*labels.shape, 1).repeat(5, axis=2)
    parts = pm.split(pm.Dataset.from_arrays([numbers], [labels]), HALVES, patch)
    loaders = (pm.Loader(part, pm.Pixels(patch), normalize=None, output="numpy") for part in parts.values())
    train, test = ({number for x, _ in loader for number in np.unique(x).tolist()} for loader in loaders)
    assert train and test and not train & test


def test_two_even_classes_cost_one_straight_cut():
    labels = np.repeat([[1], [2]], 10, axis=0).repeat(100, axis=1)
    report = pm.split(scenes(labels), HALVES, patch=5).report()
    assert (report.lost, report.counts) == (4 * 20, {"train": [480, 480], "test": [480, 480]})


def test_a_large_map_keeps_its_shares_and_its_small_classes(brief):
    labels = field_map(0, (600, 500), fields=300)
    labels[301:304, 201:221] = 5
    parts = pm.split(scenes(labels), {"train": 0.7, "test": 0.3})
    train, test = (labelled(part) for part in parts.values())
    assert ndimage.distance_transform_cdt(~train, "chessboard")[test].min() == 11
    assert test.sum() / (train | test).sum() == pytest.approx(0.3, abs=0.01)
    assert (train | test).sum() > 0.95 * np.count_nonzero(labels)
    assert set(labels[train]) == set(labels[test]) == {1, 2, 3, 4, 5}


def test_classes_that_cannot_be_split_train_and_are_named():
    labels = np.zeros((30, 60), int)
    labels[:10], labels[20:23, 5:8], labels[25, [30, 50]] = 1, 2, 3
    parts = pm.split(scenes(labels, classes={1: "wide", 2: "small", 3: "pair"}), {"test": 0.6, "train": 0.4}, 5)
    report = parts.report()
    assert report.counts["train"][1:] == [9, 1]
    assert report.absent == {"train": [], "test": ["small"]}
    assert report.thin == {"train": ["pair"], "test": ["pair"]}
    assert "Classes not in test: small." in str(report)


def test_a_seed_gives_one_split(brief):
    first, again, other = (labelled(pm.split(scenes(field_map(0)), HALVES, 3, seed)["test"]) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("cells", [space.CELLS, 200])
def test_fields_stay_whole(cells, brief, monkeypatch):
    monkeypatch.setattr(space, "CELLS", cells)
    labels = field_map(1, fields=60, classes=9)
    parts = pm.split(scenes(labels), HALVES, 3, method="fields")
    for label in range(1, 10):
        fields = ndimage.label(labels == label, np.ones((3, 3)))[0]
        assert set(fields[labelled(parts["train"])]) & set(fields[labelled(parts["test"])]) <= {0}
    assert parts.report().leakage["test"].fields == 0
    assert parts.report().shares["test"] == pytest.approx(0.5, abs=0.05)


def test_validation_carved_from_training_is_clear_of_the_test(brief):
    outer = pm.split(scenes(field_map(2)), HALVES, 5)
    inner = pm.split(outer["train"], {"train": 0.8, "val": 0.2})
    assert_apart([labelled(part) for part in (*inner.values(), outer["test"])], 5)
    assert (inner["val"].patch, inner["val"].leaky, inner["val"].training) == (5, False, inner["train"])
    halves = pm.split(outer["test"], {"val": 0.5, "test": 0.5})
    assert (labelled(halves["val"].training) == labelled(outer["train"])).all()
    scattered = pm.split(outer["train"], HALVES, method="random")["test"]
    assert (scattered.patch, scattered.leaky) == (5, True)
    with pytest.raises(ValueError, match="only for patches up to 5"):
        pm.split(outer["train"], HALVES, 7)


def test_the_random_method_is_stratified_and_marked():
    labels = field_map(3)
    parts = pm.split(scenes(labels), {"train": 0.1, "test": 0.9}, method="random")
    train, test = (labelled(part) for part in parts.values())
    assert ((train ^ test) == (labels > 0)).all()
    assert np.abs(np.bincount(labels[train])[1:] - 0.1 * np.bincount(labels.ravel())[1:]).max() < 2
    assert parts.report().leaky and parts.report().leakage["test"].fraction > 0.99
    for part in (*parts.values(), *pm.split(parts["train"], {"train": 0.8, "val": 0.2}).values()):
        assert (part.patch, part.leaky) == (None, True)


def test_pixels_without_data_are_in_no_part(brief):
    labels = field_map(4)
    cube = np.ones((*labels.shape, 5), np.float32)
    cube[:8], cube[8:, :, 0] = -9, np.nan
    data = pm.Dataset.from_arrays([pm.Raster(cube, nodata=-9)], [labels])
    parts = pm.split(data, HALVES, 1)
    kept = labelled(parts["train"]) | labelled(parts["test"])
    assert not kept[:8].any() and (kept[8:] == (labels[8:] > 0)).all()
    assert parts.report().lost == 0


def test_a_few_scenes_are_split_in_space_unless_they_share_a_group(brief):
    maps = [field_map(0), field_map(1, (30, 60)), field_map(2, (20, 20))]
    parts = pm.split(scenes(*maps), HALVES, 5)
    for row in set(parts["train"].rows) & set(parts["test"].rows):
        assert_apart([labelled(part, part.rows.tolist().index(row)) for part in parts.values()], 5)
    assert parts.report().shares["test"] == pytest.approx(0.5, abs=0.02)
    grouped = scenes(*maps, groups=["a", "b", "a"])
    assert sorted(part.rows.tolist() for part in pm.split(grouped, HALVES).values()) == [[0, 2], [1]]
    with pytest.raises(ValueError, match="share a group"):
        pm.split(grouped, HALVES, method="space")


@pytest.mark.parametrize("method", ["auto", "fields"])
def test_folds_keep_the_gap_and_test_no_pixel_twice(method, brief):
    labels = field_map(5, fields=50)
    labels[:2, :2] = 5
    folds = pm.folds(scenes(labels), 3, patch=3, method=method)
    for fold in folds:
        assert_apart([labelled(part) for part in fold.values()], 3)
        assert set(labels[labelled(fold["test"])]) <= set(labels[labelled(fold["train"])])
        if method == "fields":
            assert fold.report().leakage["test"].fields == 0
    times = sum(labelled(fold["test"]).astype(int) for fold in folds)
    assert times.max() == 1 and times.sum() > 0.7 * np.count_nonzero(labels)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_in_one_field_does_not_leave_a_fold_with_nothing_to_test(seed, brief):
    labels = np.zeros((14, 56), int)
    labels[:, :42] = 1 + np.arange(14)[:, None] // 7
    labels[:, 46:] = 3
    sizes = [fold["test"].class_counts().sum() for fold in pm.folds(scenes(labels), 3, patch=9, seed=seed)]
    assert min(sizes) > 0.7 * max(sizes)


def test_a_users_map_is_kept_and_measured(tmp_path, caplog):
    data = scenes(np.tile([[1], [2]], (5, 20)))
    columns = np.indices((10, 20))[1]
    np.save(tmp_path / "left.npy", 7 * (columns < 10))
    parts = pm.split(data, {"train": tmp_path / "left.npy", "test": None}, patch=5)
    assert (labelled(parts["test"]) == (columns >= 10)).all() and parts["test"].leaky
    assert "40.0%" in caplog.text
    parts = pm.split(data, {"train": columns < 10, "test": columns >= 14}, patch=5)
    assert (parts["test"].leaky, parts["test"].patch, parts.report().lost) == (False, 5, 40)
    with pytest.raises(ValueError, match="10 labelled pixels in both"):
        pm.split(data, {"train": columns < 10, "test": columns >= 9})
    with pytest.raises(pm.DataError, match="20 x 10"):
        pm.split(data, {"train": columns.T, "test": None})


def test_what_cannot_be_divided_is_refused(brief):
    with pytest.raises(ValueError, match="no room for 2 parts with patch=11"):
        pm.split(scenes(field_map(0, (10, 10))), HALVES)
    with pytest.raises(ValueError, match="Volumes are split whole"):
        pm.split(pm.Dataset.from_arrays([np.zeros((4, 4, 4, 1))], [np.ones((4, 4, 4), int)]), HALVES)


def test_the_map_shows_each_part_in_its_colour(tmp_path, brief):
    parts = pm.split(scenes(field_map(6)), {"train": 0.75, "test": 0.25}, 3)
    parts.draw(tmp_path / "map.png")
    picture = np.asarray(Image.open(tmp_path / "map.png"))[drawing.LINE :]
    parts_panel = picture[:, picture.shape[1] // 2 :]
    for part, colour in zip(parts.values(), drawing.PARTS, strict=False):
        assert (parts_panel == colour).all(axis=2).sum() == labelled(part).sum() * 12**2
    with pytest.raises(FileExistsError):
        parts.draw(tmp_path / "map.png")


@pytest.mark.parametrize(("patch", "lost", "classes"), [(11, 0.17, 13), (5, 0.06, 16)])
def test_indian_pines_loses_little(real_data, patch, lost, classes):
    labels = np.load(real_data / "hyperspectral/indian_pines/Indian_pines_gt.npy")
    train, test = (labelled(part) for part in pm.split(scenes(labels), HALVES, patch).values())
    assert 1 - (train | test).sum() / 10249 <= lost
    assert len(set(labels[train])) == 16 and len(set(labels[test])) == classes
    assert test.sum() / (train | test).sum() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("method", "patch"), [("fields", 1), ("space", 11)])
def test_no_part_is_filled_with_a_class_that_training_lacks(method, patch):
    labels = np.zeros((6, 70), np.uint8)
    labels[:, :6], labels[:, 30:36], labels[:, 60:66] = 1, 2, 3
    data = pm.Dataset.from_arrays([np.ones((6, 70, 5))], [labels])
    with pytest.raises(ValueError, match="no room"):
        pm.split(data, HALVES, patch=patch, method=method)
