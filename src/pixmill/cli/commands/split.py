"""pixmill split"""

import json
from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, Json, Source, app, console, progress_bar, takes_source


def _pairs(text: str, option: str) -> dict[str, str]:
    pairs = [[side.strip() for side in word.split("=", 1)] for word in text.split(",") if word.strip()]
    if not pairs or any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise typer.BadParameter(f"{text!r}. Give name=value pairs, each name once.", param_hint=option)
    return dict(pairs)


def _shares(text: str) -> dict[str, float]:
    try:
        return {name: float(share.removesuffix("%")) for name, share in _pairs(text, "--shares").items()}
    except ValueError:
        raise typer.BadParameter(f"{text!r}. Write it as train=0.8,test=0.2.", param_hint="--shares") from None


@app.command()
@takes_source
def split(
    source: Source,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The splits.json to write.")] = None,
    shares: Annotated[
        str | None, typer.Option(metavar="LIST", help="Parts and shares.", show_default="train=0.7,val=0.1,test=0.2")
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="K", help="Make K folds instead.")] = None,
    maps: Annotated[
        str | None, typer.Option(metavar="LIST", help="Use your own maps of a scene instead: train=FILE,test=rest.")
    ] = None,
    patch: Annotated[int | None, typer.Option(help="A scene's largest patch.", show_default="11")] = None,
    method: Annotated[str, typer.Option(help="auto, items, space, fields (whole fields) or random (leaky).")] = "auto",
    only: Annotated[
        str | None, typer.Option(metavar="SPLIT", help="Divide this split of the data, and keep its others.")
    ] = None,
    seed: int = 0,
    draw: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the map of a split scene.")] = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Split data without leakage, and report what that cost."""
    from pixmill import splitting
    from pixmill.output import check_output

    if sum(option is not None for option in (shares, folds, maps)) > 1:
        raise typer.BadParameter("Give only one of --shares, --folds and --maps.")
    for output in filter(None, (out, draw)):
        check_output(output, force, [source.path])
    data = source.open() if only is None else splitting.choose(source.open(), only)
    result: splitting.Split | splitting.Folds
    with progress_bar("Looking for duplicates") as progress:
        if folds is not None:
            result = splitting.folds(data, folds, patch, seed, method, progress)
        elif maps is not None:
            files = {name: None if file == "rest" else file for name, file in _pairs(maps, "--maps").items()}
            result = splitting.split(data, files, patch)
        else:
            carved = "val=0.5,test=0.5" if only in ("val", "test") else f"{only}=0.85,val=0.15"
            usual = "train=0.7,val=0.1,test=0.2" if only is None else carved
            result = splitting.split(data, _shares(shares or usual), patch, seed, method, progress)
        report = result.report()
    if draw is not None:
        result.draw(draw, force)
    if out is not None:
        result.save(out, force)
    console.print(json.dumps(report.to_dict(), indent=1) if as_json else str(report))
    if not as_json:
        console.print(f"Wrote {out}" if out else "Nothing was saved. Add --out splits.json to keep this split.")
