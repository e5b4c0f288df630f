"""One raster, alone or with its label raster; and the IDX files of MNIST."""

import os
import re

import numpy as np

from pixmill import formats
from pixmill.catalog import Catalog
from pixmill.columns import class_ids, split_order
from pixmill.dataset import Dataset
from pixmill.errors import DataError, size_text
from pixmill.formats.idx import read_idx
from pixmill.labels import listing
from pixmill.layouts import names
from pixmill.layouts.job import Entry, Job
from pixmill.layouts.tree import Folder
from pixmill.raster import Array

IDX_IMAGES = re.compile(r"(.*)images[-._]idx3[-._]ubyte(\.gz)?", re.IGNORECASE)
_LABEL_VARIABLE = re.compile(r"(.*\.)?(map|y|gnd|grd|ground_?t\w*|class(es|_?map)?)", re.IGNORECASE)


def scene(path: str, labels: str | None, labels_key: str | None, job: Job) -> Dataset:
    """Without `labels`, a file's own labels count if it has one variable that is named like them."""
    if labels is None and labels_key is None and (labels_key := own_labels(path, job)) is None:
        formats.probe(path)  # an archive or a document is refused now
        return job.dataset("scene", [Entry(path)], "unlabelled")
    return Dataset.of(Catalog([path], [labels or path], layout="scene", labels_key=labels_key), {})


def own_labels(path: str, job: Job) -> str | None:
    """The variable that holds a cube's labels in the cube's own file."""
    shapes = formats.variables(path) if path.lower().endswith((".mat", ".npz")) else {}
    sides = [set(shape) for shape in shapes.values() if len(shape) > 2]
    matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1}
    lengths = {side for shape in matrices.values() for side in shape}  # a bands x pixels matrix has them all in a row
    maps = [name for name, (h, w) in matrices.items() if h * w in lengths or any({h, w} <= own for own in sides)]
    named = list(filter(names.is_masks, maps)) or list(filter(_LABEL_VARIABLE.fullmatch, maps))
    if maps and not named:
        job.notices.append(f"{path} is opened without labels. If {listing(maps)} holds them, name it with labels_key=.")
    if len(named) > 1:
        problem = f"{path} has several variables that could be its labels: {listing(named)}."
        raise DataError(f"{problem} Choose one with labels_key=.", "ambiguous-variable", [path])
    return named[0] if named else None


def _idx_pair(images: str, labels: str | None) -> tuple[Array, Array]:
    if labels is None:
        problem = f"{images} is without its labels: a file named ...labels-idx1-ubyte should be beside it."
        raise DataError(f"{problem} Add it, or pass it as labels=.", "missing-label", [images])
    pictures, ids = read_idx(images), read_idx(labels)
    if pictures.ndim != 3 or ids.shape != pictures.shape[:1]:
        raise DataError(
            f"{images} holds {size_text(pictures.shape)} values and {labels} holds {size_text(ids.shape)}, but their "
            "counts must match: N x height x width, and N labels. Download both again.",
            "size-mismatch",
            [images, labels],
        )
    # EMNIST stores its pictures transposed.
    return pictures.transpose(0, 2, 1) if os.path.basename(images).lower().startswith("emnist") else pictures, ids


def idx(folder: Folder, job: Job, only: str | None = None) -> Dataset | None:
    """Pairs of IDX files, gzipped or not, each perhaps in a folder of its own name."""
    inner = [part for part in folder.folders if "ubyte" in part.name.lower()]
    files = {
        re.sub(r"[-._]", "", name.lower().removesuffix(".gz")): part.join(name)
        for part in (*inner, folder)
        for name in sorted((name for name in part.files if "ubyte" in name.lower()), reverse=True)
    }
    found = [only] if only else [path for path in files.values() if IDX_IMAGES.fullmatch(os.path.basename(path))]
    prefixes = {path: IDX_IMAGES.sub(r"\1", os.path.basename(path)) for path in found}
    splits = {path: names.split_in(prefix.replace("t10k", "test")) or "" for path, prefix in prefixes.items()}
    if len(set(splits.values())) < len(found):
        problem = f"{folder.path} holds several sets of IDX files: {listing(list(prefixes.values()))}."
        raise DataError(f"{problem} Open one images file, or give each set a folder.", "ambiguous-layout", found)
    if not (found := sorted(found, key=lambda path: split_order(splits[path]))):
        return None
    keys = [re.sub(r"[-._]", "", prefixes[path].lower()) + "labelsidx1ubyte" for path in found]
    parts = [_idx_pair(path, job.labels or files.get(key)) for path, key in zip(found, keys, strict=True)]
    if len({pictures.shape[1:] for pictures, _ in parts}) > 1:
        problem = f"{listing(found)} hold pictures of different sizes."
        raise DataError(f"{problem} Open each file by itself.", "size-mismatch", found)
    ends = np.cumsum([0, *(len(ids) for _, ids in parts)])
    rows = {splits[path]: np.arange(ends[at], ends[at + 1]) for at, path in enumerate(found) if splits[path]}
    pictures, ids = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Dataset.of(Catalog(np.ascontiguousarray(pictures)[..., None], ids=class_ids(ids)[0], layout="idx"), rows)
