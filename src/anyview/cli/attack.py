"""The command attack."""

import sys
from typing import Annotated

import typer

import anyview
from anyview.cli import options
from anyview.cli.display import progress_bar
from anyview.cli.options import option
from anyview.cli.robust import INTERRUPTED_STATUS

_DATA = "cifar10, an .npz of images and labels, a folder of class folders, or a CSV of file,label."


def attack(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    model: options.Model = None,
    method: Annotated[
        list[str] | None,
        option(
            "NAME",
            "fgsm, ifgsm, least-likely, pgd, mifgsm, eot, or none to evaluate only. Repeat it for "
            "several. Default: fgsm and ifgsm.",
        ),
    ] = None,
    eps: Annotated[
        list[str] | None,
        option("SIZES", "Such as 4/255, or 2/255,4/255,8/255. Default: 4/255, or 0.5 under l2."),
    ] = None,
    alpha: Annotated[str | None, option("SIZE", "Of each step. Default: set from eps.")] = None,
    steps: Annotated[int | None, option("N", "Default: enough to reach eps.")] = None,
    norm: Annotated[str | None, option("linf|l2", "Default: linf.")] = None,
    target: Annotated[
        str | None,
        option("CLASS", "A class, random, or listed for a CSV's target column. Default: none."),
    ] = None,
    restarts: Annotated[int | None, option("N", "Random starts for pgd. Default: 1.")] = None,
    defence: Annotated[
        list[str] | None,
        option("SPEC", "Before every model: jpeg:75, bits:4, noise:0.05, resize-pad or crop."),
    ] = None,
    views: Annotated[
        int | None, option("N", "Draws of a random model for each step. Default: 4.")
    ] = None,
    transfer_to: Annotated[
        list[str] | None, option("NAME", "A model to judge on but not attack.")
    ] = None,
    per_class: Annotated[int | None, option("N", "Take a seeded, balanced sample.")] = None,
    limit: Annotated[int | None, option("N", "Take the first N images.")] = None,
    destruction: Annotated[
        bool,
        typer.Option("--destruction", help="Sweep brightness, contrast, blur, noise and JPEG."),
    ] = False,
    save_images: Annotated[
        bool, typer.Option("--save-images", help="Keep each adversarial set as PNG files.")
    ] = False,
    goal: Annotated[
        float | None, option("SHARE", "The success that counts as reached. Default: 0.99.")
    ] = None,
    out: options.Out = None,
    input_size: options.InputSize = None,
    mean: options.Mean = None,
    std: options.Std = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Measure accuracy under FGSM, I-FGSM or PGD, direct and transferred."""
    arguments = options.for_api(locals())
    try:
        with progress_bar() as watch:
            result = anyview.attack(**arguments, progress=watch)
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to carry on.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED_STATUS) from None
    print(f"{result!r}\nReport: {result.folder / 'report.html'}")
