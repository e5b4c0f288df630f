"""pixmill export"""

from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, Source, app, console, progress_bar, takes_source
from pixmill.output import check_output


@app.command()
@takes_source
def export(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    force: Force = False,
) -> None:
    """Write a dataset as lossless class folders with list files."""
    from pixmill.export import export

    check_output(out, force, [source.path])
    data = source.open()
    with progress_bar("Writing") as progress:
        export(data, out, force, progress)
    console.print(f"Wrote {len(data):,} items to {out}")
