from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from pixmill.cli.app import app, console

commands = typer.Typer(help="Show or empty the disk cache of decoded pixels.", no_args_is_help=True)
app.add_typer(commands, name="cache")

Folder = Annotated[Path | None, typer.Argument(help="A cache folder other than the default one.")]


@commands.command("list")
def show(folder: Folder = None) -> None:
    """Show each cached dataset and its size."""
    from pixmill import cache

    root = folder or cache.default_folder()
    entries = cache.entries(root)
    for entry in entries:
        console.print(f"{decimal(entry.bytes):>10}  {entry.items:>9,} items  {entry.source}")
    console.print(f"{decimal(sum(entry.bytes for entry in entries))} in {root}")


@commands.command()
def clear(folder: Folder = None) -> None:
    """Remove every cached dataset. This is safe while jobs run."""
    from pixmill import cache

    root = folder or cache.default_folder()
    console.print(f"Removed {decimal(sum(entry.bytes for entry in cache.clear(root)))} from {root}")
