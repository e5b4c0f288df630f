from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, Source, app, console, progress_bar, takes_source
from pixmill.cli.commands.evaluate import OwnModel, RunFolder


@app.command()
@takes_source
def predict(
    run: RunFolder,
    source: Source,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A folder, a .csv for pictures, or one mask's file.")],
    model: OwnModel = None,
    force: Force = False,
) -> None:
    """Predict a file or a folder: class probabilities, masks with overlays, a scene's map or a labelled volume."""
    from pixmill import training

    with progress_bar("Predicting") as progress:
        training.predict(run, source.path, out, force, model, progress, **source.options)
    console.print(f"Wrote {out}")
