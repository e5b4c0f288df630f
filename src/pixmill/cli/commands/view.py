import os
from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Source, app, console, takes_source


@app.command()
@takes_source
def view(
    source: Source,
    model: Annotated[Path | None, typer.Option(metavar="RUN", help="A folder that `pixmill train` wrote.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="8765 if it is free; 0 takes any.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Look at data, segment a scan or try a model, in a local web page."""
    from pixmill.viewer import serve

    def ready(address: str) -> None:
        console.print(f"Open {address} in a browser. Ctrl-C stops the viewer.")

    serve(source.path, model, host, port, ready, **source.options)
    # Background jobs only read, so there is nothing to wait for, and PyTorch aborts if Python unwinds under one.
    os._exit(0)
