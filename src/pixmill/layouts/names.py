"""What the name of a file, folder or column says about it."""

import os
import re
from functools import lru_cache

from pixmill import formats
from pixmill.formats.channels import Channels
from pixmill.formats.envi import DATA_SUFFIXES
from pixmill.legend import fold

MASK_WORDS = frozenset(
    {"mask", "label", "lbl", "annotation", "annot", "anno", "ann", "gt", "groundtruth", "truth", "seg", "segmentation"}
    | {"segmap", "labelmap", "segmask"}
)
IMAGE_WORDS = frozenset({"image", "img", "imaging", "photo", "picture", "frame", "volume", "scan", "cube", "input"})
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    "trainval": "trainval",
}
_SPLIT_VARIANTS = ("aug", "extra")
_FILLERS = {"set", "split", "list", "file", "data", "dataset", "dir", "folder", "new", "final"}


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case and the singular: "imagesTr" is (image, train), "trainannot" (train, annot)."""
    name = re.sub(r"(?<=[a-z])T([rs])$", lambda match: "_train" if match[1] == "r" else "_test", name)
    name = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    name = re.sub(r"\b(train|val|test)(?=annot|set|mask|label|image|img|data|list|aug)", r"\1 ", name)
    known = MASK_WORDS | IMAGE_WORDS | _FILLERS
    return tuple(
        word[:-1] if word[-1] == "s" and word[:-1] in known else word for word in re.findall(r"[^\W\d_]+|\d+", name)
    )


def is_masks(name: str) -> bool:
    return not MASK_WORDS.isdisjoint(words(name))


def is_images(name: str) -> bool:
    return not IMAGE_WORDS.isdisjoint(words(name)) or fold(name) == "jpegimages"


def split_in(name: str) -> str | None:
    """The one split that a name mentions, as "seg_train" and "Test Images" do."""
    found = {_SPLITS[word] for word in words(name) if word in _SPLITS}
    if found == {"train", "val"}:
        found = {"trainval"}
    if len(found) != 1:
        return None
    return "_".join([found.pop(), *(word for word in words(name) if word in _SPLIT_VARIANTS)])


def split_of(name: str) -> str | None:
    """The split that a name stands for and says nothing else: "Training set", but not "test tube"."""
    rest = set(words(name)) - _FILLERS - IMAGE_WORDS - MASK_WORDS - set(_SPLITS) - set(_SPLIT_VARIANTS)
    return None if rest else split_in(name)


def stem(path: str) -> str:
    """A path without its image extension, if it has one."""
    if not formats.is_raster(path):
        return path
    base, extension = os.path.splitext(path)
    double = extension.lower() == ".gz" or (extension.lower() == ".hdr" and base.lower().endswith(DATA_SUFFIXES))
    return os.path.splitext(base)[0] if double else base


def key(path: str) -> str:
    """A file's name as it is compared with others."""
    return path.case if isinstance(path, Channels) else fold(stem(os.path.basename(path)))


def split_of_list(path: str) -> str | None:
    """The split that a list or table is named for. A list beside a folder of its own name is a split of that name."""
    base, extension = os.path.splitext(path)
    own = extension.lower() == ".txt" and os.path.isdir(base) and not is_images(os.path.basename(base))
    return split_in(os.path.basename(base)) or (
        os.path.basename(base) if own and not is_masks(os.path.basename(base)) else None
    )
