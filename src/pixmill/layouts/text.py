"""The one place where a table or list becomes rows of cells."""

import csv
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pixmill import formats
from pixmill.errors import DataError
from pixmill.formats.text import decode
from pixmill.legend import fold

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".tab")
MAX_TEXT_BYTES = 2**30
_TOTALS = re.compile(r"\s*(?:grand )?(?:totals?|sum):?\s[\d\s.,]*", re.IGNORECASE)
_SAMPLE_LINES = 60
_EXTENSION = re.compile(r"""(\.[A-Za-z]{3,5}(?:\.gz)?)["']?[\s,;]+""")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """How many cells hold something."""
        return len(self.cells) - self.cells.count("")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def refuse(path: str, problem: str, code: str = "bad-table") -> DataError:
    return DataError(f"{path} {problem}", code, [path])


def read_text(path: str) -> str:
    try:
        if (size := os.path.getsize(path)) > MAX_TEXT_BYTES:
            raise refuse(path, f"has {size:,} bytes, over the limit of {MAX_TEXT_BYTES:,}. Divide it.", "too-large")
        with open(path, "rb") as file:
            text = decode(file.read())
    except OSError as error:
        raise refuse(path, f"cannot be opened: {error.strerror}.", "unreadable") from error
    if "\0" in text:
        raise refuse(path, "is not text. Save it as CSV (UTF-8).")
    return text


def whole_number(cell: str) -> int | None:
    """3 for "3", "3.0", "3,00" or "3E+00". Three zeros after the mark could be thousands, so they are no number."""
    cell = fold(cell)
    if not re.fullmatch(r"\+?\d{1,15}(?:[.,]0{0,2}|[.,]0{4,15}|(?:[.,]\d{1,18})?[eE][+-]\d\d)?", cell):
        return None
    value = float(cell.replace(",", "."))
    return int(value) if value.is_integer() else None


def _list_cells(line: str) -> list[str]:
    """A path may hold spaces, so it ends at its extension or, without one, before the last word."""
    line = re.split(r"\s#\s", line)[0].strip()
    for match in _EXTENSION.finditer(line):
        if formats.is_raster(match[1]):
            return [cell.strip("\"'") for cell in (line[: match.end(1)], line[match.end() :])]
    return [line] if formats.is_raster(line) else [cell.strip("\"'") for cell in line.rsplit(None, 1)]


def _rows(text: str, separator: str | None) -> Iterator[Row]:
    """The rows that hold something. With no separator, each line is a path and what follows it."""
    lines = io.StringIO(text, newline=None)
    if separator is None:
        numbered: Iterator[tuple[int, list[str]]] = enumerate(map(_list_cells, lines), 1)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        numbered = ((reader.line_num, cells) for cells in reader)
    for line, raw in numbered:
        cells = [
            unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip("\ufeff\u200b\x1a") for cell in raw
        ]
        comment = cells and re.match(r"#(?:\s|#|$)", cells[0]) and (separator is None or not any(cells[1:]))
        if any(cells) and not comment and not re.fullmatch(r"sep=.?", cells[0]):
            yield Row(line, cells)


def _is_spaced_table(rows: list[Row]) -> bool:
    """Whether spaces separate columns, where they could also be part of the paths."""
    widths = {len(row.cells) for row in rows}
    return len(widths) == 1 and min(widths) > 2 and not any(map(formats.is_raster, rows[0].cells[1:-1]))


def read_rows(path: str, fits: Callable[[list[Row]], int]) -> list[Row]:
    """A file's rows, by the separator whose first rows `fits` scores highest; among equals, that with most cells."""
    text = read_text(path)
    head = text[: 2**18]

    def score(separator: str | None) -> tuple[int, int]:
        try:
            rows = list(itertools.islice(_rows(head, separator), _SAMPLE_LINES))
        except csv.Error:
            return -1, 0
        if separator == " " and not _is_spaced_table(rows):
            return -1, 0
        lower = rows[len(rows) // 2 :]  # below any title
        return fits(rows), sum(row.width for row in lower)

    separator = max((own for own in (",", ";", "\t", "|", None, " ") if own is None or own in head), key=score)
    try:
        rows = list(_rows(text, separator))
    except csv.Error as error:
        raise refuse(path, f"is not a table that can be read ({error}). Check its quotes.") from error
    if separator is not None and text.count('"') % 2 and any("\n" in cell for row in rows for cell in row.cells):
        raise refuse(path, "has a quote that is never closed, so some rows run together. Remove or close it.")
    return rows[:-1] if rows and _TOTALS.fullmatch(" ".join(rows[-1].cells)) else rows
