"""The commands demo, image, object and evaluate."""

from pathlib import Path
from typing import Annotated, Any

import typer

import anyview
from anyview.cli import options
from anyview.cli.display import progress_bar
from anyview.cli.options import option

INTERRUPTED_STATUS = 130


def run_and_show(function: str, parameters: dict[str, Any]) -> None:
    """Call the API function of that name with a command's parameters."""
    arguments = options.for_api(parameters)
    with progress_bar() as watch:
        result = getattr(anyview, function)(**arguments, progress=watch)
    print(f"{result!r}\nReport: {result.folder / 'report.html'}")
    if result.interrupted:
        raise typer.Exit(INTERRUPTED_STATUS)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results go.")] = Path("runs/demo"),
    target: Annotated[str, typer.Option(metavar="CLASS", help="A name or an index.")] = "espresso",
    true: Annotated[list[str] | None, option("CLASSES", "Default: baseball.")] = None,
    scene: options.Scene = None,
    budget: Annotated[float | None, option("DELTA_E", "The most change. Default: 8.")] = None,
    goal: Annotated[float | None, option("SHARE", "Stop early here. Default: 0.95.")] = None,
    max_views: Annotated[int | None, option("N", "The most gradient views. Default: 1500.")] = None,
    eval_views: Annotated[int | None, option("N", "Behind the figures. Default: 100.")] = None,
    model: options.Model = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    printer: options.Printer = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Turn the built-in baseball into an espresso from every side."""
    run_and_show("demo", locals())


def image(
    image: Annotated[Path, typer.Argument(metavar="PHOTO", help="JPEG, PNG, WebP, TIFF or HEIC.")],
    target: options.Target = None,
    true: options.TrueClasses = None,
    out: options.Out = None,
    scene: options.Scene = None,
    budget: options.Budget = None,
    goal: options.Goal = None,
    max_views: options.MaxViews = None,
    eval_views: options.EvalViews = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Change only where this picture is white.")
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="png|jpeg", help="jpeg optimises through the compression.")
    ] = "png",
    model: options.Model = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    printer: options.Printer = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Make a photo that fools the model when turned, scaled, lit or noisy."""
    run_and_show("robust_image", locals())


def object_(
    mesh: Annotated[Path, typer.Argument(metavar="MESH", help="OBJ, glTF, GLB, PLY, STL or zip.")],
    target: options.Target = None,
    true: options.TrueClasses = None,
    out: options.Out = None,
    scene: options.Scene = None,
    up: options.Up = None,
    elevation: options.Elevation = None,
    backgrounds: options.Backgrounds = None,
    budget: options.Budget = None,
    goal: options.Goal = None,
    max_views: options.MaxViews = None,
    eval_views: options.EvalViews = None,
    model: options.Model = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    printer: options.Printer = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Texture a mesh so that it fools the model from every side."""
    run_and_show("robust_object", locals())


def evaluate(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")],
    model: Annotated[list[str] | None, typer.Option(metavar="NAME")] = None,
    scene: Annotated[str | None, typer.Option(metavar="NAME|FILE")] = None,
    renderer: Annotated[
        str, typer.Option(metavar="NAME", help="For objects: anyview, mitsuba or mitsuba-unlit.")
    ] = "anyview",
    up: options.Up = None,
    elevation: options.Elevation = None,
    backgrounds: options.Backgrounds = None,
    target: Annotated[str | None, typer.Option(metavar="CLASS")] = None,
    true: Annotated[list[str] | None, typer.Option(metavar="CLASSES")] = None,
    out: options.Out = None,
    eval_views: Annotated[int | None, typer.Option(metavar="N")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Judge a run again with another model, scene or renderer.

    Whatever is not given stays as it was in the run.
    """
    run_and_show("evaluate", locals())
