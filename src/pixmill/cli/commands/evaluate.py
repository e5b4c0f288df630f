import json
from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Json, Source, app, console, progress_bar, takes_source

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `pixmill train` wrote.")]
OwnModel = Annotated[str | None, typer.Option(metavar="FILE:FUNCTION", help="Your own model, if the run used one.")]


@app.command()
@takes_source
def evaluate(
    run: RunFolder,
    source: Source,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="The split to score, or all. Usually test.")] = None,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """Score a trained model on any labelled data. Classes are matched by name."""
    from pixmill import training
    from pixmill.training import hardware, report

    with progress_bar("Scoring") as progress:
        metrics = training.evaluate(run, source.path, split, model, progress, **source.options)
    if hardware.is_leader():
        console.print(json.dumps(metrics) if as_json else report.text(metrics))
