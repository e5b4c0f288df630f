"""What the page asked for. It names things by number or from a list, never by path."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pixmill.raster import Array

T = TypeVar("T")
N = TypeVar("N", int, float)
Json = dict[str, Any]

PAGE = 48
UPLOAD_LIMIT = 64_000_000
TOO_LARGE = f"The viewer takes files of up to {UPLOAD_LIMIT // 10**6} MB. Use `pixmill predict` for this one."


@dataclass(frozen=True)
class Query:
    values: Mapping[str, str]
    body: bytes = b""

    def has(self, name: str) -> bool:
        return bool(self.values.get(name))

    def text(self, name: str) -> str:
        return self.values.get(name, "")

    def index(self, name: str, count: int) -> int:
        """A whole number below `count`."""
        return _within(name, int(self.text(name) or 0), 0, count - 1)

    def indices(self, name: str, count: int) -> list[int]:
        """Whole numbers below `count`, with commas between them."""
        return [_within(name, int(word), 0, count - 1) for word in self.text(name).split(",") if word]

    def number(self, name: str, low: float, high: float) -> float:
        return _within(name, float(self.text(name)), low, high)

    def choice(self, name: str, choices: Mapping[str, T]) -> T:
        if self.text(name) not in choices:
            raise ValueError(f"{name} is {self.text(name)!r}, but must be one of: {', '.join(choices)}.")
        return choices[self.text(name)]


Endpoint = Callable[[Query], Json | bytes]
"""Answers with JSON, or with a file such as a PNG."""


def page_of(values: Array, query: Query) -> tuple[Array, Json]:
    """The values on the page that was asked for, and what the pager shows."""
    pages = max(1, -(-len(values) // PAGE))
    page = query.index("page", pages)
    return values[page * PAGE : (page + 1) * PAGE], {"page": page, "pages": pages, "total": len(values)}


def _within(name: str, value: N, low: N, high: N) -> N:
    if not low <= value <= high:
        raise ValueError(f"{name} is {value}, but must be from {low} to {high}.")
    return value
