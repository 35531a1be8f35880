"""The commands print, photos, chart and calibrate."""

from pathlib import Path
from typing import Annotated

import typer

import anyview
from anyview.cli import options
from anyview.cli.display import progress_bar
from anyview.cli.options import option

Paper = Annotated[str, option("NAME", "a4 (the default), letter, a3, a2, a1 or a0.")]


def print_(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")],
    size: Annotated[str, option("LENGTH", "The longest side. Default: 70mm.")] = "70mm",
    out: Annotated[Path | None, option("DIR", "Default: the run's folder.")] = None,
    resolution: Annotated[
        str | None,
        option("LENGTH", "The printer's finest detail. Default: 0.2mm, or 0.1mm on paper."),
    ] = None,
    paper: Paper = "a4",
    limit: Annotated[int | None, option("N", "An attack's first N images. Default: 6.")] = None,
) -> None:
    """Write a run at true size: 3MF and OBJ for an object, PDF for the rest."""
    print(repr(anyview.print_run(**locals())))


def photos(
    source: Annotated[
        Path, typer.Argument(metavar="FOLDER|VIDEO", help="Photographs of the print.")
    ],
    run: Annotated[Path, typer.Option("--run", metavar="RUN", help="The run that was printed.")],
    out: Annotated[Path | None, option("DIR", "Where results go. Default: under runs/.")] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Classify each photograph without looking for markers.")
    ] = False,
    frames: Annotated[int | None, option("N", "Taken evenly from a video. Default: 100.")] = None,
    model: Annotated[list[str] | None, option("NAME", "Default: the run's.")] = None,
    target: Annotated[str | None, option("CLASS", "Default: the run's.")] = None,
    true: Annotated[list[str] | None, option("CLASSES", "Default: the run's.")] = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Score photographs or a video of the print."""
    arguments = options.for_api(locals())
    with progress_bar() as watch:
        result = anyview.photos(**arguments, progress=watch)
    print(f"{result!r}\nReport: {result.folder}/report.html")


def chart(
    out: Annotated[Path, option("FILE", "Default: chart.pdf.")] = Path("chart.pdf"),
    paper: Paper = "a4",
) -> None:
    """Write the colour chart that calibrate reads."""
    file = anyview.colour_chart(out, paper=paper)
    print(f"Wrote {file}. Print it, photograph it, and give the photograph to anyview calibrate.")


def calibrate(
    source: Annotated[
        Path, typer.Argument(metavar="PHOTO|FOLDER", help="Photographs of the printed chart.")
    ],
    out: Annotated[Path, option("FILE", "Default: printer.json.")] = Path("printer.json"),
) -> None:
    """Measure a printer's colours, for --printer, from a photograph of the chart."""
    print(repr(anyview.calibrate(source, out)))
