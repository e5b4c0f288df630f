"""The Typer application and what its commands share. Nothing here imports NumPy, so `--help` is quick."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

if TYPE_CHECKING:
    from pixmill.dataset import Dataset

app = typer.Typer(
    help="Imaging data to training batches that are right, leak-free and fast.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Markup is off because file and class names are the user's text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Yield the `progress(done, total)` callback that the library's long jobs take."""
    from rich.progress import Progress

    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@dataclass(frozen=True)
class Source:
    """PATH, and the options of `pm.open` that the user gave with it."""

    path: Path
    options: dict[str, Any]

    def open(self) -> "Dataset":
        from pixmill.layouts import open

        return open(self.path, **self.options)


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _classes(text: str) -> list[str] | dict[str, str | None]:
    if "=" not in text:
        return _words(text)
    pairs = (word.partition("=") for word in _words(text))
    return {stored.strip(): name.strip() or None for stored, _, name in pairs}


def _bands(text: str) -> list[int]:
    runs = (word.partition("-") for word in _words(text))
    return [band for first, _, last in runs for band in range(int(first), int(last or first) + 1)]


def _range(text: str) -> tuple[float, float]:
    low, high = text.replace("-", ",").split(",")
    return float(low), float(high)


def _numbers(text: str) -> list[float]:
    return [float(word) for word in _words(text)]


_OPEN_OPTIONS: dict[str, tuple[Callable[[str], object], str, str]] = {
    "labels": (str, "FILE", "A label raster, table or colour table."),
    "layout": (str, "NAME", "The layout, where it should not be detected."),
    "classes": (_classes, "LIST", "Names in id order (a,b,c), or stored=name pairs (0=sky,128=road)."),
    "ignore": (_words, "LIST", "Stored ids that are not classes. Give '' for none."),
    "target": (str, "COLUMN", "A table's label column."),
    "group": (str, "COLUMN", "A table's lesion or patient column."),
    "fold": (int, "N", "Which fold of a splits.json, from 0."),
    "key": (str, "NAME", "The image's variable in a .mat or .npz file."),
    "labels_key": (str, "NAME", "The labels' variable in a .mat or .npz file."),
    "axes": (str, "ORDER", "The stored axis order, such as CHW."),
    "series": (str, "ID", "A DICOM SeriesInstanceUID or SeriesNumber."),
    "bands": (_bands, "LIST", "Bands to keep, counted from 0 (0-99,120)."),
    "wavelength_range": (_range, "LOW-HIGH", "Bands to keep, in nanometres (400-1000)."),
    "wavelengths": (_numbers, "LIST", "Nanometres for each stored band, where the file has none."),
}


def takes_source(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `source: Source` parameter as PATH plus the options of `pm.open`."""
    signature = inspect.signature(command, eval_str=True)
    argument = Annotated[Path, typer.Argument(metavar="PATH", help="A file, a dataset folder or a splits.json.")]
    parameters = [p.replace(annotation=argument) if p.name == "source" else p for p in signature.parameters.values()]

    def add(name: str, annotation: object, default: object) -> None:
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    panel = "Opening PATH"
    for name, (_, metavar, text) in _OPEN_OPTIONS.items():
        add(name, Annotated[str | None, typer.Option(metavar=metavar, help=text, rich_help_panel=panel)], None)
    add("exif", Annotated[bool, typer.Option(help="Turn photos upright.", rich_help_panel=panel)], True)

    @functools.wraps(command)
    def run(source: Path, exif: bool, **arguments: Any) -> None:
        options: dict[str, Any] = {} if exif else {"exif": False}
        for name, (parse, _, text) in _OPEN_OPTIONS.items():
            if (value := arguments.pop(name)) is not None:
                try:
                    options[name] = parse(value)
                except ValueError:
                    raise typer.BadParameter(f"{value!r}. {text}", param_hint=f"--{name.replace('_', '-')}") from None
        command(source=Source(source, options), **arguments)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
