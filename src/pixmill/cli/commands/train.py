from pathlib import Path
from typing import Annotated

import typer

from pixmill.cli.app import Force, Source, app, console, progress_bar, takes_source

Count = int | None


@app.command()
@takes_source
def train(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model, its scores and its report.")],
    minutes: Annotated[float | None, typer.Option(help="The time for the whole job. 1 or 4, by task.")] = None,
    epochs: Annotated[float | None, typer.Option(help="A repeatable budget, in place of minutes.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="A timm name, or file.py:function.")] = None,
    pretrained: Annotated[bool, typer.Option(help="Start a timm model from its published weights.")] = True,
    freeze: Annotated[bool, typer.Option("--freeze", help="Train only the layers on top of the encoder.")] = False,
    augment: Annotated[bool, typer.Option(help="Vary the training samples as suits the task.")] = True,
    flips: Annotated[str | None, typer.Option(metavar="AXES", help="Axes that may be mirrored: x, xy or ''.")] = None,
    size: Annotated[Count, typer.Option(help="The side of a sample, in pixels.")] = None,
    batch_size: Annotated[Count, typer.Option(help="Samples in a step, on each rank.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="The peak rate; the encoder's when fine-tuning.")] = None,
    folds: Annotated[Count, typer.Option(metavar="K", help="Repeat over K splits, each with the full budget.")] = None,
    seed: Annotated[int, typer.Option(help="For the split, the weights and the samples.")] = 0,
    force: Force = False,
) -> None:
    """Check, split, train a model that suits the data, and score it honestly. Run it again to resume."""
    from pixmill import training
    from pixmill.training import hardware, report

    with progress_bar("Training") as progress:
        result = training.train(
            source.path,
            out,
            minutes,
            epochs,
            model=model,
            pretrained=pretrained,
            freeze=freeze,
            augment=augment,
            flips=flips,
            size=size,
            batch_size=batch_size,
            learning_rate=learning_rate,
            folds=folds,
            seed=seed,
            force=force,
            progress=progress,
            **source.options,
        )
    if hardware.is_leader():
        if "training" in result:
            console.print(report.effort(result["training"]), end="\n\n")
        console.print(f"{report.text(result)}\n\nReport: {out / 'report.html'}")
