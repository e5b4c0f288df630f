"""HTML pages from the templates folder. Every value is escaped, so users' file and class names stay text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pixmill import __version__


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("pixmill"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(template: str, **values: Any) -> str:
    """Fill a template. The result always encodes as UTF-8, even where a file's name does not."""
    page = _environment().get_template(template).render(version=__version__, **values)
    return page.encode(errors="backslashreplace").decode()
