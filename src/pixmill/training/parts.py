"""Which data trains the model, which chooses it, and which scores it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pixmill import checking, splitting
from pixmill.dataset import Dataset
from pixmill.errors import DataError, log
from pixmill.layouts.names import split_of
from pixmill.splitting import ties

_MENDED = {"duplicate-across-splits", "group-across-splits", "patch-overlap", "imbalance"}
"""Findings that training deals with: leaking items are left out, and a scene's overlap marks its scores as leaky."""
_VALIDATION = 0.1
_MOST_VALIDATION = {False: 2000, True: 100}
"""Pictures, and images with masks: enough to choose a model by, and quick to score again and again."""


@dataclass(frozen=True)
class Parts:
    train: Dataset
    val: Dataset
    test: Dataset
    origin: str
    """"given" where the data came with the test split, or "made"."""
    whole_train: Dataset | None = None
    """Where validation was carved from a scene: the training part as it was before."""

    @property
    def leaky(self) -> bool:
        """Whether the test score flatters: the split was made at random, or a user's own maps touch."""
        spatial = self.test.regions is not None
        return self.test.leaky or (spatial and splitting.leakage(self.family["train"], self.test).pixels > 0)

    @property
    def family(self) -> dict[str, Dataset]:
        """The parts as splits.json stores them: "train" is all that the model learnt from."""
        if self.whole_train is not None:
            return {"train": self.whole_train, "test": self.test}
        return {"train": self.train, "val": self.val, "test": self.test}


def is_labelled(data: Dataset) -> bool:
    if not data.has_masks:
        return bool(data.catalog.ids is not None and data.class_counts().any())
    return any((data.mask(index) != data.ignore_index).any() for index in range(len(data)))


def whole(data: Dataset | Mapping[str, Dataset]) -> Dataset:
    """One dataset with its splits, from that, from its training split or from the parts of a split."""
    if isinstance(data, Dataset) and data.name is not None:
        data = data.siblings if split_of(data.name) == "train" else {data.name: data}
    given = data.splits if isinstance(data, Dataset) else data
    named = {split_of(name) or name: part for name, part in given.items()}
    if "trainval" in named and "train" not in named:
        named = {"train": named["trainval"]} | {name: part for name, part in named.items() if name == "test"}
    if isinstance(data, Dataset):
        return data.with_splits(named)
    catalog, *others = {part.catalog for part in named.values()}
    if others:
        raise ValueError("The parts were opened separately. Open the folder that holds them all, or use pm.split.")
    return Dataset(catalog, np.unique(np.concatenate([part.rows for part in named.values()]))).with_splits(named)


def vet(data: Dataset) -> None:
    """Refuse data that is unlabelled, is meant for testing, or fails the check."""
    name = data.catalog.source or "The dataset"
    if data.splits and "train" not in data.splits:
        raise DataError(
            f"{name} has no training split, only {' and '.join(data.splits)}, and a model must not learn from its "
            f"test data. To divide it anew, run `pixmill split` on it with --out splits.json, and train on that file.",
            "no-training-split",
            [name],
        )
    if not is_labelled(data.splits.get("train", data)):
        message = f"{name} has no labels to learn from. Put images in class folders or beside masks, or give labels=."
        raise DataError(message, "no-labels", [name])
    findings = [finding for finding in checking.check(data).findings if finding.code not in _MENDED]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        first, more = errors[0], f" `pixmill check` lists {len(errors) - 1} more." * (len(errors) > 1)
        raise DataError(f"{first.message.removesuffix(first.fix).strip()} {first.fix}{more}", first.code, first.files)
    if findings:
        log.warning(f"The data has warnings ({', '.join(sorted({f.code for f in findings}))}): see `pixmill check`.")


def divide(data: Dataset, patch: int | None, seed: int, folds: int | None) -> list[Parts]:
    """The parts for each model to train: one, or one for each fold."""
    if folds is not None:
        pairs = splitting.folds(data, folds, patch, seed)
        return [_with_validation(pair["train"], pair["test"], "made", seed) for pair in pairs]
    given = {name: part for name, part in data.splits.items() if is_labelled(part)}
    held_out = [given[name] for name in ("val", "test") if name in given]
    if not held_out:
        made = splitting.split(given.get("train", data), {"train": 0.8, "test": 0.2}, patch, seed)
        return [_with_validation(made["train"], made["test"], "made", seed)]
    train, test = _apart(given["train"], held_out), held_out[-1]
    if len(held_out) == 2:
        return [Parts(train, _few(_apart(given["val"], [test]), seed), test, "given")]
    if "test" not in given:
        log.warning("The data has no labelled test split, so its val split is kept for the final score.")
    return [_with_validation(train, test, "given", seed)]


def _apart(part: Dataset, held_out: list[Dataset]) -> Dataset:
    """`part` without the items that share a group with held-out data, or are copies of it."""
    if part.regions is not None or part.leaky:
        return part
    units = ties.units(Dataset(part.catalog, np.concatenate([part.rows, *(other.rows for other in held_out)])))
    shared = np.isin(units[: len(part)], units[len(part) :])
    if shared.all():
        raise DataError(
            f"Every item of the {part.name} split is a copy of held-out data or shares a group with it. "
            "Divide the data anew with `pixmill split`, and train on that.",
            "leak",
        )
    if shared.any():
        first = part.item_name(int(shared.argmax()))
        log.warning(
            f"Left out of {part.name}, as copies of held-out items or in a group with them: "
            f"{shared.sum()} of {len(part)} items, such as {first}."
        )
    return replace(part, rows=part.rows[~shared])


def _with_validation(train: Dataset, test: Dataset, origin: str, seed: int) -> Parts:
    share = min(_VALIDATION, _MOST_VALIDATION[train.has_masks] / len(train))
    try:
        carved = splitting.split(train, {"train": 1 - share, "val": share}, seed=seed)
    except ValueError as error:
        raise DataError(f"The training data is too small to spare a validation part. {error}", "too-small") from error
    # A scene pays for validation with whole fields and a second gap, which is too much to leave unused.
    return Parts(carved["train"], carved["val"], test, origin, None if carved["val"].regions is None else train)


def _few(val: Dataset, seed: int) -> Dataset:
    order = np.random.default_rng(seed).permutation(len(val))
    return replace(val, rows=val.rows[np.sort(order[: _MOST_VALIDATION[val.has_masks]])])
