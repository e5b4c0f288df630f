import numpy as np
import pytest
from split_builders import HALVES, noise

import pixmill as pm
from pixmill.splitting.stratify import stratify

THIRDS = {"train": 0.7, "val": 0.1, "test": 0.2}


def sides(parts, count):
    """Each item's part, where every item is in exactly one."""
    rows = np.concatenate([part.rows for part in parts.values()])
    assert sorted(rows) == list(range(count))
    return np.repeat(list(parts), [len(part) for part in parts.values()])[np.argsort(rows)]


@pytest.mark.parametrize("seed", range(3))
def test_each_class_is_split_by_the_shares(seed):
    ids = np.repeat([0, 1, 2], [100, 30, 10])
    parts = pm.split(pm.Dataset.from_arrays(noise(140), ids), THIRDS, seed=seed)
    side = sides(parts, 140)
    assert [np.bincount(ids[side == name]).tolist() for name in THIRDS] == [[70, 21, 7], [10, 3, 1], [20, 6, 2]]
    assert parts["test"].training is parts["train"]
    assert "Group leakage is unknown" in str(parts.report())


def test_a_seed_gives_one_split():
    data = pm.Dataset.from_arrays(noise(30), np.arange(30) % 2)
    first, again, other = (pm.split(data, HALVES, seed=seed)["test"].rows.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", range(8))
def test_chains_of_groups_and_copies_stay_on_one_side(seed):
    pictures = noise(40)
    pictures[2], pictures[39] = pictures[1], pictures[4]
    groups = [str(i // 2) for i in range(30)] + [""] * 10
    parts = pm.split(pm.Dataset.from_arrays(pictures, np.arange(40) % 3, groups=groups), HALVES, seed=seed)
    side = sides(parts, 40)
    assert (side[0:30:2] == side[1:30:2]).all() and side[1] == side[2] and side[39] == side[4]
    assert len(parts["test"]) == 20
    assert parts.report().leakage["test"].groups == 0


@pytest.mark.parametrize("seed", range(5))
def test_no_part_is_empty_and_a_lone_item_trains(seed):
    data = pm.Dataset.from_arrays(noise(5), [0, 0, 0, 1, 2])
    parts = pm.split(data, {"test": 0.9, "val": 0.01, "train": 0.09}, seed=seed)
    assert [sorted(part.ids) for part in parts.values()] == [[0], [0], [0, 1, 2]]


def test_many_small_classes_keep_the_overall_shares():
    ids = np.arange(3000) // 3
    side = stratify(np.arange(3000), np.arange(3000), ids, np.array([0.9, 0.1]), 0, seed=0)
    assert side.mean() == pytest.approx(0.1, abs=0.03)
    assert len(set(ids[side == 0])) == 1000


def test_large_groups_reach_the_test_as_often_as_small_ones():
    sizes = np.random.default_rng(0).choice([1, 8], 20_000)
    units = np.repeat(np.arange(20_000), sizes)
    side = stratify(units, np.arange(len(units)), units % 7, np.array([0.8, 0.2]), 0, seed=0)
    for size in (1, 8):
        assert side[sizes[units] == size].mean() == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("shape", [(16, 16), (4, 16, 16)])
def test_pairs_are_stratified_by_the_classes_they_hold(shape):
    masks = np.zeros((20, *shape), np.uint8)
    masks[:10, 0], masks[8:12, 1], masks[[0, 19], 2] = 1, 2, 3
    images = list(np.random.default_rng(0).random((20, *shape, 1)))
    parts = pm.split(pm.Dataset.from_arrays(images, list(masks)), HALVES, patch=5)
    assert parts["test"].regions is None
    assert [sum(label in sample.target for sample in parts["test"]) for label in range(4)] == [10, 5, 2, 1]


def test_unlabelled_items_are_split_too():
    assert [len(part) for part in pm.split(pm.Dataset.from_arrays(noise(10)), {"a": 80, "b": 20}).values()] == [8, 2]


def test_folds_test_each_item_once_and_keep_groups():
    groups = np.arange(60) // 3
    folds = pm.folds(pm.Dataset.from_arrays(noise(60), groups % 2, groups=groups), 5)
    assert sorted(row for fold in folds for row in fold["test"].rows) == list(range(60))
    for fold in folds:
        side = sides(fold, 60)
        assert not set(groups[side == "train"]) & set(groups[side == "test"])
        assert fold["test"].class_counts().tolist() == [6, 6]


def test_the_random_method_ignores_groups_and_says_so():
    data = pm.Dataset.from_arrays(noise(20), [0] * 20, groups=["one"] * 20)
    parts = pm.split(data, HALVES, method="random")
    assert parts.report().leakage["test"].fraction == 1 and parts["test"].leaky
    with pytest.raises(ValueError, match="tie them into 1"):
        pm.split(data, HALVES)


def test_pooling_official_splits_is_announced(caplog):
    data = pm.Dataset.from_arrays(noise(20), [0, 1] * 10, splits=["train"] * 12 + ["test"] * 8)
    carved = pm.split(data.splits["train"], {"train": 0.5, "val": 0.5})
    assert not caplog.text and max(*carved["train"].rows, *carved["val"].rows) == 11
    pm.split(data, HALVES)
    assert "samples of test may now train" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shares": {"train": 0.5, "test": 0.2}}, "add up to 1"),
        ({"shares": {"train": 1.5, "test": -0.5}}, "above 0"),
        ({"shares": {"train": 1.0, "test": float("nan")}}, "above 0"),
        ({"shares": [0.5, 0.5]}, "Name the parts"),
        ({"patch": 0}, "whole number from 1"),
        ({"seed": -1}, "seed"),
        ({"method": "blocks"}, "one of auto"),
        ({"method": "space"}, "label rasters"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        pm.split(pm.Dataset.from_arrays(noise(4), [0, 1, 0, 1]), **{"shares": HALVES} | options)


@pytest.mark.parametrize("name", ["Train", "training", "train_set"])
def test_the_training_part_is_known_by_any_usual_name(name):
    parts = pm.split(pm.Dataset.from_arrays(noise(11), [0] * 10 + [1]), {"testing": 0.8, name: 0.2})
    assert 1 in parts[name].ids and list(parts.report().leakage) == ["testing"]
