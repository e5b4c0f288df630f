"""How pixmill tells users that something is wrong."""

import logging
from collections.abc import Iterable
from importlib.util import find_spec

log = logging.getLogger("pixmill")


class DataError(ValueError):
    """A problem in the user's data. The message names the file, what was found, what was expected and the fix.

    `code` and `files` let `check` report the error as a finding.
    """

    def __init__(self, message: str, code: str = "unreadable", files: Iterable[object] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.files = tuple(str(file) for file in files)


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(extra: str, *modules: str) -> None:
    """Fail in one line, with the install command, unless the extra's modules are there."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(f'This needs {module}. In the pixmill checkout, run: pip install ".[{extra}]"')


def size_text(shape: Iterable[int]) -> str:
    """A shape in array order, as messages show it."""
    return " x ".join(str(int(side)) for side in shape)
