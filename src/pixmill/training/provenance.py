"""How data relates to what a run was trained on, so that a model is not scored on its training data unawares."""

from dataclasses import replace
from pathlib import Path

from pixmill import layouts, splitting
from pixmill.dataset import Dataset
from pixmill.errors import DataError, log
from pixmill.training.parts import is_labelled
from pixmill.training.run import SPLITS, Run


def with_own_splits(run: Run, data: Dataset) -> Dataset:
    """`data` with the splits that the run made of it, or as it is where the run made none."""
    is_part = data.regions is not None or len(data) < len(data.catalog)
    if run.spec.split["origin"] != "made" or is_part or "test" in data.splits or not _within_source(run, data):
        return data
    own = _saved(run)
    if own is None or _names(own) != _names(data):
        return data
    return data.with_splits({name: replace(part, catalog=data.catalog) for name, part in own.splits.items()})


def choose(data: Dataset, split: str | None) -> Dataset:
    """The part of `data` to score."""
    if split == "all" or (split is not None and split == data.name):
        return data
    if split is not None:
        return splitting.choose(data, split)
    for name in ("test", "val"):
        if name in data.splits and is_labelled(data.splits[name]):
            if len(data.splits) > 1:
                log.warning(f"Scoring the {name} split. Choose another, or all, with --split (split=).")
            return data.splits[name]
    return data


def leaks(run: Run, part: Dataset) -> bool:
    """Whether the part was split at random, or holds what the model was trained on."""
    if part.leaky or not _within_source(run, part):
        return part.leaky
    if (own := _saved(run)) is None:  # the data has changed, so only its own test split is known to be unseen
        return run.spec.split["origin"] == "made" or part.name not in ("val", "test")
    trained = own.splits["train"]
    if trained.regions is not None and part.regions is not None:
        return splitting.leakage(trained, part).pixels > 0
    return not set(_names(trained)).isdisjoint(_names(part))


def _within_source(run: Run, data: Dataset) -> bool:
    ours, theirs = run.spec.split["source"], data.catalog.source
    return ours is not None and theirs is not None and Path(theirs).resolve().is_relative_to(ours)


def _saved(run: Run) -> Dataset | None:
    try:
        return layouts.open(run.folder / SPLITS)
    except DataError:
        return None


def _names(data: Dataset) -> list[Path | int]:
    """What tells the items apart, however their folder was reached."""
    paths = ((row, data.catalog.path(row)) for row in data.rows.tolist())
    return [row if path is None else Path(path).resolve() for row, path in paths]
