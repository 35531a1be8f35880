"""Make a patch that works anywhere in any photo."""

import dataclasses
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from anyview.api.inputs import ImageLike, Input, digest, to_pixels
from anyview.api.result import Result
from anyview.api.robust import Options, make
from anyview.api.settings import scene_for
from anyview.errors import InputError
from anyview.files.photo_sets import photo_files, read_photos, reduced
from anyview.scene import Scene
from anyview.subject.patch import Album, Patch

Photos = str | Path | Iterable[ImageLike]
_AREA_SPREAD = 0.2


def robust_patch(
    photos: Photos,
    *,
    area: float | tuple[float, float] | None = None,
    shape: str = "round",
    rotation: float | None = None,
    **options: Unpack[Options],
) -> Result:
    """Make a patch on some of `photos` (a folder, a list or a batch), and score it on the others.

    `area` is the share of the view that it covers: a range, or one number to vary by a fifth
    either way (0.05 by default). It turns by up to `rotation` degrees (45 by default).
    """
    if options.get("target") is None and options.get("true") is None:
        raise InputError("A patch needs --target, or else --true: the classes that it must hide.")
    options["scene"] = _placed(scene_for("patch", options.get("scene") or "patch"), area, rotation)
    return make(patch_input(photos, shape), options)


def patch_input(photos: Photos, shape: str = "round") -> Input:
    if shape not in ("round", "square"):
        raise InputError(f"--shape is {shape!r}: choose round or square.")
    album, identity = read_album(photos)
    is_batch = isinstance(photos, Tensor | np.ndarray)
    return Input(
        name=Path(photos).resolve().name if isinstance(photos, str | Path) else "photos",
        kind=Patch.kind,
        identity={"input": identity, "shape": shape},
        subject=lambda scene, m: Patch(album, shape == "round", scene, m.size, m.device),
        own_size=(album.scoring[0].shape[1], album.scoring[0].shape[2]) if is_batch else None,
    )


def read_album(photos: Photos) -> tuple[Album, str]:
    """The photos by their use, and a digest of them all."""
    if isinstance(photos, str | Path):
        pixels = read_photos(photo_files(photos, "PHOTOS"))
    elif isinstance(photos, Iterable) and getattr(photos, "ndim", 4) == 4:
        pixels = [reduced(to_pixels(photo, "Each photo")) for photo in photos]
    else:
        raise InputError("Give the photos as a folder, a list, or a batch of shape [N, 3, H, W].")
    # Keyed by content, which shuffles them and keeps a copy of a training photo out of scoring.
    distinct = {digest(photo): photo for photo in pixels}
    if len(distinct) < 2:
        raise InputError(
            "PHOTOS must hold at least two different photos, since a patch is made on some and "
            "scored on others. Give 25 or more."
        )
    keys = sorted(distinct)
    return Album.split([distinct[key] for key in keys]), digest(keys)


def _placed(scene: Scene, area: Any, rotation: Any) -> Scene:
    ranges = {}
    if isinstance(area, Real):
        if not 0.001 <= float(area) <= 0.5:
            raise InputError(f"--area is {area!r}: give a share from 0.001 to 0.5, such as 0.05.")
        area = [round(float(area) * (1 + side * _AREA_SPREAD), 9) for side in (-1, 1)]
    if area is not None:
        ranges["area"] = area
    if rotation is not None:
        if not (isinstance(rotation, Real) and 0 <= float(rotation) <= 180):
            raise InputError(f"--rotation is {rotation!r}: give degrees from 0 to 180.")
        ranges["rotation"] = -rotation, rotation
    try:
        geometry = dataclasses.replace(scene.geometry, **ranges)
    except InputError as error:
        raise InputError(f"--{str(error).removeprefix('placement.')}") from None
    return Scene(geometry, *scene.stages[1:], name=scene.name)
