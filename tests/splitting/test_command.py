import json

from split_builders import field_map, labelled, write_classes, write_scene

import pixmill as pm


def test_a_scene_is_split_saved_and_drawn(cli, tmp_path):
    write_scene(tmp_path, field_map(0))
    command = ["split", "cube.npy", "--labels", "truth.npy", "--patch", 3, "--out", "splits.json", "--draw", "map.png"]
    report = json.loads(cli(*command, "--shares", "train=75%, test=25%", "--json", cwd=tmp_path).stdout)
    parts = pm.open(tmp_path / "splits.json").splits
    assert report["sizes"] == {name: labelled(part).sum() for name, part in parts.items()}
    assert report["leakage"]["test"]["fraction"] == 0 and (tmp_path / "map.png").exists()
    again = cli(*command, cwd=tmp_path)
    assert again.returncode == 1 and "--force" in again.stderr


def test_validation_is_carved_and_the_official_test_is_kept(cli, tmp_path):
    write_classes(tmp_path / "data/train", 20)
    write_classes(tmp_path / "data/test", 4)
    done = cli("split", "data", "--only", "train", "--out", "splits.json", cwd=tmp_path)
    assert "Group leakage is unknown" in done.stdout
    parts = pm.open(tmp_path / "splits.json").splits
    assert {name: len(part) for name, part in parts.items()} == {"train": 17, "val": 3, "test": 4}
    assert all("test" in sample.path.parts for sample in parts["test"])


def test_a_held_out_split_is_halved_into_val_and_test(cli, tmp_path):
    write_classes(tmp_path / "data/train", 4)
    write_classes(tmp_path / "data/val", 8)
    cli("split", "data", "--only", "val", "--out", "splits.json", cwd=tmp_path)
    parts = pm.open(tmp_path / "splits.json").splits
    assert {name: len(part) for name, part in parts.items()} == {"train": 4, "val": 4, "test": 4}
