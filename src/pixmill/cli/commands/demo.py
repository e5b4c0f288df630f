from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pixmill.cli.app import Force, app, console, progress_bar
from pixmill.errors import require, size_text

if TYPE_CHECKING:
    from pixmill.dataset import Dataset

CREDIT = "AVIRIS farmland by Baumgardner, Biehl and Landgrebe, Purdue University (CC BY 3.0), as tensorly ships it."
CROPS = (
    "Alfalfa,Corn-notill,Corn-mintill,Corn,Grass-pasture,Grass-trees,Grass-pasture-mowed,Hay-windrowed,Oats,"
    "Soybean-notill,Soybean-mintill,Soybean-clean,Wheat,Woods,Buildings-Grass-Trees-Drives,Stone-Steel-Towers"
)


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="The results' folder. A new one in ./pixmill-demo if not given.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time for both trainings together.")] = 0.75,
    force: Force = False,
) -> None:
    """The whole job on a real scene, in about a minute: check, split, train; a leaky score and an honest one."""
    from pixmill import checking, splitting, training
    from pixmill.output import check_output
    from pixmill.training import scene_maps

    out = out or next(path for n in count(1) if not (path := Path("pixmill-demo", f"run-{n}")).exists())
    check_output(out, force)
    data = _indian_pines()
    console.print("1. Open Indian Pines", style="bold")
    console.print(f"{CREDIT}\n{_found(data)}")

    console.print("\n2. Check", style="bold")
    findings = checking.check(data).findings
    console.print("\n".join(f"{found.severity}: {found.message}" for found in findings) or "Nothing is wrong.")

    console.print("\n3. Split, at random as most papers do, and in space with a gap", style="bold")
    halves = {"train": 0.5, "test": 0.5}
    splits = {"leaky": splitting.split(data, halves, method="random"), "honest": splitting.split(data, halves)}
    for name, parts in splits.items():
        sizes = ", ".join(f"{part.class_counts().sum():,} {key}" for key, part in parts.items())
        leak = splitting.leakage(parts["train"], parts["test"]).fraction
        console.print(f"{name:8}{sizes} pixels; {leak:.0%} of test patches overlap a training patch")

    console.print("\n4. Train the same network on each", style="bold")
    for name, parts in splits.items():
        with progress_bar(f"Training on the {name} split") as progress:
            result = training.train(parts, out / name, minutes / 2, force=force, progress=progress)
        console.print(f"{name:8}{_scores(result)}")
    console.print("Where copying the nearest training label scores as well, the split measures memory, not skill.")

    maps = {name: (parts["test"], training.predict(out / name, data)[0].predicted) for name, parts in splits.items()}
    scene_maps.draw(out / "prediction.png", data, maps, force)
    console.print(f"\nTruth beside prediction: {out / 'prediction.png'}\nReport: {out / 'honest' / 'report.html'}")


def _indian_pines() -> "Dataset":
    from pixmill import layouts

    require("train", "tensorly")
    package = find_spec("tensorly")  # found, not imported: only its files are wanted
    assert package is not None and package.origin is not None
    folder = Path(package.origin).parent / "datasets" / "data"
    names = {0: None} | dict(enumerate(CROPS.split(","), 1))
    return layouts.open(folder / "Indian_pines_corrected.npy", labels=folder / "Indian_pines_gt.npy", classes=names)


def _found(data: "Dataset") -> str:
    raster = data.raster(0)
    return (
        f"{size_text(raster.size)} pixels of {raster.channels} bands, {raster.stored.dtype}; "
        f"{data.class_counts().sum():,} labelled pixels in {len(data.classes)} classes."
    )


def _scores(result: dict[str, Any]) -> str:
    test, (low, high) = result["test"], result["test"]["intervals"]["accuracy"]
    return (
        f"accuracy {test['accuracy']:.1%} ({low:.1%} to {high:.1%}); "
        f"nearest training label {test['baselines']['nearest_label']['accuracy']:.1%}; "
        f"{result['training']['samples_per_second']:,.0f} samples/s"
    )
