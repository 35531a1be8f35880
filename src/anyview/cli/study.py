"""The command study."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import anyview
from anyview.cli import options
from anyview.cli.display import progress_bar
from anyview.cli.robust import INTERRUPTED_STATUS

INCOMPLETE_STATUS = 1


def study(
    jobs: Annotated[
        Path,
        typer.Argument(
            metavar="JOBS", help="A CSV file with the columns file, target and true; or a folder."
        ),
    ],
    target: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="For all rows: a class, random or untargeted."),
    ] = None,
    true: options.TrueClasses = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Take the first N rows.")] = None,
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
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Ray workers; give one for each GPU.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray cluster.")
    ] = None,
    batch_jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Jobs in one batch. Default: what a GPU holds; 1 on a CPU."),
    ] = None,
) -> None:
    """Run many image or object jobs and tabulate them. Repeat it to carry on."""
    arguments = options.for_api(locals())
    with progress_bar() as watch:
        outcome = anyview.study(**arguments, progress=watch, on_row=_show)
    print(f"{outcome!r}\nReport: {outcome.folder / 'report.html'}")
    if not outcome.complete:
        raise typer.Exit(INTERRUPTED_STATUS if outcome.interrupted else INCOMPLETE_STATUS)


def _show(row: dict[str, Any]) -> None:
    if row["adversariality"] is None:
        news = f"{row['status']}: {row['message']}"
    else:
        news = f"{row['target_name']} in {row['adversariality']:.1%}, delta_e {row['delta_e']:.2f}"
    where = ", ".join(filter(None, (row["place"], row["file"])))
    print(f"{where}: {news}", file=sys.stderr, flush=True)
