"""pixmill render"""

from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, app, console
from pixmill.cli.commands.grow import Series, Volume, point


@app.command()
def render(
    volume: Volume,
    mask: Annotated[Path | None, typer.Option(metavar="FILE", help="Its non-zero voxels are shown in orange.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="PNG", help="Without it, a window opens.")] = None,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="lung, bone or soft-tissue; auto suits MRI too.")
    ] = "auto",
    mip: Annotated[bool, typer.Option("--mip", help="Maximum-intensity projection.")] = False,
    azimuth: Annotated[float, typer.Option(help="Degrees from the front toward the patient's left.")] = 0,
    elevation: Annotated[float, typer.Option(help="Degrees toward the head.")] = 0,
    at: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="A voxel that the slices pass through.")] = None,
    series: Series = None,
    force: Force = False,
) -> None:
    """Draw a volume in 3D beside three slices, with a mask over them. With --out it needs no display."""
    from pixmill import formats
    from pixmill.growing.inputs import to_seed
    from pixmill.rendering import picture

    scan = formats.read(volume, series=series)
    voxel = None if at is None else to_seed(scan, point(at))
    picture.render(scan, mask, out, preset=preset, mip=mip, azimuth=azimuth, elevation=elevation, at=voxel, force=force)
    if out is not None:
        console.print(f"Wrote {out}")
