"""Which splits each item is in, and which splits must have nothing in common."""

from itertools import combinations

import numpy as np

from pixmill.dataset import Dataset
from pixmill.layouts.names import split_in

_ROLES = {"train", "val", "eval", "test"}


class Sides:
    def __init__(self, data: Dataset) -> None:
        self.members = {name: np.isin(data.rows, part.rows) for name, part in data.splits.items()}
        """By split: whether each item is in it."""
        self.apart = [(a, b) for a, b in combinations(data.splits, 2) if self._are_apart(data, a, b)]

    def _are_apart(self, data: Dataset, a: str, b: str) -> bool:
        if _roles(a) & _roles(b):
            return False
        # A list with a name of its own, such as "tiny", that lies wholly inside another split is a sample of it.
        nested = (self.members[a] <= self.members[b]).all() or (self.members[b] <= self.members[a]).all()
        return not (nested and data.splits[a].regions is None and (_roles(a) | _roles(b)) - _ROLES)

    def of(self, index: int) -> list[str]:
        return [name for name, members in self.members.items() if members[index]]

    def crossed(self, items: list[int]) -> bool:
        """Whether related items join two splits, other than by being in both."""
        pairs = ((self.members[a][items], self.members[b][items]) for a, b in self.apart)
        return any(a.any() and b.any() and (a != b).any() for a, b in pairs)

    def interleaved(self, items: list[int]) -> list[int]:
        """The items with one of each split first, because messages and pages show only the first few."""
        firsts = [items[inside.argmax()] for members in self.members.values() if (inside := members[items]).any()]
        return list(dict.fromkeys([*firsts, *items]))


def _roles(name: str) -> set[str]:
    """What a split is for. `trainval` and `train_extra` overlap `train` by design, and `all` overlaps everything."""
    role = known.partition("_")[0] if (known := split_in(name)) else name.casefold()
    return {"all": _ROLES, "trainval": {"train", "val"}}.get(role, {role})
