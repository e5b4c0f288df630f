"""pixmill grow"""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, app, console, errors

Volume = Annotated[Path, typer.Argument(metavar="VOLUME", help="A DICOM folder, or a NIfTI, NRRD or MHA file.")]
Series = Annotated[str | None, typer.Option(metavar="ID", help="A DICOM SeriesInstanceUID or SeriesNumber.")]


class Frame(StrEnum):
    LPS = "LPS"
    RAS = "RAS"


class Device(StrEnum):
    cpu = "cpu"
    opencl = "opencl"


def point(text: str) -> list[float]:
    """X,Y,Z, also as viewers copy it: in brackets, or with spaces."""
    try:
        return [float(word) for word in re.split(r"[,;\s]+", text.strip("()[] "))]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a point. Write it as X,Y,Z.") from None


@app.command()
def grow(
    volume: Volume,
    seed: Annotated[
        list[str], typer.Option(metavar="X,Y,Z", help="A voxel, counted from 0 as in ITK and 3D Slicer. Repeatable.")
    ],
    out: Annotated[Path, typer.Option(metavar="MASK", help="A .nii, .nii.gz, .nrrd or .mha file.")],
    multiplier: Annotated[float, typer.Option(help="The bounds' distance from the mean, in deviations.")] = 2.5,
    iterations: Annotated[int, typer.Option(help="How often the statistics are taken again from the region.")] = 4,
    radius: Annotated[int, typer.Option(help="Of the box around each seed that gives the first statistics.")] = 1,
    mm: Annotated[
        Frame | None,
        typer.Option(case_sensitive=False, help="Seeds are millimetres: LPS as in DICOM and ITK, RAS as in 3D Slicer."),
    ] = None,
    device: Annotated[Device, typer.Option(case_sensitive=False, help="Both give the same mask.")] = Device.cpu,
    series: Series = None,
    force: Force = False,
) -> None:
    """Grow a region from seeds, exactly as ITK's ConfidenceConnected filter does, and save it as a mask."""
    from pixmill import formats, growing
    from pixmill.growing.inputs import to_seed
    from pixmill.output import atomic

    points = [point(text) for text in seed]
    with atomic(out, force, [volume]) as scratch:
        scan = formats.read(volume, series=series)
        seeds = [to_seed(scan, place, mm or "voxels") for place in points]
        region = growing.grow(scan, seeds, multiplier, iterations, radius, device.value)
        formats.write_volume(scratch, region.mask, scan)
    console.print(f"{region}\nWrote {out}")
    if leak := region.leak:
        advice = "Check the seed, or try a lower --multiplier or fewer --iterations."
        errors.print(f"Warning: the region has probably leaked: {leak}. {advice}", style="yellow")
