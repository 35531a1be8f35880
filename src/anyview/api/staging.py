"""Options that adjust a scene: how the object stands, and what is behind it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from anyview.api.inputs import digest
from anyview.errors import InputError
from anyview.files.photo_sets import photo_files, read_photos
from anyview.scene import Backdrops, Phase, Scene, Stage
from anyview.scene.orbit import Viewpoint

_STANDING_ELEVATION = (5, 60)
_STANDING_ROLL = (-12, 12)


class StagingOptions(TypedDict, total=False):
    up: str | None  # the mesh's axis that points up; the object then stands
    elevation: float | tuple[float, float] | None  # of the camera above the table, in degrees
    backgrounds: str | Path | None  # a folder of photos


def staged(scene: Scene, options: Mapping[str, Any], *, read: bool = True) -> Scene:
    """`scene` with the options applied, and with the photos that it names read in if `read`."""
    given = {k: options[k] for k in StagingOptions.__annotations__ if options.get(k) is not None}
    geometry, *stages = scene.stages
    if given:
        if not isinstance(geometry, Viewpoint):
            raise InputError(f"--{next(iter(given))} is only for objects. Leave it out.")
        if folder := given.pop("backgrounds", None):
            stages = [stage for stage in stages if stage.phase != Phase.BACKGROUND]
            stages.append(Backdrops(folder=str(folder)))
        if given:
            geometry = _standing(geometry, given)
    return Scene(geometry, *(map(_with_photos, stages) if read else stages), name=scene.name)


def _standing(geometry: Viewpoint, given: dict[str, Any]) -> Viewpoint:
    usual = {} if geometry.stands else {"elevation": _STANDING_ELEVATION, "roll": _STANDING_ROLL}
    try:
        return dataclasses.replace(geometry, **{**usual, **given})
    except InputError as error:
        raise InputError(f"--{str(error).removeprefix(geometry.name() + '.')}") from None


def _with_photos(stage: Stage) -> Stage:
    if not isinstance(stage, Backdrops) or stage.photos:
        return stage
    if not (isinstance(stage.folder, str) and stage.folder):
        raise InputError('The scene\'s backdrops need a folder, such as folder = "photos".')
    photos = read_photos(photo_files(stage.folder, "--backgrounds"))
    folder = str(Path(stage.folder).resolve())
    return dataclasses.replace(stage, folder=folder, digest=digest(*photos)).holding(photos)
