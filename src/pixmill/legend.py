"""From what the files say their ids mean, and what the user says with `classes=` and `ignore=`, to a label table."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixmill.errors import DataError
from pixmill.labels import IGNORED, Labels, listing

VOID = 255
MAX_CLASSES = 2**20
_NOT_A_CLASS = re.compile(r"background|bg|un(labell?ed|classified|defined|known|assigned)|void|none|no ?data|ignored?")


def fold(text: str) -> str:
    """A name without what differs between systems and typists: letter case, Unicode form and outer spaces."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip().casefold()


def colour(value: object) -> int | None:
    """0xRRGGBB for "#RRGGBB" or (r, g, b); None for anything else."""
    if isinstance(value, str):
        match = re.fullmatch(r"(?:#|0x|(?=.*\d)(?=.*[a-f]))([0-9a-f]{6})", fold(value))  # "facade" is a name
        return int(match[1], 16) if match else None
    if isinstance(value, tuple | list) and len(value) == 3 and all(part in range(256) for part in value):
        return int(value[0]) << 16 | int(value[1]) << 8 | int(value[2])
    return None


def stored_id(key: object) -> int | None:
    """The id or colour that a key spells, as the command line and JSON give it too; None for a name."""
    return int(str(key)) if re.fullmatch(r"\s*-?[0-9]{1,18}\s*", str(key)) else colour(key)


@dataclass(frozen=True)
class Legend:
    """What stored ids mean before the user has a say."""

    names: Mapping[int, str]
    """By stored id, in the order of the classes. Ids with one name are one class."""
    void: frozenset[int] = frozenset()
    """The stored ids that are not classes."""
    colours: bool = False
    codes: bool = False
    """Whether the files hold names, so that the ids are only pixmill's numbering of them."""

    @classmethod
    def numbered(cls, count: int, void: Iterable[int] = ()) -> "Legend":
        return cls({i: str(i) for i in range(count)}, frozenset(void))

    def labels(self) -> Labels:
        train: dict[str, int] = {}
        table = {i: train.setdefault(name, len(train)) for i, name in self.names.items() if i not in self.void}
        return Labels(tuple(train), table | dict.fromkeys(sorted(self.void), IGNORED), self.colours)

    def called(self, name: str) -> list[int]:
        """The ids with this name; failing that, with this name in another letter case."""
        exact = [i for i, own in self.names.items() if own == name]
        return exact or [i for i, own in self.names.items() if fold(own) == fold(name)]


@dataclass(frozen=True)
class Rules:
    """`classes=` and `ignore=`, as the user gave them."""

    classes: Sequence[str] | Mapping[Any, Any] | None = None
    ignore: Sequence[Any] | None = None
    source: str = field(default="The dataset", compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.classes, str | int | set):
            raise ValueError(f"classes= takes a list of names or {{stored: name}}, not {self.classes!r}.")
        if self.classes is not None and not isinstance(self.classes, Mapping):
            object.__setattr__(self, "classes", [str(name) for name in self.classes])
        if self.ignore is not None:
            single = isinstance(self.ignore, str | int | np.integer)
            object.__setattr__(self, "ignore", [self.ignore] if single else list(self.ignore))

    @property
    def colours(self) -> bool:
        """Whether the classes are given by colour."""
        return isinstance(self.classes, Mapping) and bool(self.classes) and None not in map(colour, self.classes)

    def renamed(self, legend: Legend) -> Legend:
        """The legend after `classes=`."""
        if self.classes is None:
            return legend
        if isinstance(self.classes, Mapping):
            return self._mapped(legend, self.classes)
        return self._listed(legend, list(self.classes))

    def labels(self, legend: Legend) -> Labels:
        """The label table after both options. `ignore` adds to what the legend ignores, unless it is empty."""
        if self.ignore == [] and (spare := {i: str(i) for i in legend.void if 0 <= i != VOID}):
            names = dict(sorted((spare | dict(legend.names)).items()))
            legend = replace(legend, names=names, void=legend.void - set(spare))
        renamed = self.renamed(legend)
        ignored = {i for key in self.ignore or () for i in self._stored(key, legend, renamed)}
        labels = replace(renamed, void=renamed.void | ignored).labels()
        if not labels.names and (self.classes is not None or ignored):
            raise self.error("has no class left after classes= and ignore=. Keep at least one.")
        return labels

    def error(self, problem: str, code: str = "bad-option") -> DataError:
        return DataError(f"{self.source} {problem}", code, [self.source])

    def _stored(self, key: object, *legends: Legend) -> list[int]:
        """The stored ids that a key of `classes`, or a value of `ignore`, stands for."""
        number, by_name = self._number(key, legends[0]), legends[0].codes
        for legend in legends if number is None or by_name else ():
            if found := legend.called(str(key)):
                return found
        if number is None or (by_name and number not in legends[0].names):
            known = listing(list(dict.fromkeys(legends[0].names.values())), 30) or "known only by their ids"
            raise self.error(f"has no class {key!r}, which classes= or ignore= names. Its classes are {known}.")
        return [number]

    def _number(self, key: object, legend: Legend) -> int | None:
        """Where classes are named by numbers, a number is a name."""
        numbered = legend.codes and any(name.lstrip("-").isdigit() for name in legend.names.values())
        return None if numbered else stored_id(key)

    def _mapped(self, legend: Legend, classes: Mapping[Any, Any]) -> Legend:
        """Keys that are stored ids make a whole new table; keys that are names change only the classes they name."""
        given = {i: name for key, name in classes.items() for i in self._stored(key, legend)}
        if all(name is None or isinstance(name, int | np.integer) for name in given.values()):  # train ids, not names
            given = {i: None if name in (VOID, IGNORED) else name for i, name in given.items()}
            given = dict(sorted(given.items(), key=lambda pair: pair[1] or 0))
            wanted = sorted({int(name) for name in given.values() if name is not None})
            if wanted != list(range(len(wanted))):
                raise self.error(f"is given the train ids {listing(wanted)} by classes=. Number them 0, 1, 2, ...")
        names = {i: str(name) for i, name in given.items() if name is not None}
        edits = legend.codes or any(self._number(key, legend) is None for key in classes)
        if edits and not set(legend.names) - legend.void <= set(given):
            names = dict(legend.names) | names
        void = (legend.void - set(given)) | {i for i, name in given.items() if name is None}
        return replace(legend, names=names, void=void)

    def _listed(self, legend: Legend, names: list[str]) -> Legend:
        """Names that the legend has already put its classes in order. Other names go by position."""
        stored = [i for i in legend.names if i not in legend.void]
        ignored = {i for key in self.ignore or () if str(key) not in names for i in self._stored(key, legend)}
        ignored |= {i for key in self.ignore or () if str(key) in names for i in legend.called(str(key))}
        kept = [i for i in stored if i not in ignored]
        exact, folded = {name: n for n, name in enumerate(names)}, {fold(name): n for n, name in enumerate(names)}
        at = {i: exact.get(name, folded.get(fold(name))) for i, name in legend.names.items()}
        if kept and all(at[i] is not None for i in kept):
            members: list[list[int]] = [[] for _ in names]
            for i in stored:
                if (place := at[i]) is not None:
                    members[place].append(i)
            spare = iter(range(max([VOID, *legend.names]) + 2**24, 2**62))  # for classes that these files do not hold
            pairs = [(i, name) for name, ids in zip(names, members, strict=True) for i in ids or [next(spare)]]
            return replace(legend, names=dict(pairs))
        ids = self._positions(legend, names, stored, kept)
        named = any(name != str(i) for i, name in legend.names.items()) or legend.codes
        if ids is None or (named and any(at.get(i) not in (None, n) for n, i in enumerate(ids))):
            raise self.error(
                f"has the {len(kept)} classes {listing([legend.names[i] for i in kept], 20)}, but classes= lists the "
                f"{len(names)} names {listing(names, 20)}. List every class, leave some out with ignore=, "
                "or pass classes={stored: name}."
            )
        return replace(legend, names=dict(zip(ids, names, strict=True)))

    def _positions(self, legend: Legend, names: list[str], stored: list[int], kept: list[int]) -> list[int] | None:
        """The stored id of each listed name."""
        for ids in (kept, stored):
            if len(ids) == len(names):
                return ids
        if not names or legend.codes or legend.colours:
            return None
        if len(names) == len(stored) + 1 and 0 in legend.void and _NOT_A_CLASS.fullmatch(fold(names[0])):
            return [0, *stored]
        first = int(0 in legend.void and not _NOT_A_CLASS.fullmatch(fold(names[0])))
        ids = list(range(first, first + len(names)))  # more names than the files use; too few shows on reading
        numeric = all(name == str(i) for i, name in legend.names.items())
        unclear = first == 1 and len(names) == len(stored) + 1 and ids[:-1] == stored  # is the first name 0's?
        return ids if (numeric or len(names) > len(stored)) and set(kept) <= set(ids) and not unclear else None
