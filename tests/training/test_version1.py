"""Runs that release 0.1.0 wrote, with the answers that it gave. The files in version1/ are never written anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pixmill as pm
from pixmill import training

STORED = Path(__file__).with_name("version1")


def write_scene(folder):
    """Fields of two classes that noise makes hard to tell apart. NumPy never changes RandomState's numbers."""
    rng = np.random.RandomState(0)
    labels = (3 + 4 * rng.randint(2, size=(6, 7))).repeat(5, 0).repeat(5, 1).astype(np.uint8)
    cube = 1000 + labels[..., None] * rng.randint(-20, 20, 6) + rng.randint(400, size=(*labels.shape, 6))
    labels[::5] = 0
    np.save(folder / "cube.npy", cube.astype(np.uint16))
    np.save(folder / "labels.npy", labels)
    return pm.open(folder / "cube.npy", labels=folder / "labels.npy")


def labelled_noise(spec):
    rng, size = np.random.RandomState(0), [side + 5 for side in spec["size"]]
    images = rng.randint(256, size=(3, *size, spec["stored_bands"])).astype(np.uint8)
    targets = [0, 1, 2] if spec["task"] == "classification" else list(rng.randint(3, size=(3, *size)))
    return pm.Dataset.from_arrays(list(images), targets, spec["classes"])


def write_run(folder, stored):
    """A stored run.json, with weights that are too large to store made up from their stored names and shapes."""
    rng, weights = np.random.RandomState(0), {}
    for name, shape in stored["shapes"].items():
        values = np.asarray(rng.uniform(-1, 1, shape))
        if len(shape) > 1:
            values *= 2 / np.sqrt(values[0].size)
        else:
            values = values / 4 + name.endswith(("weight", "running_var"))
        weights[name] = np.asarray(values, np.float32)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "run.json").write_text(json.dumps(stored["run.json"]))


@pytest.fixture
def scene_run(tmp_path):
    write_scene(tmp_path)
    return shutil.copytree(STORED / "scene", tmp_path / "run")


def test_a_scene_run_gives_the_same_probabilities(scene_run, tmp_path):
    before = {path.name: path.read_bytes() for path in scene_run.iterdir()}
    (found,) = pm.predict(scene_run, tmp_path / "cube.npy")
    np.testing.assert_allclose(found.probabilities[..., 1], np.load(STORED / "scene_probabilities.npy"), atol=1e-4)
    assert {path.name: path.read_bytes() for path in scene_run.iterdir()} == before


def test_a_scene_runs_splits_give_the_same_scores(scene_run):
    parts, sizes = pm.open(scene_run / "splits.json").splits, training.load_run(scene_run).spec.split["sizes"]
    assert [parts[name].class_counts().sum() for name in ("train", "test")] == [sizes["train"], sizes["test"]]
    found, stored = pm.evaluate(scene_run, parts["test"]), json.loads((scene_run / "metrics.json").read_text())["test"]
    np.testing.assert_allclose(found["confusion"], stored["confusion"], atol=1)  # a pixel may lie on the fence
    assert found["loss"] == pytest.approx(stored["loss"], abs=2e-4)


def test_labels_settle_a_cubes_axes_in_prediction_too(scene_run, tmp_path):
    np.save(tmp_path / "bands_first.npy", np.load(tmp_path / "cube.npy").transpose(2, 0, 1))
    (found,) = pm.predict(scene_run, tmp_path / "bands_first.npy", labels=tmp_path / "labels.npy")
    np.testing.assert_allclose(found.probabilities[..., 1], np.load(STORED / "scene_probabilities.npy"), atol=1e-4)


@pytest.mark.parametrize("name", ["small-cnn", "unet-3d", "encoder-decoder"])
def test_the_other_networks_give_the_same_losses(name, tmp_path):
    stored = json.loads((STORED / f"{name}.json").read_text())
    write_run(tmp_path, stored)
    found = training.predictions(tmp_path, labelled_noise(stored["run.json"]))
    assert [one.loss for one in found] == pytest.approx(stored["losses"], rel=1e-3)
