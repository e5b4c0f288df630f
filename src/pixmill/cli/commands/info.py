"""pixmill info"""

import json

from pixmill.cli.app import Json, Source, app, console, progress_bar, takes_source


@app.command()
@takes_source
def info(source: Source, as_json: Json = False) -> None:
    """Describe a file or a dataset: shape, type, range, bands, splits and class counts."""
    from pixmill.summary import as_text, summarise

    with progress_bar("Reading") as progress:
        summary = summarise(source.path, progress, **source.options)
    console.print(json.dumps(summary, indent=1, allow_nan=False) if as_json else as_text(summary))
