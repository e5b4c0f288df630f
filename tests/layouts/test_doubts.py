"""Label columns that hold measurements, or several labels in a cell."""

import csv
import json

import numpy as np
import pytest
from layouts.trees import save

import pixmill as pm


def table(root, labels):
    for number in range(len(labels)):
        save(root / f"p{number}.png", np.full((4, 6), number))
    with open(root / "table.csv", "w", newline="") as file:
        csv.writer(file).writerows([("image", "score"), *((f"p{at}.png", own) for at, own in enumerate(labels))])
    return root


def labels_of(data):
    return [data.classes[i] for i in data.ids]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["0.13", "2", "-0.57", "1e-3"], "fractions"),
        (["0,13", "0,57", "NA", "1,25"], "fractions"),
        (["12.5%", "40%", "7%", "not measured"], "fractions"),
        (["cat|dog", "dog|bird", "fish"], "several labels"),
        (["cat; dog", "cat", "bird"], "several labels"),
        (["cat, dog", "cat", "dog"], "several labels"),
        (["['cat', 'dog']", "['dog']", "[]"], "several labels"),
        (["16 0", "7 1 2", "5"], "several labels"),
        (["1,3", "1", "3"], "several labels"),
    ],
)
def test_what_is_not_one_class_is_refused_unless_the_classes_are_named(tmp_path, caplog, labels, cause):
    with pytest.raises(pm.DataError, match=f"table.csv has 'score' as its label.*{cause}.*classes="):
        pm.open(table(tmp_path, labels), target="score")
    assert "bad-labels" in [finding.code for finding in pm.check(tmp_path).errors]
    assert labels_of(pm.open(tmp_path, classes=labels)) == labels
    assert not caplog.text


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["0", "0.5", "1"] * 2, "fractions"),
        (["scab rust", "scab", "rust"], "several labels"),
        (["animal|cat", "animal|dog", "plant|oak"], "several labels"),
    ],
)
def test_what_may_be_classes_opens_with_a_warning(tmp_path, caplog, labels, cause):
    assert labels_of(pm.open(table(tmp_path, labels))) == labels
    assert cause in caplog.text


@pytest.mark.parametrize(
    "labels",
    [["tench, Tinca tinca", "missile", "projectile, missile"], ["stage 1.5", "stage 2"], ["-1", "1"], ["AC/DC", "a b"]],
)
def test_names_are_not_questioned(tmp_path, caplog, labels):
    assert labels_of(pm.open(table(tmp_path, labels))) == labels
    assert not caplog.text


def test_a_split_that_names_no_classes_opens_with_a_warning(tmp_path, caplog):
    labels, path = ["0.1", "0.2", "0.3", "0.4"], tmp_path / "splits.json"
    parts = pm.split(pm.open(table(tmp_path / "data", labels), classes=labels), {"train": 0.5, "test": 0.5})
    parts.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"options": {}}))
    assert labels_of(pm.open(path).splits["train"]) == labels_of(parts["train"])
    assert "fractions" in caplog.text
