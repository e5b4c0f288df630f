"""splits.json: a split or its folds, with the way back to the data. docs/splitting.md describes the format."""

import base64
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
from pixmill.errors import DataError, log
from pixmill.formats.channels import files_in
from pixmill.layouts.fingerprint import Fingerprint
from pixmill.output import atomic
from pixmill.raster import Array

FORMAT, VERSION = "pixmill-splits", 1
LARGEST_PATCH = 10_000
CHANGES = {"names": "added, removed or renamed", "labels": "relabelled or regrouped", "images": "rewritten"}
DAMAGE = (OSError, ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError, zlib.error)
"""What a value of the wrong kind can raise, here or as an option of `open`."""

T = TypeVar("T")
Json = dict[str, Any]
Parts = Mapping[str, Dataset]


def can_reopen(catalog: Catalog) -> bool:
    return catalog.source is not None and not callable(catalog.arguments.get("layout"))


def save(
    path: str | os.PathLike[str], parts: Parts | Sequence[Parts], force: bool = False, *, home: Path | None = None
) -> None:
    """Write the parts of one split, or a sequence of folds. `home` is the folder that the file will be moved to."""
    splits = [parts] if isinstance(parts, Mapping) else list(parts)
    catalog, *others = {part.catalog for split in splits for part in split.values()}
    if others:
        raise ValueError("One splits.json holds the parts of one dataset, but these were opened separately.")
    if Path(path).suffix.lower() != ".json" or Path(path).name.lower() == "dataset.json":
        raise ValueError(f"A split's name ends in .json, and is not dataset.json, which is a layout's. Got {path}.")
    if catalog.source is None or not can_reopen(catalog):
        raise ValueError(
            "This data was made from arrays, lists or a layout function, so a splits.json could not reopen it. "
            "Use pm.open on files, or call split again with the same seed, which gives the same parts."
        )
    if catalog.projection is not None:
        log.warning(f"{path} holds the split but not its PCA. Call .pca() again after opening it.")
    with atomic(path, force, files_of(catalog)) as scratch:
        folder, prints = home.resolve() if home else Path(path).resolve().parent, Fingerprint(catalog)
        options = _plain(catalog.arguments)
        if "labels" in options:
            options["labels"] = _relative(options["labels"], folder)
        document = {
            "format": FORMAT,
            "version": VERSION,
            "source": _relative(catalog.source, folder),
            "options": options,
            "items": len(catalog),
            "splits": [{name: _written(part, prints.order) for name, part in split.items()} for split in splits],
            "checksums": {kind: _pack(prints.sums(kind)) for kind in CHANGES},
        }
        scratch.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8", newline="\n")


def load(path: str | os.PathLike[str], fold: int | None = None) -> Dataset:
    """The data that a splits.json names, with the file's splits: those of `fold`, where it holds folds."""
    folds = load_folds(path)
    if fold is None and len(folds) > 1:
        log.warning(f"{path} holds {len(folds)} folds, and this is fold 0. Choose another with fold= (--fold).")
    if not 0 <= (fold or 0) < len(folds):
        raise DataError(f"{path} has no fold {fold}. Choose from 0 to {len(folds) - 1}.", "bad-option", [path])
    return folds[fold or 0]


def load_folds(path: str | os.PathLike[str]) -> list[Dataset]:
    """The data once for each fold in the file, with that fold's splits. A plain split is one fold."""
    try:
        document = _read(path)
        data = _reopen(path, document)
        prints = Fingerprint(data.catalog)
        _compare(path, document, prints)
        splits = [_typed(split, dict) for split in _typed(document["splits"], list)]
        if not (splits and all(splits)):
            raise ValueError("no splits")
        whole = Dataset(data.catalog, data.rows)
        return [whole.with_splits({name: _part(part, prints) for name, part in split.items()}) for split in splits]
    except DataError:
        raise
    except DAMAGE as error:
        found = f"no {error}" if isinstance(error, KeyError) else error
        message = f"{path} cannot be read as a splits file ({found}). Restore it, or run `pixmill split` again."
        raise DataError(message, "bad-splits", [path]) from error


def files_of(catalog: Catalog) -> Iterator[str]:
    """The user's files behind a catalog, which no output may replace."""
    yield from (os.fspath(p) for p in (catalog.source, catalog.arguments.get("labels")) if isinstance(p, str | Path))
    for row in range(len(catalog)):
        for path in filter(None, (catalog.path(row), catalog.mask_path(row))):
            yield from files_in(path)


def _relative(path: str | os.PathLike[str], folder: Path) -> str:
    # The last part stays as it is: a link such as ./data is what another machine will have too.
    target = Path(os.path.abspath(path))
    target = target if target.is_relative_to(folder) else target.parent.resolve() / target.name
    return Path(os.path.relpath(target, folder) if target.drive == folder.drive else target).as_posix()


def _plain(value: Any) -> Any:
    """Options, such as an array of bands or classes keyed by colour, in the forms that both JSON and `open` take."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        keys = ("#{:02X}{:02X}{:02X}".format(*key) if isinstance(key, tuple) else str(key) for key in value)
        return dict(zip(keys, map(_plain, value.values()), strict=True))
    return [_plain(each) for each in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


def _pack(values: Array) -> str:
    data = np.packbits(values) if values.dtype == bool else values
    return base64.b64encode(zlib.compress(data.tobytes())).decode()


def _unpack(text: object, size: int) -> bytes:
    """Exactly `size` bytes. A damaged file cannot make it inflate any more."""
    stream = zlib.decompressobj()
    data = stream.decompress(base64.b64decode(_typed(text, str), validate=True), size + 1)
    if len(data) != size or not stream.eof:
        raise ValueError("a packed list does not fit the data")
    return data


def _bits(text: object, shape: tuple[int, ...]) -> Array:
    count = math.prod(shape)
    return np.unpackbits(np.frombuffer(_unpack(text, -(-count // 8)), np.uint8), count=count).view(bool).reshape(shape)


def _typed(value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
    return value


def _written(part: Dataset, order: Array) -> Json:
    members = np.isin(order, part.rows)
    entry: Json = {"leaky": bool(part.leaky), "items": _pack(members)}
    if part.regions is not None:
        entry["patch"] = None if part.patch is None else int(part.patch)
        entry["regions"] = [_pack(part.regions[row]) for row in order[members].tolist()]
    return entry


def _part(entry: Json, prints: Fingerprint) -> Dataset:
    catalog = prints.catalog
    rows = prints.order[_bits(entry["items"], prints.order.shape)]
    regions = patch = None
    if "regions" in entry:
        patch = None if entry["patch"] is None else _typed(entry["patch"], int)
        if catalog.masks is None or (patch is not None and not 1 <= patch <= LARGEST_PATCH):
            raise ValueError(f"regions need masks, and a patch from 1 to {LARGEST_PATCH}")
        packed = zip(rows.tolist(), _typed(entry["regions"], list), strict=True)
        regions = {row: _bits(text, catalog.raster(row).size) for row, text in packed}
    return Dataset(catalog, np.sort(rows), regions=regions, patch=patch, leaky=_typed(entry["leaky"], bool))


def _read(path: str | os.PathLike[str]) -> Json:
    document = _typed(json.loads(Path(path).read_bytes()), dict)
    if document.get("format") != FORMAT:
        raise ValueError(f'its "format" is not "{FORMAT}"')
    if _typed(document["version"], int) != VERSION:
        message = (
            f"{path} is version {document['version']} of splits.json, and this pixmill reads {VERSION}. Upgrade it."
        )
        raise DataError(message, "bad-splits", [path])
    return document


def _reopen(path: str | os.PathLike[str], document: Json) -> Dataset:
    from pixmill import layouts

    def located(name: object) -> str:
        target = os.path.normpath(Path(path).resolve().parent / _typed(name, str))
        if not os.path.exists(target):
            raise DataError(
                f"{path} refers to {target}, which does not exist. Move the file together with its data, "
                "or correct the path in it, which is relative to the file.",
                "missing-file",
                [path, target],
            )
        return target

    source, options = located(document["source"]), dict(_typed(document["options"], dict))
    if source.lower().endswith(".json") and os.path.isfile(source):
        raise ValueError("its source is a JSON file, not data")
    if "labels" in options:
        options["labels"] = located(options["labels"])
    return layouts.reopen(source, options)


def _compare(path: str | os.PathLike[str], document: Json, prints: Fingerprint) -> None:
    catalog = prints.catalog

    def stale(change: str, files: Sequence[str] = ()) -> DataError:
        message = f"The data has changed since {path} was written: {change}. Restore it, or run `pixmill split` again."
        return DataError(message, "stale-splits", [path, *files])

    if _typed(document["items"], int) != len(catalog):
        raise stale(f"{catalog.source} had {document['items']} items, and now has {len(catalog)}")
    for kind, verb in CHANGES.items():
        stored = np.frombuffer(_unpack(document["checksums"][kind], 4 * len(prints.runs)), "<u4")
        if len(changed := np.flatnonzero(stored != prints.sums(kind))):
            first, last = (catalog.name(int(row)) for row in prints.runs[changed[0]][[0, -1]])
            if kind == "names":  # one new name shifts all that follow
                raise stale(f"files were {verb}, the first of them near {first}", [first])
            which = first if first == last else f"an item between {first} and {last}"
            raise stale(f"{which} was {verb}" + ", and others too" * (len(changed) > 1), [first])
