"""pixmill check"""

import json
from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, Json, Source, app, console, errors, progress_bar, takes_source
from pixmill.output import check_output

_STYLES = {"error": "bold red", "warning": "bold yellow", "ok": "bold green", None: None}


@app.command()
@takes_source
def check(
    source: Source,
    as_json: Json = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with pictures.")] = None,
    force: Force = False,
) -> None:
    """Find bad files, bad labels, duplicates and leaks. Exits with 1 when a finding is an error."""
    from pixmill import checking

    if html is not None:
        check_output(html, force, [source.path])
    with progress_bar("Checking") as progress:
        report = checking.check(source.path, progress, **source.options)
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        for line, kind in report.lines():
            console.print(line, style=_STYLES[kind])
    if html is not None:
        report.save_html(html, force)
        errors.print(f"Wrote {html}. It embeds pictures of the data, so share it only as you would the data.")
    raise typer.Exit(0 if report.ok else 1)
