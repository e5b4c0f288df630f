"""From a path to a dataset. A layout is a function that recognises one arrangement of files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
from pixmill.errors import DataError, log
from pixmill.formats.options import ReadOptions
from pixmill.labels import listing
from pixmill.layouts import legends
from pixmill.layouts.detect import LAYOUTS, detect
from pixmill.layouts.job import Job
from pixmill.legend import Legend, Rules

__all__ = ["open", "survey"]

_READ_OPTIONS = [option.name for option in fields(ReadOptions)]
_OPTIONS = ["labels", "layout", "classes", "ignore", "target", "group", "labels_key", *_READ_OPTIONS]


def open(
    path: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    layout: str | Callable[[Path], Dataset] | None = None,
    classes: Sequence[str] | Mapping[Any, Any] | None = None,
    ignore: Sequence[Any] | None = None,
    target: str | None = None,
    group: str | None = None,
    **options: Any,
) -> Dataset:
    """Open a folder, a scene, a table, a list or a splits.json. The layout is recognised without being named.

    `labels` is a label raster, a folder of masks, a table or a colour table. `layout` names a layout, or is your own
    function from the path to a Dataset. `classes` is a list of names or `{stored: name}`, and `ignore` lists stored
    ids or names that are not classes. `target` and `group` name a table's label and patient columns. `labels_key` is
    the labels' variable in a .mat or .npz file, and the options of `read` hold for every image.
    """
    given = {"labels": labels, "layout": layout, "classes": classes, "ignore": ignore, "target": target, "group": group}
    return _sound(_open(path, given | options, Job()))


def reopen(path: str, options: dict[str, Any]) -> Dataset:
    """`open` for the data of a splits.json."""
    return _sound(_open(path, options, Job(saved=True)))


def _sound(data: Dataset) -> Dataset:
    if problems := data.catalog.problems:
        # A mask without its image is often the other half of a misspelt pair, so the image's problem comes first.
        first = min(problems, key=lambda problem: problem.code == "orphan-mask")
        more = f" (pixmill check lists {len(problems) - 1} more.)" if len(problems) > 1 else ""
        raise DataError(f"{first}{more}", first.code, first.files)
    return data


def survey(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """`open` without stopping at bad entries: the sound items, with the rest in `catalog.problems`."""
    return _open(path, options, Job(thorough=True))


def _existing(path: str | os.PathLike[str]) -> str:
    if not os.path.exists(full := os.path.abspath(os.path.expanduser(path))):
        raise DataError(f"{os.fspath(path)} does not exist. Check the path.", "missing-file", [path])
    return full


def _open(path: str | os.PathLike[str], options: dict[str, Any], job: Job) -> Dataset:
    source = _existing(path)
    given = {name: value for name, value in options.items() if value is not None}
    if source.lower().endswith(".json") and os.path.isfile(source) and not callable(given.get("layout")):
        if os.path.basename(source).lower() != "dataset.json":
            return _saved(source, given)
        source = os.path.dirname(source)
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise TypeError(f"open() has no option {listing(unknown)}. Its options are {', '.join(_OPTIONS)}.")
    colours = None
    if "labels" in given:
        given["labels"] = _existing(given["labels"])
        colours = None if given.keys() & {"target", "group"} else legends.colour_table(given["labels"])
    job.labels, job.colour_table = (None, given["labels"]) if colours else (given.get("labels"), None)
    job.target, job.group, job.named = given.get("target"), given.get("group"), "classes" in given
    data = _lay_out(source, job, given.get("layout"), given.get("labels_key"))
    if callable(given.get("layout")):
        given["layout"] = _users_layout
    catalog = _with_options(replace(data.catalog, legend=colours or data.catalog.legend), given)
    data = data.with_catalog(replace(catalog, source=source, problems=(*catalog.problems, *job.problems)))
    _refuse_unused(data, job)
    for notice in job.notices:
        log.warning(notice)
    return data.without_ignored()


def _users_layout(path: Path) -> Dataset:
    """Recorded in place of a user's function, which need not pickle, while a dataset must."""
    raise ValueError(f"{path} was opened with a layout function. Pass that function again.")


def _with_options(catalog: Catalog, given: dict[str, Any]) -> Catalog:
    """The user's options overrule those that a layout function chose."""
    rules = Rules(given.get("classes", catalog.rules.classes), given.get("ignore", catalog.rules.ignore))
    of_colours = isinstance(catalog.legend, Legend) and catalog.legend.colours
    return replace(
        catalog,
        arguments=given,
        options=replace(catalog.options, **{name: given[name] for name in _READ_OPTIONS if name in given}),
        legend=None if rules.colours and catalog.masks is not None and not of_colours else catalog.legend,
        rules=rules,
        labels_key=given.get("labels_key", catalog.labels_key),
    )


def _saved(source: str, given: dict[str, Any]) -> Dataset:
    from pixmill.layouts import saved

    fold = given.pop("fold", None)
    if given:
        problem = f"{source} records how its data is opened, so {listing([f'{name}=' for name in given])} cannot be"
        raise DataError(f"{problem} given with it. Split again with those options.", "bad-option", [source])
    return saved.load(source, fold=fold)


def _lay_out(source: str, job: Job, layout: str | Callable[[Path], Dataset] | None, key: str | None) -> Dataset:
    if not callable(layout):
        name = layout and layout.lower()
        if name is not None and name not in (*LAYOUTS, "scene"):
            raise ValueError(f"There is no layout {layout!r}. The layouts are scene, {', '.join(LAYOUTS)}.")
        return detect(source, job, None if name == "scene" else name, key)
    if job.labels is not None:
        raise ValueError("With a layout function, labels= can only be a colour table: the function gives the labels.")
    if not isinstance(data := layout(Path(source)), Dataset):
        raise TypeError(f"A layout must return a Dataset, as Dataset.from_files does, not {type(data).__name__}.")
    return data.with_catalog(replace(data.catalog, layout=getattr(layout, "__name__", "custom")))


def _refuse_unused(data: Dataset, job: Job) -> None:
    """An option that changes nothing means that the data was not understood as the user meant."""
    catalog = data.catalog
    if "labels" in catalog.arguments and job.labels is None and not data.has_masks:
        problem = "without masks for the colours. Expected masks/ beside images/."
    elif (job.target and catalog.layout not in ("table", "lists")) or (
        job.group and not job.labels and data.groups is None
    ):
        problem = "without a table for target= or group=. Pass one as labels=."
    else:
        return
    raise DataError(
        f"{catalog.source} was read as the layout {catalog.layout!r}, {problem}", "bad-option", [catalog.source]
    )
