import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from split_builders import HALVES, field_map, labelled, noise, scenes, write_classes, write_scene

import pixmill as pm
from pixmill.layouts import fingerprint, saved

STORED = Path(__file__).with_name("version1")
STRIPES = np.tile([[1], [2]], (4, 16))


def names(parts):
    return {name: sorted(sample.path.name for sample in part) for name, part in parts.items()}


@pytest.fixture
def folders(tmp_path):
    pm.split(pm.open(write_classes(tmp_path / "data")), HALVES).save(tmp_path / "splits.json")
    return tmp_path


def test_items_come_back_after_a_move(tmp_path, monkeypatch):
    monkeypatch.chdir(write_classes(tmp_path / "here/data").parent)
    parts = pm.split(pm.open("data"), HALVES)
    expected = names(parts)
    parts.save("runs/splits.json")
    monkeypatch.chdir(tmp_path)
    shutil.copytree("here", "there", copy_function=shutil.copyfile)
    shutil.rmtree("here")
    os.rename("there/data/dög", "there/data/do\u0308g")  # as macOS spells it
    data = pm.open("there/runs/splits.json")
    assert names(data.splits) == expected and data.splits["test"].training is data.splits["train"]
    assert json.loads(Path("there/runs/splits.json").read_text())["source"] == "../data"


@pytest.mark.parametrize("method", ["auto", "random"])
def test_a_scene_comes_back_with_its_gap_its_mark_and_its_options(tmp_path, method):
    write_scene(tmp_path, field_map(0, (20, 24)))
    options = {"classes": {1: "a", 2: "b", 3: "c"}, "ignore": [0, np.int64(4)], "bands": range(1, 4)}
    data = pm.open(tmp_path / "cube.npy", labels=tmp_path / "truth.npy", **options)
    parts = pm.split(data, HALVES, 3, method=method)
    parts.save(tmp_path / "splits.json")
    for name, part in pm.open(tmp_path / "splits.json").splits.items():
        assert (part.patch, part.leaky, part.classes) == (parts[name].patch, parts[name].leaky, ["a", "b", "c"])
        assert (part[0].target == parts[name][0].target).all() and (part[0].image == data[0].image).all()


def test_classes_keyed_by_colour_come_back(tmp_path):
    for i, picture in enumerate(noise(4)):
        mask = np.where(picture[..., :1] > 99, np.uint8([255, 0, 9]), 0)
        for folder, array in (("images", picture), ("masks", mask)):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / f"data/{folder}/{i}.png")
    parts = pm.split(pm.open(tmp_path / "data", classes={(255, 0, 9): "roof", (0, 0, 0): "land"}), HALVES)
    parts.save(tmp_path / "splits.json")
    test = pm.open(tmp_path / "splits.json").splits["test"]
    assert test.classes == ["roof", "land"] and (test[0].target == (test[0].image[..., 0] <= 99)).all()


def test_folds_come_back(tmp_path, caplog):
    folds = pm.folds(pm.open(write_classes(tmp_path / "data")), 3)
    folds.save(path := tmp_path / "folds.json")
    assert [names(pm.open(path, fold=i).splits) for i in range(3)] == [names(fold) for fold in folds]
    assert not caplog.text and names(pm.open(path).splits) == names(folds[0]) and "this is fold 0" in caplog.text
    with pytest.raises(pm.DataError, match="no fold 3"):
        pm.open(path, fold=3)


def test_version_1_opens(tmp_path):
    write_scene(tmp_path, STRIPES)
    shutil.copy(STORED / "scene.json", tmp_path)
    parts, columns = pm.open(tmp_path / "scene.json").splits, np.indices(STRIPES.shape)[1]
    assert (labelled(parts["train"]) == (columns < 9)).all() and (labelled(parts["test"]) == (columns > 10)).all()
    assert (parts["test"].patch, parts["test"].leaky) == (3, False)

    for i in range(4):
        (folder := tmp_path / "data" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{i}.npy", np.full((2, 2, 3), i, np.uint8))
    shutil.copy(STORED / "folds.json", tmp_path)
    assert names(pm.open(tmp_path / "folds.json", fold=1).splits) == {
        "train": ["0.npy", "1.npy"],
        "test": ["2.npy", "3.npy"],
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda cats: (cats / "04.png").unlink(), "had 12 items, and now has 11"),
        (lambda cats: shutil.copy(cats / "04.png", cats / "new.png"), "now has 13"),
        (lambda cats: (cats / "04.png").rename(cats / "../dög/04.png"), r"renamed.*06\.png"),
        (lambda cats: Image.fromarray(noise(1, seed=5)[0]).save(cats / "04.png"), r"04\.png was rewritten"),
        (lambda cats: shutil.rmtree(cats.parent), "does not exist"),
    ],
)
def test_changed_files_are_noticed(folders, change, words):
    change(folders / "data/cat")
    with pytest.raises(pm.DataError, match=words):
        pm.open(folders / "splits.json")


@pytest.mark.parametrize(("name", "words"), [("truth.npy", "relabelled"), ("cube.npy", "rewritten")])
def test_one_changed_value_in_a_scene_is_noticed(tmp_path, name, words):
    pm.split(write_scene(tmp_path, STRIPES), HALVES, method="random").save(tmp_path / "splits.json")
    values = np.load(tmp_path / name)
    values[2, 5] += 1
    np.save(tmp_path / name, values)
    with pytest.raises(pm.DataError, match=words):
        pm.open(tmp_path / "splits.json")


@pytest.mark.parametrize("row", ["00.png,dog,0", "00.png,cat,9"])
def test_a_table_may_be_reordered_but_not_relabelled(tmp_path, row):
    (tmp_path / "data").mkdir()
    for i, picture in enumerate(noise(6)):
        Image.fromarray(picture).save(tmp_path / f"data/{i:02}.png")
    table, header = tmp_path / "table.csv", "image,label,patient_id"
    rows = [f"{i:02}.png,{('cat', 'dog')[i % 2]},{i // 2}" for i in range(6)]
    table.write_text("\n".join([header, *rows]))
    parts = pm.split(pm.open(tmp_path / "data", labels=table), HALVES)
    parts.save(tmp_path / "splits.json")
    table.write_text("\r\n".join([header, *reversed(rows)]))
    assert names(pm.open(tmp_path / "splits.json").splits) == names(parts)
    table.write_text("\n".join([header, row, *rows[1:]]))
    with pytest.raises(pm.DataError, match=r"00\.png was relabelled or regrouped"):
        pm.open(tmp_path / "splits.json")


def test_data_past_the_budget_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "BUDGET", 32 << 10)
    pm.split(write_scene(tmp_path, field_map(0, (100, 100))), HALVES, method="random").save(tmp_path / "splits.json")
    assert len(pm.open(tmp_path / "splits.json").splits) == 2
    np.save(tmp_path / "cube.npy", np.load(tmp_path / "cube.npy") + 1)
    with pytest.raises(pm.DataError, match="rewritten"):
        pm.open(tmp_path / "splits.json")


def test_saving_replaces_nothing_unasked_and_needs_a_path(folders):
    parts = pm.open(folders / "splits.json").splits
    before = (folders / "splits.json").read_bytes()
    with pytest.raises(FileExistsError):
        saved.save(folders / "splits.json", parts)
    saved.save(folders / "splits.json", parts, force=True)
    assert (folders / "splits.json").read_bytes() == before
    with pytest.raises(ValueError, match=r"ends in \.json"):
        saved.save(folders / "data/cat/00.png", parts, force=True)
    with pytest.raises(ValueError, match="made from arrays"):
        pm.split(scenes(STRIPES), HALVES, method="random").save(folders / "arrays.json")


def test_a_later_version_asks_for_an_upgrade(folders):
    path = folders / "splits.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(pm.DataError, match=r"version 2 .* Upgrade"):
        pm.open(path)


def damaged(text, rng):
    """The file with some bytes changed, or with one value replaced, added or removed."""
    if rng.random() < 0.3:
        at = rng.randrange(len(text))
        return text[:at] + rng.randbytes(rng.randrange(3)) + text[at + rng.choice([0, 1, 5, 10**6]) :]
    node = document = json.loads(text)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.2:
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        if rng.random() < 0.3:
            node, key = document["options"], rng.choice(["classes", "ignore", "bands", "axes", "key", "layout", "x"])
        node[key] = rng.choice(
            [
                None,
                True,
                -1,
                0,
                10**30,
                1e999,
                "",
                ".",
                "\0",
                "scene.json",
                "eJwDAAAAAAE=",
                [],
                {},
                [[]],
                {"a": 1},
                [-1],
            ]
        )
    return json.dumps(document).encode()


def test_only_data_errors_come_out_of_a_damaged_file(tmp_path):
    write_scene(tmp_path, STRIPES)
    rng, text, refused = random.Random(0), (STORED / "scene.json").read_bytes(), 0
    for _ in range(500):
        (tmp_path / "scene.json").write_bytes(damaged(text, rng))
        try:
            for part in saved.load(tmp_path / "scene.json").splits.values():
                assert part[0].target.shape == STRIPES.shape
                part.footprint(0)
        except pm.DataError:
            refused += 1
    assert refused > 350
