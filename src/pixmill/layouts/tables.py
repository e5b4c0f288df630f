"""What the rows and columns of a table or list mean."""

import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pixmill import formats
from pixmill.labels import listing
from pixmill.layouts import names
from pixmill.layouts.job import Job
from pixmill.layouts.locate import Locator
from pixmill.layouts.text import Row, read_rows, refuse, whole_number
from pixmill.layouts.tree import Folder
from pixmill.legend import fold

_FILE_WORDS = names.IMAGE_WORDS | {"file", "filename", "path", "filepath", "filepaths", "name", "id"}
_ID_WORDS = {"id", "no", "nr", "num", "number", "code", "name", "uid", "uuid", "identifier", "barcode", "key"}
GROUP_WORDS = ("patient", "pid", "mrn", "subject", "participant", "case", "group", "lesion")
_LABELS = (("label",), ("class",), ("target",), ("class", "name"), ("label", "name"))
_LABEL_WORDS = {"label", "class", "target", "category", "diagnosis", "dx"}
_SPLIT_COLUMNS = (("split",), ("set",), ("subset",), ("partition",), ("data", "set"), ("data", "split"))
_FLAGS = dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("0", "false", "no", ""), False)
_SAMPLE_ROWS = 200
MAX_COLUMNS = 2**14


@dataclass(frozen=True)
class Table:
    path: str
    locator: Locator
    header: list[str]
    """Empty text for a column with no name."""
    rows: list[Row]
    image: int
    """The column that names the images."""
    job: Job

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def _named(self, name: str, option: str) -> int:
        titles = [self.title(column) for column in range(len(self.header))]
        found = [at for at, title in enumerate(titles) if title == name]
        found = found or [at for at, title in enumerate(titles) if fold(title) == fold(name)]
        if len(found) != 1:
            problem = f"has {len(found) or 'no'} column{'s' * bool(found)} called {name!r}, which {option}= names."
            raise refuse(self.path, f"{problem} Its columns are {listing(titles, 30)}.", "bad-option")
        return found[0]

    @cached_property
    def _others(self) -> list[int]:
        """The columns that hold something, less the images' and the one that `target` names."""
        taken = (self.image, None if self.job.target is None else self._named(self.job.target, "target"))
        filled = {at for row in self.rows for at, cell in enumerate(row.cells) if cell}
        titled = {at for at, title in enumerate(self.header) if names.words(title) in _LABELS}  # empty, it is a fault
        return sorted((filled | titled) - set(taken))

    def _names_masks(self, column: int) -> bool:
        title, cells = self.header[column], [cell for row in self.rows[:_SAMPLE_ROWS] if (cell := row.cell(column))]
        if 2 * sum(map(formats.is_raster, cells)) > len(cells):
            return not title or names.is_masks(title) or self._others == [column] or self.job.target is not None
        stems = "mask" in names.words(title) and len(set(cells)) == len(cells) > 2
        return stems and all(map(self.locator.candidates, cells))

    @cached_property
    def mask(self) -> int | None:
        asked = self._others if self.job.target is None else self.spare
        if len(found := list(filter(self._names_masks, asked))) > 1:
            problem = f"has several columns of masks: {listing([self.title(column) for column in found])}."
            raise refuse(self.path, f"{problem} Choose one with target=.", "ambiguous-column")
        return found[0] if found else None

    @cached_property
    def split(self) -> int | None:
        """A column called split, or one whose every value is a split's name."""
        for column in self._others:
            values = {row.cell(column) for row in self.rows} - {""}
            named, title = {names.split_of(value) for value in values}, names.words(self.header[column])
            if title == ("split",) or (None not in named and (len(named) > 1 or title in _SPLIT_COLUMNS)):
                return column
        return None

    @cached_property
    def groups(self) -> list[int]:
        """The columns that group images, the widest (a patient) first."""
        if self.job.group is not None:
            return [self._named(self.job.group, "group")]
        found = []
        for kind in GROUP_WORDS:
            for column in self._others:
                title = names.words(re.sub(f"(?i)^{kind}", f"{kind} ", self.header[column]))
                # A bare "lesion" or "group" is the label where nothing else could be.
                alone = kind not in GROUP_WORDS[:3] and len(title) == 1 and self._is_last(column)
                if set(title) - _ID_WORDS == {kind} and title[0] not in ("no", "num", "number") and not alone:
                    found.append(column)
        return found

    def _is_last(self, column: int) -> bool:
        titles = [set(names.words(self.header[at])) for at in self._others if at not in (column, self.split)]
        of_groups = "group" in os.path.basename(self.path).lower()
        return self.job.target is None and not of_groups and all(title & {"id", "patient"} for title in titles)

    @cached_property
    def spare(self) -> list[int]:
        """The columns that could be the label."""
        if self.job.target is not None:
            return [self._named(self.job.target, "target")]
        taken = (self.mask, self.split, *self.groups)
        left = [column for column in self._others if column not in taken]
        return [column for column in left if len(left) == 1 or not self._counts_rows(column)]

    def _counts_rows(self, column: int) -> bool:
        """Whether a column is the row numbers that pandas and R write."""
        title = names.words(self.header[column])
        if title not in ((), ("unnamed", "0"), ("index",), ("id",), ("no",)) or not (any(self.header) or column == 0):
            return False
        cells = [row.cell(column) for row in self.rows]
        return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)

    @cached_property
    def one_hot(self) -> list[int]:
        """The columns of a one-hot label. Among other columns, they must mark exactly one class in every row."""
        flags = [at for at in self.spare if self.header[at] and all(flag(r.cell(at)) is not None for r in self.rows)]
        if len(flags) < 2 or self._called_label:
            return []
        exact = all(sum(bool(flag(row.cell(column))) for column in flags) == 1 for row in self.rows)
        others = [set(names.words(self.header[column])) for column in self.spare if column not in flags]
        return flags if not others or (exact and not any(title & _LABEL_WORDS for title in others)) else []

    @property
    def _called_label(self) -> list[int]:
        return [column for column in self.spare if names.words(self.header[column]) in _LABELS]

    @property
    def says_label(self) -> bool:
        """Whether there are labels beyond doubt, and not just some other fact about each image."""
        titles = [set(names.words(self.header[column])) for column in self.spare]
        return bool(self.one_hot) or any(not title or title & _LABEL_WORDS for title in titles)

    @cached_property
    def label(self) -> int:
        """The label column, where the table is not one-hot."""
        called = self._called_label
        if len(self.spare) == 1 or (len(called) == 1 and all(self.header[column] for column in self.spare)):
            return (called or self.spare)[0]
        problem = f"has several columns that could be the label: {listing([self.title(at) for at in self.spare], 20)}."
        if not all(self.header[column] for column in self.spare) and any(self.header):
            problem += " Some rows have more cells than the header: put quotes around text that holds the separator."
        raise refuse(self.path, f"{problem} Choose one with target=.", "ambiguous-column")


@lru_cache(maxsize=256)
def flag(cell: str) -> bool | None:
    """A one-hot cell's value; None for any other text."""
    number = whole_number(re.sub(r"[.,]000$", "", cell))
    return _FLAGS.get(cell.lower() if number is None else str(number))


def _naming_cells(rows: list[Row], locator: Locator) -> dict[int, set[str]]:
    """By column, the cells that name a file: in a sample of the rows, or in all if the sample has none."""
    found: dict[int, set[str]] = {}
    for sample in (rows[:: len(rows) // _SAMPLE_ROWS + 1], rows):
        naming = {cell for cell in set().union(*(row.cells for row in sample)) if cell and locator.candidates(cell)}
        for row in sample if naming else ():
            for column, cell in enumerate(row.cells):
                if cell in naming:
                    found.setdefault(column, set()).add(cell)
        if found:
            break
    return found


def _image_column(rows: list[Row], locator: Locator) -> int | None:
    """The column that names the files; where none exists, the first whose cells look like files."""
    found = _naming_cells(rows, locator)
    for column in [column for column, cells in found.items() if column and all(map(str.isdigit, cells))]:
        top = rows[0].cell(column)
        if top.isdigit() or names.words(top) in _LABELS:  # class ids, which only happen to be names of files
            del found[column]
    if not found:
        cells = (pair for row in rows[:_SAMPLE_ROWS] for pair in enumerate(row.cells))
        return next((column for column, cell in cells if formats.is_raster(cell)), None)
    most = max(map(len, found.values()))

    def merit(column: int) -> tuple[bool | int, ...]:
        """With files named 0.png, 1.png and so on, row numbers and labels name files too."""
        cells = found[column]
        title = next((row.cell(column) for row in rows[:8] if _is_title(row.cell(column))), "")
        of_labels = names.is_masks(title) or all(map(names.is_masks, cells))
        of_files = any(map(formats.is_raster, cells))
        named = set(names.words(title)) & _FILE_WORDS
        return 2 * len(cells) > most, not of_labels, of_files, bool(named - {"id"}), bool(named), of_files or len(cells)

    return max(sorted(found), key=merit)


def _is_title(cell: str) -> bool:
    known = _FILE_WORDS | names.MASK_WORDS
    return not formats.is_raster(cell) and not re.search(r"\d", cell) and not known.isdisjoint(names.words(cell))


def _body(rows: list[Row], image: int, locator: Locator) -> tuple[list[str], list[Row]]:
    """The header and the rows of data, without titles above them or notes among them."""

    def is_file(row: Row) -> bool:
        return formats.is_raster(row.cell(image)) or bool(locator.candidates(row.cell(image)))

    def pattern(row: Row) -> str:
        return re.sub(r"\d+", "0", row.cell(image))

    def mentions_file(row: Row) -> bool:
        """A row that was cut at the wrong places is neither a title nor a note, and must not vanish as one."""
        pieces = re.findall(r"\w+(?:\.\w+)+", " ".join(row.cells))
        lead = re.split(r"[\s,;|]", row.cell(image))[0]
        return any(map(formats.is_raster, pieces)) or (not lead.isdigit() and bool(lead and locator.candidates(lead)))

    first = next(at for at, row in enumerate(rows) if is_file(row))
    sound, wide = rows[first], min(2, max(row.width for row in rows[first : first + _SAMPLE_ROWS] if is_file(row)))
    values = {pair for row in rows[first : first + _SAMPLE_ROWS] for pair in enumerate(row.cells) if pair[1]}

    def is_data(row: Row) -> bool:
        """Rows whose files are missing are data too, and must not pass for a header."""
        shares_a_value = not formats.is_raster(sound.cell(image)) and not values.isdisjoint(enumerate(row.cells))
        alike = not _is_title(row.cell(image)) and (pattern(row) == pattern(sound) or shares_a_value)
        return alike or mentions_file(row)

    while first and is_data(rows[first - 1]):
        first -= 1
    above = [at for at in range(first) if rows[at].width >= wide]
    titled = [at for at in above if _is_title(rows[at].cell(image))]
    header = rows[(titled or above)[-1]].cells if above else []

    def is_note(row: Row) -> bool:
        return row.cells == header or (
            row.width < wide and not (is_file(row) or mentions_file(row)) and pattern(row) != pattern(sound)
        )

    start = titled[-1] + 1 if titled else first
    start += start < first and not re.search(r"\w", re.sub(r"\(.*\)|\[.*\]", "", rows[start].cell(image)))  # units
    return header, [row for row in rows[start:] if not is_note(row)]


def read_table(path: str, root: Folder, job: Job) -> Table | None:
    """None where no column names an image."""
    locator = Locator(root, path)

    def fits(rows: list[Row]) -> int:
        return sum(any(locator.candidates(cell) for cell in row.cells if cell) for row in rows)

    rows = read_rows(path, fits)
    if (width := max((len(row.cells) for row in rows), default=0)) > MAX_COLUMNS:
        raise refuse(path, f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}.", "too-large")
    if (image := _image_column(rows, locator)) is None:
        return None
    header, body = _body(rows, image, locator)
    return Table(path, locator, [*header, *[""] * (width - len(header))], body, image, job)
