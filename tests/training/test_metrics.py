import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from sklearn import metrics as sk

from pixmill.training import metrics
from pixmill.training.inference import slide
from pixmill.training.metrics import Tally


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_figures_equal_scikit_learns_with_absent_classes(monkeypatch):
    monkeypatch.setattr(metrics, "_CHUNK", 700)
    rng = np.random.default_rng(0)
    truth = rng.choice([0, 1, 2, 5], 3000, p=[0.6, 0.3, 0.07, 0.03])
    predicted = np.where(rng.random(3000) < 0.7, truth, rng.integers(4, size=3000))  # 3 is only predicted; 4 is nowhere
    found = metrics.summarise(Tally.of(rng.integers(20, size=3000), truth, predicted), list("abcdef"), masks=True)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(truth, predicted))
    assert found["average_accuracy"] == pytest.approx(sk.balanced_accuracy_score(truth, predicted))
    assert found["kappa"] == pytest.approx(sk.cohen_kappa_score(truth, predicted))
    assert found["miou"] == pytest.approx(sk.jaccard_score(truth, predicted, average="macro"))
    assert found["dice"] == pytest.approx(sk.f1_score(truth, predicted, average="macro"))
    assert found["confusion"] == sk.confusion_matrix(truth, predicted, labels=range(6)).tolist()
    recalls = sk.recall_score(truth, predicted, labels=[0, 1, 2, 5], average=None)
    assert [found["recall"][name] for name in "abcf"] == pytest.approx(recalls)
    assert found["class_dice"]["b"] == pytest.approx(sk.f1_score(truth == 1, predicted == 1))
    assert found["recall"]["d"] is None and found["iou"]["d"] == 0 and found["iou"]["e"] is None


@pytest.mark.parametrize(("classes", "positive"), [(["benign", "malignant"], 1), (["melanoma", "Normal"], 0)])
def test_two_classes_with_tied_scores(classes, positive):
    rng = np.random.default_rng(1)
    truth = rng.integers(2, size=400)
    score = (rng.normal(0.35 + 0.3 * truth, 0.2)).round(1)
    predicted = (score > 0.5).astype(int)
    found = metrics.summarise(Tally.of(np.arange(400), truth, predicted, score), classes, masks=False)
    assert found["auc"] == pytest.approx(sk.roc_auc_score(truth, score))
    assert found["sensitivity"] == pytest.approx(sk.recall_score(truth, predicted, pos_label=positive))
    assert found["specificity"] == pytest.approx(sk.recall_score(truth, predicted, pos_label=1 - positive))
    assert found["intervals"]["auc"][0] < found["auc"] < found["intervals"]["auc"][1]


def test_one_class_present_leaves_figures_undefined():
    ones = np.ones(5, int)
    found = metrics.summarise(Tally.of(np.arange(5), ones, ones, ones * 0.9), ["a", "b"], masks=False)
    assert (found["accuracy"], found["auc"], found["kappa"], found["specificity"]) == (1, None, None, None)


def test_an_interval_is_as_wide_as_its_independent_units_allow():
    right = np.repeat(np.arange(100) < 80, 25).astype(int)

    def width(unit):
        low, high = metrics.summarise(Tally.of(unit, right * 0 + 1, right), list("abc"), False)["intervals"]["accuracy"]
        return high - low

    assert width(np.arange(2500)) == pytest.approx(2 * 1.96 * np.sqrt(0.16 / 2500), rel=0.15)
    assert width(np.arange(2500) // 25) == pytest.approx(2 * 1.96 * np.sqrt(0.16 / 100), rel=0.15)


def test_a_perfect_score_on_few_images_is_not_certain():
    truth = (np.arange(12) < 3).astype(int)
    found = metrics.summarise(Tally.of(np.arange(12), truth, truth), ["a", "b"], masks=False)["intervals"]
    assert found["accuracy"] == pytest.approx(list(binomtest(12, 12).proportion_ci()))
    assert found["sensitivity"] == pytest.approx(list(binomtest(3, 3).proportion_ci()))


@pytest.mark.parametrize("size", [(5, 70), (33, 16), (9, 20, 41)])
def test_sliding_windows_give_what_one_pass_gives(size):
    x, seen = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0)), set()

    def model(window):
        seen.update(window.shape[2:])
        return window.softmax(1)

    torch.testing.assert_close(slide(model, x, [8] * len(size), [16] * len(size)), x.softmax(1)[0])
    assert 8 <= min(seen) <= max(seen) <= 16


def test_overlaps_are_blended_without_a_seam():
    answers = iter([0.0, 1.0])

    def model(window):
        first = torch.full((1, 1, *window.shape[2:]), next(answers))
        return torch.cat([first, 1 - first], 1)

    row = slide(model, torch.zeros(1, 1, 4, 60), [4, 40], [4, 40])[0, 0]
    assert (row[0], row[-1]) == (0, 1) and row.diff().max() < 0.06
