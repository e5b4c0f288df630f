"""A folder as the layouts see it: listed once and only when asked, in natural order, without clutter."""

import os
from collections.abc import Iterator
from functools import cached_property

from pixmill import formats
from pixmill.columns import natural
from pixmill.errors import DataError
from pixmill.formats import dicom, envi
from pixmill.formats.detect import DICOM_SUFFIXES, PHOTO_SUFFIXES
from pixmill.layouts import names
from pixmill.legend import fold

_CLUTTER = frozenset({"__macosx", "__pycache__", "$recycle.bin", "@eadir", "lost+found", "system volume information"})
MAX_DEPTH = 64


class Folder:
    def __init__(self, path: str, parent: "Folder | None" = None) -> None:
        self.path, self.name, self.parent = path, os.path.basename(path), parent
        self.parts: tuple[str, ...] = () if parent is None else (*parent.parts, self.name)
        """The folders from the one that was opened down to this one."""

    @cached_property
    def _listing(self) -> tuple[list[str], list["Folder"]]:
        if len(self.parts) > MAX_DEPTH:
            raise DataError(f"{self.path} is more than {MAX_DEPTH} folders deep. Flatten it.", "too-large", [self.path])
        files, folders = [], []
        try:
            with os.scandir(self.path) as entries:
                for entry in entries:
                    if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
                        continue
                    if not entry.is_dir():
                        files.append(entry.name)
                    elif not (entry.is_symlink() and self._is_within(entry.path)):
                        folders.append(entry.name)
        except OSError as error:
            raise DataError(f"{self.path} cannot be listed: {error.strerror}.", "unreadable", [self.path]) from error
        return files, [Folder(self.join(name), self) for name in sorted(folders, key=natural)]

    def _is_within(self, link: str) -> bool:
        """Whether a link leads back to this folder or one above it."""
        inside = os.path.join(os.path.realpath(self.path), "").startswith(os.path.join(os.path.realpath(link), ""))
        return inside or (self.parent is not None and self.parent._is_within(link))

    @property
    def files(self) -> list[str]:
        """Names, in no order."""
        return self._listing[0]

    @property
    def folders(self) -> list["Folder"]:
        return self._listing[1]

    def join(self, name: str) -> str:
        return os.path.join(self.path, name)

    def file(self, name: str) -> str | None:
        """The path of the file with this name in any letter case."""
        return next((self.join(own) for own in self.files if own.lower() == name), None)

    def folder(self, name: str) -> "Folder | None":
        return next((folder for folder in self.folders if fold(folder.name) == name), None)

    @cached_property
    def rasters(self) -> list[str]:
        """The images directly in this folder. A DICOM volume is one image, whose path is the folder's."""
        found = [name for name in self.files if formats.is_raster(name)]
        described = {envi.described_tiff(self.join(name)) for name in found if name.lower().endswith(".hdr")}
        found = [name for name in found if self.join(name) not in described] if any(described) else found
        whole = [self.join(name) for name in sorted(found, key=natural) if not name.lower().endswith(DICOM_SUFFIXES)]
        if len(whole) > len(found) - len(whole) and len(whole) > 2:
            return [self.join(name) for name in sorted(found, key=natural)]  # a few slices among pictures
        if len(whole) < len(found) or (len(found) <= 2 and self._holds_bare_dicom()):
            if pictures := dicom.pictures(self.path):
                return sorted([*pictures, *whole], key=natural)
            return [self.path, *(path for path in whole if not path.lower().endswith(PHOTO_SUFFIXES))]  # previews
        return whole

    def _holds_bare_dicom(self) -> bool:
        bare = any(not os.path.splitext(name)[1][1:].isalpha() for name in self.files)
        return bare and dicom.holds_dicom(self.path)

    @cached_property
    def split(self) -> str | None:
        """The split that this folder is in. "val/train station" is in val."""
        named = (name_of(part) for name_of in (names.split_of, names.split_in) for part in reversed(self.parts))
        return next(filter(None, named), None)

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    @cached_property
    def all_rasters(self) -> list[str]:
        """The images in this folder and below it."""
        return [path for folder in self.walk() for path in folder.rasters]

    @property
    def filled(self) -> list["Folder"]:
        """The subfolders with an image somewhere in them."""
        return [folder for folder in self.folders if folder.all_rasters]
