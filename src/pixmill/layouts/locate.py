"""Finding the file that a table or list names, however the machine that wrote it spelled paths."""

import os
from collections.abc import Sequence
from functools import cached_property

from pixmill import formats
from pixmill.formats.envi import DATA_SUFFIXES
from pixmill.layouts import names
from pixmill.layouts.tree import MAX_DEPTH, Folder
from pixmill.legend import fold

LIST_FOLDERS = ("lists", "list", "splits", "meta", "imagesets")
_UNPADDED = "//"  # starts no real key
_REMEMBERED = 2048  # the first names are asked for again while the columns are worked out
_MOST_NAMESAKES = 64  # beyond this, narrowing them down for each row would take quadratic time


class Locator:
    """A name is a path from the list's folder or the dataset's. Failing that, name and file must end alike."""

    def __init__(self, root: Folder, list_path: str) -> None:
        self.root = root
        self.split = names.split_of_list(list_path) or self.split_around(list_path)
        self.bases = list(dict.fromkeys([root.path, os.path.dirname(list_path)]))
        self._early: dict[str, Sequence[str]] = {}

    def direct(self, name: str) -> str:
        """Where the file would be if the name were right as it stands."""
        return os.path.normpath(os.path.join(self.bases[0], name.replace("\\", "/")))

    @cached_property
    def _index(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Files by their whole path from the root, and by each ending of it; without case or extension."""
        whole: dict[str, list[str]] = {}
        endings: dict[str, list[str]] = {}
        for folder in self.root.walk():
            above = [fold(part) for part in folder.parts[len(self.root.parts) :]]
            paths = dict.fromkeys([*map(folder.join, filter(formats.is_raster, folder.files)), *folder.rasters])
            files = [(path, [*above, names.key(path)]) for path in paths if path != folder.path]
            series = [(folder.path, above)] if above and folder.path in folder.rasters[:1] else []
            for path, parts in files + series:
                whole.setdefault("/".join(parts), []).append(path)
                for start in range(len(parts)):
                    endings.setdefault("/".join(parts[start:]), []).append(path)
                if parts[-1].isdigit():  # a spreadsheet turns 007 into 7
                    endings.setdefault(_UNPADDED + parts[-1].lstrip("0"), []).append(path)
        return whole, endings

    def candidates(self, name: str) -> Sequence[str]:
        found = self._early[name] if name in self._early else self._search(name)
        if len(self._early) < _REMEMBERED:
            self._early[name] = found
        return found

    def _search(self, name: str) -> Sequence[str]:
        name = name.replace("\\", "/")
        if name.lower().endswith(DATA_SUFFIXES):  # an ENVI cube is known by its header
            name = os.path.splitext(name)[0] + ".hdr"
        if extension := name[len(names.stem(name)) :].lower():
            # A list that was opened from its own lists/ folder names files from the folder above.
            above = [os.path.dirname(self.root.path)] if "/" in name and fold(self.root.name) in LIST_FOLDERS else []
            for base in self.bases + above:
                if os.path.isfile(path := os.path.normpath(os.path.join(base, name))):
                    return [path]
        found = self._ending_alike([part for part in fold(names.stem(name)).split("/") if part not in ("", ".", "..")])
        return found if len(found) > _MOST_NAMESAKES else [path for path in found if path.lower().endswith(extension)]

    def _ending_alike(self, parts: list[str]) -> Sequence[str]:
        whole, endings = self._index
        if found := endings.get(name := "/".join(parts)):
            return found
        if name.isdigit():
            return endings.get(_UNPADDED + name.lstrip("0"), [])
        for start in range(max(1, len(parts) - MAX_DEPTH), len(parts)):
            if found := whole.get("/".join(parts[start:])):
                # A prefix from another machine may go, but not a folder that is here and lacks the file.
                return [] if self.root.folder(parts[start - 1]) is not None else found
        return []

    def split_around(self, path: str) -> str | None:
        """The split whose folder a file is in."""
        inside = path.removeprefix(os.path.join(self.root.path, ""))
        return None if inside == path else next(filter(None, map(names.split_of, inside.split(os.sep)[:-1])), None)

    def find(self, name: str, *, mask: bool = False, hints: Sequence[str | None] = ()) -> Sequence[str]:
        """The files that a name could mean. `hints` are the row's split and class, which folders may be named for."""
        found = self.candidates(name)
        if not 1 < len(found) <= _MOST_NAMESAKES:
            return found
        folders = {path: os.path.relpath(path, self.root.path).split(os.sep)[:-1] for path in found}
        found = [path for path in found if any(map(names.is_masks, folders[path])) == mask] or found
        for hint in filter(None, hints):
            named = [p for p in found if any(fold(hint) in (fold(own), names.split_in(own)) for own in folders[p])]
            found = named or found
        return [path for path in found if names.stem(path).endswith(names.stem(name))] or found
