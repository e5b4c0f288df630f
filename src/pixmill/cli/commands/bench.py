import json
from dataclasses import asdict
from typing import Annotated

import typer

from pixmill.cli.app import Json, Source, app, console, progress_bar, takes_source


@app.command()
@takes_source
def bench(
    source: Source,
    size: Annotated[int | None, typer.Option(min=1, help="The side of a sample.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Samples in a batch.")] = None,
    seconds: Annotated[float, typer.Option(min=0.01, help="The length of each measurement.")] = 3.0,
    as_json: Json = False,
) -> None:
    """Measure samples/s on your own data, and find the stage that limits it."""
    from pixmill.bench import bench

    with progress_bar("Timing") as progress:
        result = bench(source.open(), size, batch_size, seconds, progress)
    console.print(json.dumps(asdict(result), indent=2) if as_json else str(result))
