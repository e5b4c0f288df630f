"""`pixmill train` with default settings on public data, beside a first try with PyTorch and timm and the goal.

python benchmarks/accuracy.py [--rows mnist,dermoscopy,camvid,pines-random,pines-halves] [--seeds 0,1,2] [--out DIR]

All rows at three seeds take about 36 minutes. The data is read from $PIXMILL_DATA.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pixmill as pm


def pines(root):
    folder = root / "hyperspectral/indian_pines"
    return pm.open(folder / "Indian_pines_corrected.npy", labels=folder / "Indian_pines_gt.npy")


def mnist(root, seed):
    return [pm.split(pm.open(root / "classification/mnist"), {"train": 0.8, "test": 0.2}, seed=seed)]


def pines_random(root, seed):
    return [pm.split(pines(root), {"train": 0.1, "test": 0.9}, seed=seed, method="random")]


def pines_halves(root, seed):
    first, second = pm.split(pines(root), {"train": 0.5, "test": 0.5}, seed=seed).values()
    return [{"train": first, "test": second}, {"train": second, "test": first}]


# The data for a seed, the minutes for each training, the metric, a first try's score and the goal.
ROWS = {
    "mnist": (mnist, 1, "accuracy", 0.9905, 0.992),
    "dermoscopy": (lambda root, seed: [root / "dermoscopy/isic_224"], 4, "auc", 0.950, 0.955),
    "camvid": (lambda root, seed: [root / "segmentation/camvid"], 4, "miou", 0.567, 0.60),
    "pines-random": (pines_random, 1, "accuracy", 0.982, 0.985),
    "pines-halves": (pines_halves, 1, "accuracy", None, None),
}


def svm_accuracy(parts):
    """An RBF SVM on single spectra, with C and gamma cross-validated on the training pixels."""

    def spectra(part):
        sample = part[0]
        labelled = sample.target != part.ignore_index
        return sample.image[labelled].astype(np.float32), sample.target[labelled]

    x, y = spectra(parts["train"])
    grid = {"svc__C": [10, 100, 1000], "svc__gamma": np.array([0.2, 1]) / x.shape[1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=KFold(3, shuffle=True, random_state=0))
    return search.fit(x, y).score(*spectra(parts["test"]))


def run_row(name, root, seeds, out, scale):
    prepare, minutes, metric, first_try, goal = ROWS[name]
    scores, svms = [], []
    for seed in seeds:
        for direction, data in enumerate(prepare(root, seed)):
            started = time.perf_counter()
            result = pm.train(data, out / f"{name}-{seed}-{direction}", minutes * scale, seed=seed, force=True)
            scores.append(result["test"][metric])
            took = f"{time.perf_counter() - started:.0f} s, {result['training']['epochs']:.1f} epochs"
            if goal is None:
                svms.append(svm_accuracy(data))
                took += f"; SVM {svms[-1]:.4f}"
            print(f"  {name}, seed {seed}: {metric} {scores[-1]:.4f} ({took})", flush=True)
    peer = f"SVM {np.mean(svms):.4f}" if svms else f"first try {first_try}"
    goal = goal or np.mean(svms) + 0.05
    verdict = "reached" if np.mean(scores) >= goal else "NOT reached"
    print(
        f"{name}: mean {metric} {np.mean(scores):.4f} of {len(scores)}; {peer}; goal {goal:.4f} {verdict}", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every budget, for a quick trial")
    parser.add_argument("--out", type=Path, help="a folder to keep the runs in")
    arguments = parser.parse_args()
    rows, seeds = arguments.rows.split(","), [int(seed) for seed in arguments.seeds.split(",")]
    if unknown := set(rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in rows:
            run_row(name, Path(os.environ["PIXMILL_DATA"]), seeds, arguments.out or Path(scratch), arguments.scale)


if __name__ == "__main__":
    main()
