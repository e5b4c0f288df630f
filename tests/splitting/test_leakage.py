import numpy as np
import pytest
from scipy.spatial.distance import cdist
from split_builders import field_map, labelled, noise, scenes, write_classes

import pixmill as pm
from pixmill.splitting import Leakage


@pytest.mark.parametrize("patch", [1, 2, 3, 4, 7])
def test_overlap_equals_a_count_over_all_pairs(patch):
    parts = pm.split(scenes(field_map(0)), {"train": 0.02, "test": 0.98}, method="random")
    train, test = (np.argwhere(labelled(part)) for part in parts.values())
    leak = pm.leakage(parts["train"], parts["test"], patch)
    assert leak.samples == len(test)
    assert leak.fraction == pytest.approx((cdist(test, train, "chebyshev").min(axis=1) < patch).mean())


def test_shared_fields_are_counted_apart_from_overlap():
    labels = np.zeros((5, 30), int)
    labels[0], labels[4, 20:], labels[2, :2] = 1, 1, 2
    columns = np.indices(labels.shape)[1]
    parts = pm.split(scenes(labels), {"train": columns < 5, "test": columns >= 15}, 3)
    assert pm.leakage(parts["train"], parts["test"]) == Leakage(25, 0, 0, 0, None, 15 / 25)


def test_one_cube_with_two_label_maps_is_one_scene():
    labels, columns = np.tile([[1], [2]], (5, 20)), np.indices((10, 20))[1]
    train, test = scenes(labels * (columns < 10)), scenes(labels * (columns >= 10))
    assert pm.leakage(train, test, patch=4).fraction == pytest.approx(0.3)


def test_items_leak_through_themselves_their_copies_and_their_groups():
    pictures = noise(12)
    pictures[5] = pictures[0]
    data = pm.Dataset.from_arrays(pictures, [0] * 12, groups=["a", "b", "", "c", "d", "e", "b", "b", "", *"fgh"])
    leak = pm.leakage(data.subset(range(3)), data.subset(range(2, 12)))
    assert leak == Leakage(10, fraction=0.4, pixels=0.1, duplicates=0.1, groups=0.2, fields=None)


def test_datasets_that_were_opened_apart_are_compared(tmp_path):
    a, b = pm.open(write_classes(tmp_path / "a", 4)), pm.open(write_classes(tmp_path / "b", 10))
    assert pm.leakage(a, b) == Leakage(10, 0.4, 0, 0.4, None, None)
    assert pm.leakage(a, pm.open(tmp_path / "a")).pixels == 1


def test_two_tables_may_spell_a_group_differently():
    pictures = noise(6)
    a = pm.Dataset.from_arrays(pictures[:2], [0, 1], groups=["P1", "007"])
    b = pm.Dataset.from_arrays(pictures[2:], [0, 1, 0, 1], groups=["p1", "7.0", "P2", "70"])
    assert pm.leakage(a, b).groups == 0.5


def test_volumes_opened_separately_keep_the_axes_that_their_masks_settle(tmp_path):
    rng = np.random.default_rng(0)
    shared, *others = (rng.integers(0, 999, (20, 24, width), np.int16) for width in (28, 26, 30))
    for name, own in zip("ab", others, strict=True):
        for folder in ("images", "masks"):
            (tmp_path / name / folder).mkdir(parents=True)
        for index, volume in enumerate([shared, own]):
            np.save(tmp_path / name / f"images/{index}.npy", volume)
            np.save(tmp_path / name / f"masks/{index}.npy", (volume > 500).astype(np.uint8))
    found = pm.leakage(pm.open(tmp_path / "a"), pm.open(tmp_path / "b"))
    assert (found.samples, found.duplicates) == (2, 0.5)
