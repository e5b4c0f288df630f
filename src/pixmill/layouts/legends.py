"""Files that say what ids or colours mean: colour tables, classes.txt and the Decathlon's dataset.json."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pixmill import formats
from pixmill.errors import DataError
from pixmill.layouts import names
from pixmill.layouts.text import TABLE_SUFFIXES, Row, read_rows, read_text, refuse, whole_number
from pixmill.layouts.tree import Folder
from pixmill.legend import VOID, Legend, colour

_CHANNELS = (("r", "red"), ("g", "green"), ("b", "blue"))
_NAME_WORDS = {"name", "class", "label", "title", "category"}
_TRIPLE = re.compile(r"(?<![\w.])([0-9]{1,3})(?:\.0)?[\s,;]+([0-9]{1,3})(?:\.0)?[\s,;]+([0-9]{1,3})(?:\.0)?(?![\w.])")
_HEX = re.compile(r"(?:#|0x)([0-9a-f]{6})\b", re.IGNORECASE)
_SMALL_FILE = 2**20


def _json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise refuse(path, f"is not valid JSON ({error}). Correct it.") from error


def _json_colours(path: str) -> list[tuple[str, int | None]]:
    """{name: colour}, or a list of {"title" or "name", "color"}, perhaps under "classes" or "labels"."""
    found = _json(path)
    if isinstance(found, dict):
        found = found.get("classes", found.get("labels", found))
    if isinstance(found, dict):
        return [(name, colour(value)) for name, value in found.items()]
    items = [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
    return [(str(i.get("title", i.get("name", ""))), colour(i.get("color", i.get("colour")))) for i in items]


def _channels(row: Row) -> list[int] | None:
    """Where a header has its red, green and blue."""
    titles = [set(names.words(cell)) - {"value"} for cell in row.cells]
    found = [[at for at, title in enumerate(titles) if len(title) == 1 and title <= set(own)] for own in _CHANNELS]
    return [places[0] for places in found] if all(found) else None


def _titled_colours(header: Row, rows: list[Row]) -> list[tuple[str, int | None]]:
    channels = _channels(header) or []
    others = [at for at in range(len(header.cells)) if at not in channels]
    texts = [at for at in others if not all(row.cell(at).isdigit() or not row.cell(at) for row in rows)] or others
    name = next((at for at in texts if _NAME_WORDS & set(names.words(header.cells[at]))), texts[0] if texts else None)

    def packed(row: Row) -> int | None:
        return colour([whole_number(row.cell(at)) for at in channels])

    rows = [
        row for row in rows if row.cells != header.cells and row.width > 1 and any(map(str.isdigit, "".join(row.cells)))
    ]
    return [("" if name is None else row.cell(name), packed(row)) for row in rows]


def _triple(line: str) -> re.Match[str] | None:
    """A line's only three numbers, or the three cells that end it after a name ("2, road 1, 128, 64, 128")."""
    if named := re.fullmatch(r"((?:\d+\t)?[^\W\d][^\t]*\t)\d+\t\d+\t\d+", line):
        return _TRIPLE.match(line, named.end(1))
    return _TRIPLE.search(line) if len(re.findall(r"(?<![\w.])[0-9]+(?!\w)", line.replace(".0", ""))) == 3 else None


def _bare_colour(row: Row, hex_column: int | None) -> tuple[str, int | None]:
    """A line such as "64 128 64 Animal", "road,#804080" or "road:128,64,128::"."""
    cells = [f"#{cell}" if at == hex_column and len(cell) == 6 else cell for at, cell in enumerate(row.cells)]
    line = "\t".join(cells)
    if match := _HEX.search(line):
        value = colour(match[0])
    elif match := _triple(line):
        value = colour([int(part) for part in match.groups()])
    else:
        return line, None
    rest = [cell.strip(" :,;()[]") for cell in f"{line[: match.start()]}\t{line[match.end() :]}".split("\t")]
    return " ".join(cell for cell in rest if cell and not cell.isdigit()), value


def _text_colours(path: str) -> list[tuple[str, int | None]]:
    rows = read_rows(path, lambda rows: any(map(_channels, rows)))
    if any(formats.is_raster(cell) for row in rows for cell in row.cells):
        return []
    for at, row in enumerate(rows[:20]):
        if _channels(row):
            return _titled_colours(row, rows[at + 1 :])
    titles = [(at, cell.lower()) for row in rows[:8] for at, cell in enumerate(row.cells)]
    hex_column = next((at for at, title in titles if title in ("hex", "color", "colour")), None)
    found = [_bare_colour(row, hex_column) for row in rows]
    first = next((at for at, (_, value) in enumerate(found) if value is not None), len(found))
    found = found[first:]
    # Rows of image ids with three one-hot flags are no colours.
    return found if 2 * sum(bool(value and value & 0xFEFEFE) for _, value in found) >= len(found) else []


def colour_table(path: str) -> Legend | None:
    """None where the file is something else."""
    if not path.lower().endswith((*TABLE_SUFFIXES, ".json")) or os.path.getsize(path) > _SMALL_FILE:
        return None
    found = _json_colours(path) if path.lower().endswith(".json") else _text_colours(path)
    if all(value is None for _, value in found):
        return None
    classes: dict[int, str] = {}
    for name, value in found:
        if value is None:
            raise refuse(path, f"has no colour for {name!r}. Give red, green and blue as whole numbers from 0 to 255.")
        name = name or f"#{value:06X}"
        if classes.setdefault(value, name) != name:
            problem = f"gives the colour #{value:06X} to both {classes[value]!r} and {name!r}."
            raise refuse(path, f"{problem} Give each class its own colour.")
    return Legend(classes, colours=True)


def distinct(classes: dict[int, str]) -> dict[int, str]:
    """A published list may give two classes one name, as ImageNet does with "crane". They stay two."""
    counts = Counter(classes.values())
    return {i: name if counts[name] == 1 else f"{name} ({i})" for i, name in classes.items()}


def of_ids(folder: Folder) -> Legend | None:
    """classes.txt: a name on each line, in the order of the ids, or after its id."""
    if (path := folder.file("classes.txt") or folder.file("class_names.txt")) is None:
        return None
    lines = [line.strip() for line in re.split(r"[\r\n]+", read_text(path)) if line.strip()]
    numbered = {int(match[1]): match[2] for line in lines if (match := re.fullmatch(r"([0-9]{1,6})[\s:,]+(.+)", line))}
    counted = len(lines) > 1 and list(numbered) in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    return Legend(distinct(numbered if counted else dict(enumerate(lines)))) if lines else None


def _decathlon(path: str) -> Legend | None:
    """{"0": "background"} in the Decathlon; {"background": 0} in nnU-Net 2."""
    found = _json(path)
    labels = found.get("labels") if isinstance(found, dict) else None
    if not isinstance(labels, dict) or not labels:
        return None
    pairs = list(labels.items()) if all(map(str.isdecimal, labels)) else [(str(v), k) for k, v in labels.items()]
    if not all(stored.isdecimal() for stored, _ in pairs):
        return None  # regions made of several ids
    classes = dict(sorted((int(stored), str(name)) for stored, name in pairs))
    return Legend(classes, frozenset({VOID} - set(classes)) | {i for i, name in classes.items() if name == "ignore"})


def _is_coloured(mask: str) -> bool:
    try:
        formats.read_labels(mask)
    except DataError as error:
        return error.code == "colour-mask"
    return False


def beside(folder: Folder, masks: Sequence[str]) -> Legend | list[str] | None:
    """The legend or the class names that come with a folder of masks. A colour table counts if masks are in colour."""
    if (path := folder.file("dataset.json")) and (legend := _decathlon(path)):
        return legend
    named = (name for name in folder.files if re.search(r"(?i)(class|colou?r|label|palette).*\.(csv|tsv|txt)$", name))
    if tables := [legend for name in named if (legend := colour_table(folder.join(name)))]:
        return tables[0] if len(tables) == 1 and any(map(_is_coloured, masks[:4])) else None
    if (legend := of_ids(folder)) is None or 0 not in legend.names:
        return None
    return list(legend.names.values())
