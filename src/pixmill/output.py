"""Writing results without ever leaving half of one, or replacing one unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_output(path: str | os.PathLike[str], force: bool, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse an output that exists (unless forced) or that holds an input. Call it before long work."""
    target = Path(path).resolve()
    if not target.exists():
        return
    for source in (*inputs, Path.cwd()):
        if Path(source).resolve().is_relative_to(target):
            raise FileExistsError(f"Writing {path} would replace {source}. Choose another output.")
    if not force:
        raise FileExistsError(f"{path} already exists. Pass --force (force=True in Python) to replace it.")


@contextmanager
def atomic(
    path: str | os.PathLike[str], force: bool = False, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Yield a scratch path with the same name. The file or folder made there becomes `path` if the block succeeds."""
    check_output(path, force, inputs)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".pixmill-", dir=target.parent))
    made, old = scratch / target.name, scratch / f"{target.name}.old"
    try:
        yield made
        if target.is_dir() and made.is_dir():  # a rename cannot replace a folder that holds files
            target.rename(old)
        made.replace(target)
    finally:
        if not target.exists() and os.path.exists(old):  # stopped between the two renames
            old.rename(target)
        shutil.rmtree(scratch)


def as_text(cell: str) -> str:
    """A cell for a CSV file, marked as text where a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
