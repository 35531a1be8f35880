"""The command patch."""

from pathlib import Path
from typing import Annotated

import typer

from anyview.cli import options
from anyview.cli.options import option
from anyview.cli.robust import run_and_show


def patch(
    photos: Annotated[Path, typer.Argument(metavar="PHOTOS", help="A folder; 25 or more is best.")],
    target: Annotated[str | None, option("CLASS", "A name or an index.")] = None,
    area: Annotated[
        str | None, option("SHARE|LOW,HIGH", "How much of the view it covers. Default: 0.05.")
    ] = None,
    shape: Annotated[str, typer.Option(metavar="round|square")] = "round",
    rotation: Annotated[
        float | None, option("DEGREES", "The most that it turns either way. Default: 45.")
    ] = None,
    true: Annotated[
        list[str] | None, option("CLASSES", "Default: each photo's prediction with no patch.")
    ] = None,
    out: options.Out = None,
    scene: Annotated[
        str | None, option("NAME|FILE", "patch (the default), patch-print or a TOML file.")
    ] = None,
    budget: Annotated[
        float | None, option("DELTA_E", "The most change from plain grey. Default: no limit.")
    ] = None,
    printer: options.Printer = None,
    goal: options.Goal = None,
    max_views: Annotated[int | None, option("N", "The most gradient views. Default: 4000.")] = None,
    eval_views: Annotated[
        int | None, option("N", "Views behind the figures. Default: 500.")
    ] = None,
    model: options.Model = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Make a sticker that fools the model anywhere in photos that it has not seen."""
    run_and_show("robust_patch", locals())
