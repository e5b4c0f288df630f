"""Datasets that tables or list files describe."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pixmill import formats
from pixmill.columns import group_column, group_name, natural, split_order
from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.labels import listing
from pixmill.layouts import doubts, legends, long_lists, names
from pixmill.layouts.job import Entry, Job, Kind, Layout
from pixmill.layouts.locate import LIST_FOLDERS
from pixmill.layouts.names import split_of_list
from pixmill.layouts.tables import GROUP_WORDS, Table, flag, read_table
from pixmill.layouts.text import TABLE_SUFFIXES, Row, read_text, refuse, whole_number
from pixmill.layouts.tree import Folder
from pixmill.legend import MAX_CLASSES, fold

_NOT_LABELS = re.compile(r"submission|prediction|licen[cs]e|attribution|credit|readme", re.IGNORECASE)
_FORMULA_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]{3,}[!?])")
_LABEL_FILE = re.compile(r"label|annot|list|meta|truth|train|val|test|\.[ct]sv$", re.IGNORECASE)
_GAPS = ("na", "nan", "n/a", "<na>", "null", "?", "-")
_MOST_TABLES = 16


def _is_list(path: str) -> bool:
    return path.lower().endswith(".txt")


def _has_own_folder(name: str, folder: Folder) -> bool:
    """Whether a list is that of a split with a name of its own, as holdout.txt is beside holdout/."""
    return names.split_of_list(folder.join(name)) == os.path.splitext(name)[0]


def discover(folder: Folder) -> list[str]:
    """Lists that are named for a split, or else every CSV table. Other text files are notes."""
    for part in (folder, *filter(None, map(folder.folder, LIST_FOLDERS))):
        texts = [name for name in part.files if name.lower().endswith(TABLE_SUFFIXES) and not _NOT_LABELS.search(name)]
        lists = [name for name in texts if names.split_of(os.path.splitext(name)[0]) or name.lower() == "all.txt"]
        lists += [name for name in texts if lists and name not in lists and _has_own_folder(name, part)]
        tables = [name for name in texts if name.lower().endswith((".csv", ".tsv"))]
        tables = tables or [name for name in texts if name.lower() in ("labels.txt", "list.txt")]
        if found := sorted(lists or tables, key=lambda name: (split_order(names.split_in(name) or ""), natural(name))):
            return [part.join(name) for name in found]
    return []


def elsewhere(folder: Folder) -> list[str]:
    """Where to look when nothing else gives labels: tables and lists under any likely name, here or a folder down."""
    paths = [
        part.join(name)
        for part in (folder, *folder.folders)
        for name in sorted(part.files, key=natural)
        if name.lower().endswith(TABLE_SUFFIXES) and _LABEL_FILE.search(name) and not _NOT_LABELS.search(name)
    ]
    return paths if len(paths) <= _MOST_TABLES else []  # more are one for each image


def _class(table: Table, row: Row, unclear: list[str]) -> str | None:
    if not table.one_hot:
        return None if _FORMULA_ERROR.fullmatch(cell := row.cell(table.label)) else cell or None
    marked = [table.header[column] for column in table.one_hot if flag(row.cell(column))]
    if len(marked) > 1:
        unclear.append(f"line {row.line} ({listing(marked)})")
    return marked[0] if marked else None


def _groups(table: Table) -> list[str | None]:
    """Each row's patient. A row that names only a lesion takes the patient that other rows give that lesion."""
    cells = [[group_name(row.cell(column)) for column in table.groups] for row in table.rows]
    widest = {(at, cell): row[0] for row in cells if row and row[0] for at, cell in enumerate(row) if cell}
    return [next((widest.get((at, cell), cell) for at, cell in enumerate(row) if cell), None) for row in cells]


def _with_groups_beside(data: Dataset, paths: Sequence[str], folder: Folder) -> Dataset:
    """Patients are often in a table of their own, and a split that overlooked it would leak."""
    home = Folder(os.path.dirname(paths[0]))
    others = [
        path for name in sorted(home.files) if (path := home.join(name)).lower().endswith(".csv") and path not in paths
    ]
    groups: dict[str, str] = {}
    for path in others:
        if not re.search("|".join(GROUP_WORDS), read_text(path)[:4096], re.IGNORECASE):
            continue
        if (table := read_table(path, folder, Job())) is not None and table.groups:
            groups |= {entry.image: entry.group for entry in entries_of(table, labelled=False) if entry.group}
    if not groups:
        return data
    column = group_column(groups.get(data.catalog.name(row), "") for row in range(len(data.catalog)))
    return data.with_catalog(replace(data.catalog, groups=column))


def entries_of(table: Table, labelled: bool = True) -> list[Entry]:
    """A table's rows with their files found. Rows without their file, or with several, are reported."""
    missing: dict[str, str] = {}
    several: dict[str, str] = {}
    unclear: list[str] = []

    def locate(row: Row, column: int, *hints: str | None) -> str | None:
        name = row.cell(column)
        found = table.locator.find(name, mask=column != table.image, hints=hints) if name else []
        if len(found) > 1:
            several[name] = f"{name} (line {row.line}: {listing(found, 2)})"
        elif not found:
            missing[table.locator.direct(name) if name else table.path] = f"{name or 'no name'} (line {row.line})"
        return found[0] if len(found) == 1 else None

    entries, own_split = [], table.locator.split
    for row, group in zip(table.rows, _groups(table), strict=True):
        split = own_split if table.split is None else row.cell(table.split)
        split = split and (names.split_of(split) or split.lower())
        target = _class(table, row, unclear) if labelled and table.mask is None and table.spare else None
        image = locate(row, table.image, split, target)
        if table.mask is not None and row.cell(table.mask) and (target := locate(row, table.mask, split)) is None:
            continue
        if image is not None:
            unsplit = table.split is None and not split and any(table.header)
            entries.append(Entry(image, target, table.locator.split_around(image) if unsplit else split or None, group))
    if unclear:
        problem = f"marks more than one class in {listing(unclear, 3)}, but an image has one label."
        raise refuse(table.path, f"{problem} Correct the rows, or choose one column with target=.", "bad-labels")
    count = f"{len(missing):,} file{'s that do' if len(missing) > 1 else ' that does'} not exist"
    fix = "Restore each missing file, or remove its line."
    table.job.report(list(missing), f"{table.path} names {count}", fix, "missing-file", list(missing.values()))
    fix = "Write each with its folder and extension."
    table.job.report(
        list(several), f"{table.path} has names that fit several files", fix, "ambiguous-file", list(several.values())
    )
    return entries


def _numbered(entries: list[Entry], tables: Sequence[Table]) -> list[Entry] | None:
    """The entries with their labels as ids, if the labels are ids. Under a header, "007" and "2019" are names."""
    bare = not any(any(table.header) for table in tables)
    labels = {entry.target for entry in entries if entry.target}
    ids = {
        label: i for label in labels if (i := whole_number(label)) is not None and (bare or not re.match(r"0\d", label))
    }
    if odd := [entry for entry in entries if entry.target and entry.target not in ids]:
        slip = 2 * len(odd) <= len(entries) and labels - set(ids) != {"-1"}
        if bare and ((ids and slip) or re.fullmatch(r"-?\d+[.,]\d+", str(odd[0].target))):
            problem = f"gives {odd[0].image} the label {odd[0].target!r}, but its labels should be whole numbers."
            raise refuse(tables[0].path, f"{problem} Correct that line.", "bad-labels")
        return None
    if max(ids.values(), default=0) >= (MAX_CLASSES if bare else max(1000, 2 * len(ids))):
        return None
    return [entry._replace(target=entry.target and str(ids[entry.target])) for entry in entries]


def _annotated(data: Dataset, tables: Sequence[Table], job: Job) -> Dataset:
    """A dataset that folders describe, with the splits and groups that tables add."""
    catalog, said = data.catalog, dict[str, list[Entry]]()
    for entry in (entry for table in tables for entry in entries_of(table, labelled=False)):
        said.setdefault(entry.image, []).append(entry)
    own = {row: name for name, part in data.splits.items() for row in part.rows.tolist()}
    entries = []
    for row in range(len(catalog)):
        image = catalog.name(row)
        target = catalog.mask_path(row) if catalog.ids is None else catalog.labels.names[catalog.ids[row]]
        entries += [Entry(image, target, e.split or own.get(row), e.group) for e in said.get(image, [Entry(image)])]
    kind: Kind = "masks" if data.has_masks else "unlabelled" if catalog.ids is None else "names"
    return job.dataset(catalog.layout, entries, kind, catalog.legend)


def _tables(paths: Sequence[str], folder: Folder, job: Job) -> list[Table]:
    tables = [table for path in paths if (table := read_table(path, folder, job)) is not None and table.rows]
    read = {table.path for table in tables}
    for path in paths if tables else ():
        if path not in read and split_of_list(path) in ("train", "val") and len(read_text(path).split()) > 1:
            job.report([path], "A list names no image that exists", "Restore the missing files.", "missing-file")
    splits = [table.locator.split for table in tables]
    if len(tables) > 1 and (len(set(splits)) < len(splits) or (None in splits and not all(map(_is_list, paths)))):
        found = [table.path for table in tables]
        problem = f"{folder.path} has several tables that name images: {listing(list(map(os.path.basename, found)))}."
        raise DataError(f"{problem} Choose one with labels=.", "ambiguous-layout", found)
    return tables


def _folders_win(data: Dataset, tables: Sequence[Table]) -> bool:
    """Whether targets come from folders and not from the tables, which may hold only sizes or sources."""
    if data.has_masks or not any(table.spare for table in tables):
        return True
    if data.catalog.ids is None or any(table.says_label for table in tables):
        return False
    parts = len({re.sub(r"\d+", "", name) for name in data.classes}) == 1  # part_1, part_2
    return not parts and not any(map(names.is_images, data.classes))


def _question_labels(entries: list[Entry], table: Table, job: Job) -> None:
    """Each distinct measurement, or mix of labels, would otherwise pass for a class."""
    counts = Counter(entry.target for entry in entries if entry.target)
    for gap in [label for label in counts if fold(label) in _GAPS]:
        del counts[gap]
    if job.named or (doubt := doubts.doubt(counts)) is None:
        return
    found = f"has {table.title(table.label)!r} as its label, which holds {doubt.cause} (such as {doubt.example!r})"
    if doubt.sure and not job.saved:
        fix = "Choose a column of classes with target=, or name each value with classes= if it is a class."
        job.problems.append(refuse(table.path, f"{found}, but an image has one class. {fix}", "bad-labels"))
    else:
        job.notices.append(f"{table.path} {found}. Each of its {len(counts):,} values is taken as one class.")


def _note_unread_images(table: Table, job: Job) -> None:
    for column in table.spare:
        if column != table.mask and formats.is_raster(table.rows[0].cell(column)):
            job.notices.append(
                f"{table.path}: the images are those in {table.title(table.image)!r}, and the files in "
                f"{table.title(column)!r} are not read. Save an image's channels in one file, or name them as "
                "nnU-Net does (case_0000, case_0001) and open their folder without the table."
            )


def _from_rows(tables: Sequence[Table], folder: Folder, job: Job) -> Dataset:
    has_masks = any(table.mask is not None for table in tables)
    entries = [entry for table in tables for entry in entries_of(table, labelled=not has_masks)]
    name = "table" if any(any(table.header) for table in tables) else "lists"
    if has_masks:
        _note_unread_images(tables[0], job)
        return job.dataset(name, entries, "masks", legends.beside(folder, [e.target for e in entries if e.target]))
    if name == "table" and not job.problems:
        listed = {entry.image for entry in entries}
        job.leave_out(
            [path for path in folder.all_rasters if path not in listed], f"that {tables[0].path} does not name"
        )
    if not any(table.spare for table in tables):
        return job.dataset(name, entries, "unlabelled")
    if all(entry.target == "-1" for entry in entries if entry.split == "test"):  # a stand-in for withheld labels
        entries = [entry._replace(target=None) if entry.split == "test" else entry for entry in entries]
    flagged = [table.header[column] for table in tables for column in table.one_hot]
    labels = {entry.target for entry in entries if entry.target}
    gaps = {label for label in labels if fold(label) in _GAPS}
    if labels > gaps and None not in map(whole_number, labels - gaps):  # among names, "NA" may be a class
        entries = [entry._replace(target=None) if entry.target in gaps else entry for entry in entries]
    if not flagged and (numbered := _numbered(entries, tables)) is not None:
        return job.dataset(name, numbered, "ids", legends.of_ids(folder))
    if not flagged:
        _question_labels(entries, next(table for table in tables if table.spare), job)
    return job.dataset(name, entries, "names", flagged)


def _read(paths: Sequence[str], folder: Folder, job: Job, others: Sequence[Layout]) -> Dataset | None:
    if not (tables := _tables(paths, folder, job)):
        return None
    chosen = (job.labels or job.target) and any(table.spare for table in tables)
    listed = all(table.spare and not any(table.header) for table in tables)
    for layout in () if chosen or listed or any(table.mask is not None for table in tables) else others:
        trial = replace(job, problems=[], notices=[])
        try:
            data = layout(folder, trial)
        except DataError:
            if not any(table.spare for table in tables):
                raise
            continue
        if data is not None and _folders_win(data, tables):
            job.problems += trial.problems
            job.notices += trial.notices
            adds = [table for table in tables if table.groups or table.split is not None or table.locator.split]
            return _annotated(data, adds, job) if adds else data
    return _from_rows(tables, folder, job)


def from_tables(paths: Sequence[str], folder: Folder, job: Job, others: Sequence[Layout]) -> Dataset | None:
    """`others` are the layouts that give the targets, masks first, where the tables give only splits or groups."""
    paths = [path for path in paths if path != job.colour_table]
    if job.thorough or (data := long_lists.read(paths, folder, job)) is None:
        data = _read(paths, folder, job, others)
    return data if data is None or data.groups is not None else _with_groups_beside(data, paths, folder)
