"""Make an image or an object that holds from any view."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import torch

from anyview.api import driver
from anyview.api.inputs import ImageLike, Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import ModelOptions, Models
from anyview.api.result import Result
from anyview.api.settings import SearchOptions
from anyview.geometry.baseball import baseball
from anyview.geometry.mesh import Mesh
from anyview.progress import Watcher, unwatched


class Options(SearchOptions, ModelOptions, total=False):
    """The command line's options, with the same defaults. docs/usage.md describes them."""

    out: driver.Destination  # save there, with checkpoints; by default nothing is written
    progress: Watcher | None


def robust_image(
    image: ImageLike,
    *,
    mask: ImageLike | None = None,
    format: str = "png",
    **options: Unpack[Options],
) -> Result:
    """Change a photo so that the model sees `target`, or not the true class, in nearly any view."""
    return make(image_input(image, mask, format), options)


def robust_object(mesh: str | Path | Mesh, **options: Unpack[Options]) -> Result:
    """Texture a mesh so that the model sees `target`, or not the true class, from any side."""
    return make(mesh_input(mesh), options)


@torch.inference_mode(False)
def demo(**options: Unpack[Options]) -> Result:
    """Turn the built-in baseball into an espresso."""
    refuse_unknown(options, Options)
    models = Models.load(**pick(options, ModelOptions))
    true = "baseball" if "baseball" in models.labels.names else None
    preset = Options(
        target="espresso", true=true, budget=8, goal=0.95, max_views=1500, eval_views=100
    )
    given = {key: value for key, value in options.items() if value is not None}
    return make(mesh_input(baseball(), "baseball"), {**preset, **given}, models)


def pick(options: Mapping[str, Any], kind: Any) -> Any:
    """The entries of `options` that belong to the TypedDict `kind`."""
    return {key: value for key, value in options.items() if key in kind.__annotations__}


def refuse_unknown(options: Mapping[str, Any], kind: Any) -> None:
    for key in options.keys() - kind.__annotations__.keys():
        raise TypeError(f"Unknown option {key!r}. The options: {', '.join(kind.__annotations__)}.")


@torch.inference_mode(False)
def make(source: Input, options: Mapping[str, Any], models: Models | None = None) -> Result:
    refuse_unknown(options, Options)
    models = models or Models.load(source.own_size, **pick(options, ModelOptions))
    job = Job(source, models, pick(options, SearchOptions))
    return driver.run(job, options.get("out"), options.get("progress") or unwatched)
