"""Options that several commands share. None stands for the API's default."""

from pathlib import Path
from typing import Annotated, Any

import typer

from anyview.errors import InputError


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Out = Annotated[
    Path | None,
    option("DIR", "Where results go; the same settings resume a run. Default: under runs/."),
]
Model = Annotated[
    list[str] | None,
    option(
        "NAME",
        "A timm or torchvision name, a Hugging Face id or file.py:function. Repeat it for several "
        "models. Default: inception_v3.tv_in1k.",
    ),
]
InputSize = Annotated[str | None, option("N|HxW", "For a model that does not state its size.")]
Mean = Annotated[str | None, option("R,G,B", "Normalisation, in place of the model's own.")]
Std = Annotated[str | None, option("R,G,B", "Goes with --mean.")]
Labels = Annotated[Path | None, option("FILE", "Class names: one on each line, or JSON.")]
Weights = Annotated[Path | None, option("FILE", "Your own weights for the architecture.")]
Device = Annotated[str | None, option("NAME", "cpu, cuda or mps. Default: the best present.")]
Target = Annotated[str | None, option("CLASS", "A name or an index. Default: untargeted.")]
TrueClasses = Annotated[
    list[str] | None,
    option("CLASSES", "Such as 33-37 or 'tabby,tiger cat'. Default: the commonest prediction."),
]
Scene = Annotated[
    str | None, option("NAME|FILE", "A preset or a TOML file. Default: paper-2d or paper-3d.")
]
Up = Annotated[
    str | None, option("AXIS", "The object stands, with this axis up: x, y, z, -x, -y or -z.")
]
Elevation = Annotated[
    str | None, option("LOW,HIGH", "Degrees above the table, for one that stands. Default: 5,60.")
]
Backgrounds = Annotated[Path | None, option("FOLDER", "Your photos, to go behind the object.")]
Budget = Annotated[
    float | None,
    option(
        "DELTA_E",
        "The most change allowed; 2.3 is just noticeable. Default: the least that reaches the "
        "goal, up to 10 for images and 20 for objects.",
    ),
]
Goal = Annotated[float | None, option("SHARE", "Stop early at this success. Default: 0.99.")]
MaxViews = Annotated[
    int | None, option("N", "The most gradient views. Default: 3000, or 12000 for objects.")
]
EvalViews = Annotated[
    int | None, option("N", "Views behind the figures. Default: 1000, or 200 for objects.")
]
Seed = Annotated[int | None, option("N", "Default: 0.")]
Printer = Annotated[
    Path | None,
    option("FILE", "Use only printable colours: an ICC profile, or the file from calibrate."),
]
Recipe = Annotated[str | None, option("NAME", "tuned (the default), or paper to compare.")]


def for_api(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's parameters as the API takes them. Those not given are left out."""
    given = {name: value for name, value in parameters.items() if value not in (None, [], ())}
    if "input_size" in given:
        sides = _numbers(given["input_size"].lower().replace("x", ","), int, "--input-size")
        given["input_size"] = sides[0] if len(sides) == 1 else sides
    for name in {"elevation", "area"} & given.keys():
        ends = _numbers(given[name], float, f"--{name}")
        given[name] = ends[0] if len(ends) == 1 else ends
    for name in {"mean", "std"} & given.keys():
        given[name] = _numbers(given[name], float, f"--{name}")
    return {"out": True, **given}


def _numbers(text: str, kind: type, option: str) -> tuple[Any, ...]:
    try:
        return tuple(map(kind, text.strip("[]()").replace(",", " ").split()))
    except ValueError:
        raise InputError(
            f"{option} is {text!r}: give one number, or several with commas."
        ) from None
