"""From a path to a dataset. A layout is a function that recognises one arrangement of files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.formats.options import ReadOptions
from pixmill.labels import listing
from pixmill.layouts import legends
from pixmill.layouts.detect import LAYOUTS, detect
from pixmill.layouts.job import Job
from pixmill.legend import Rules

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
    data = _open(path, given | options, thorough=False)
    if problems := data.catalog.problems:
        # A mask without its image is often the other half of a misspelt pair, so the image's problem comes first.
        first = min(problems, key=lambda problem: problem.code == "orphan-mask")
        more = f" (pixmill check lists {len(problems) - 1} more.)" if len(problems) > 1 else ""
        raise DataError(f"{first}{more}", first.code, first.files)
    return data


def survey(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """`open` without stopping at bad entries: the sound items, with the rest in `catalog.problems`."""
    return _open(path, options, thorough=True)


def _existing(path: str | os.PathLike[str]) -> str:
    if not os.path.exists(full := os.path.abspath(os.path.expanduser(path))):
        raise DataError(f"{os.fspath(path)} does not exist. Check the path.", "missing-file", [path])
    return full


def _open(path: str | os.PathLike[str], options: dict[str, Any], thorough: bool) -> Dataset:
    source = _existing(path)
    given = {name: value for name, value in options.items() if value is not None}
    if source.lower().endswith(".json") and os.path.isfile(source) and not callable(given.get("layout")):
        if os.path.basename(source).lower() != "dataset.json":
            return _saved(source, given)
        source = os.path.dirname(source)
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise TypeError(f"open() has no option {listing(unknown)}. Its options are {', '.join(_OPTIONS)}.")
    if "labels" in given:
        given["labels"] = _existing(given["labels"])
    rules = Rules(given.get("classes"), given.get("ignore"))
    colours = (
        legends.colour_table(given["labels"]) if "labels" in given and not given.keys() & {"target", "group"} else None
    )
    job = Job(None if colours else given.get("labels"), given.get("target"), given.get("group"), thorough)
    data = _lay_out(source, job, given.get("layout"), given.get("labels_key"))
    own = data.catalog
    _refuse_unused(data, job, source, colours is not None or rules.colours)
    catalog = replace(
        own,
        source=source,
        arguments=given,
        problems=(*own.problems, *job.problems),
        options=replace(own.options, **{name: given[name] for name in _READ_OPTIONS if name in given}),
        legend=colours or (None if rules.colours and not (own.legend and own.legend.colours) else own.legend),
        rules=Rules(
            *(
                theirs if ours is None else ours
                for ours, theirs in ((rules.classes, own.rules.classes), (rules.ignore, own.rules.ignore))
            )
        ),
        labels_key=given.get("labels_key", own.labels_key),
    )
    return data.with_catalog(catalog).without_ignored()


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


def _refuse_unused(data: Dataset, job: Job, source: str, colours: bool) -> None:
    """An option that changes nothing means that the data was not understood as the user meant."""
    found = f"{source} was read as the layout {data.catalog.layout!r}"
    if colours and not data.has_masks:
        raise DataError(
            f"{found}, without masks for the colours. Expected masks/ beside images/.", "bad-option", [source]
        )
    if (job.target and data.catalog.layout not in ("table", "lists")) or (
        job.group and data.groups is None and len(data)
    ):
        raise DataError(f"{found}, without a table for target= or group=. Pass one as labels=.", "bad-option", [source])
