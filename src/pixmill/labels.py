"""The one lookup table between the ids in a user's files and the ids that a model trains on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pixmill.errors import DataError
from pixmill.raster import Array

IGNORED = -1


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    """Class names by train id."""
    table: Mapping[int, int]
    """Stored id to train id, or to IGNORED. Any other stored id is an error."""
    colours: bool = False
    """Whether masks are colour-coded; stored ids are then 0xRRGGBB."""

    @classmethod
    def plain(cls, names: Sequence[str], ignore: Sequence[int] = ()) -> "Labels":
        """Stored ids that are train ids already."""
        return cls(tuple(names), dict.fromkeys(ignore, IGNORED) | {i: i for i in range(len(names))})

    @property
    def ignore_index(self) -> int:
        return 255 if len(self.names) <= 255 else -100

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        stored = np.array(sorted(self.table), np.int64)
        return stored, np.array([self.table[key] for key in stored.tolist()], np.int32)

    def encode(self, stored: Array, path: object) -> Array:
        """Train ids for stored ids: uint8, or int32 where there are more than 255 classes."""
        keys, values = self._lookup
        at = np.searchsorted(keys, stored).clip(max=len(keys) - 1)
        if (unknown := keys[at] != stored).any():
            found = ", ".join(self.stored_text(value) for value in np.unique(stored[unknown])[:8].tolist())
            kind = "colour" if self.colours else "id"
            raise DataError(
                f"{path} holds the {kind} {found}, which the label table does not know. "
                "Name it with classes=, or leave it out with ignore=.",
                "unknown-label",
                [path],
            )
        values = np.where(values == IGNORED, self.ignore_index, values)
        return values.astype(np.uint8 if self.ignore_index == 255 else np.int32)[at]

    def decode(self, ids: Array) -> Array:
        """Stored ids for train ids. A merged class gives its first stored id."""
        first = {train: stored for stored, train in reversed(list(self.table.items()))}
        return np.array([first[i] for i in range(len(self.names))])[ids]

    def stored_text(self, stored: int) -> str:
        return f"#{stored:06X}" if self.colours else str(stored)
