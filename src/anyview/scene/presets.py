"""The named scenes, and scenes built from plain tables such as a TOML file holds."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from anyview.errors import InputError
from anyview.scene.backgrounds import Backdrops, Clutter
from anyview.scene.effects import Background, Lighting, Noise, Printer
from anyview.scene.flat import Affine
from anyview.scene.framing import Framing
from anyview.scene.light import Glare, Shading
from anyview.scene.material import Ink, Paper
from anyview.scene.orbit import Orbit
from anyview.scene.photography import Blur, Exposure, Jpeg
from anyview.scene.placement import Placement
from anyview.scene.scene import Scene
from anyview.scene.sheet import Sheet
from anyview.scene.stage import Phase, Stage

_PAPER_ORBIT = Orbit(distance=(2.5, 3.0), shift=(-0.05, 0.05))
_CAMERA = Exposure(), Blur(), Noise(sigma=(0, 0.025)), Jpeg()

PRESETS = {
    scene.name: scene
    for scene in (
        Scene(
            Affine(scale=(0.9, 1.4), rotation=(-22.5, 22.5)),
            Lighting(offset=(-0.05, 0.05)),
            Noise(sigma=(0, 0.1)),
            name="paper-2d",
        ),
        Scene(_PAPER_ORBIT, Background(colour=(0.1, 1)), name="paper-3d"),
        Scene(
            _PAPER_ORBIT,
            Printer(gain=(0.7, 1.3), shift=(-0.15, 0.15)),
            Background(colour=(0.1, 1)),
            Lighting(gain=(0.5, 2), offset=(-0.15, 0.15)),
            Noise(sigma=(0, 0.1)),
            name="paper-physical",
        ),
        Scene(
            Framing(field_of_view=(30, 65), shift=(-0.12, 0.12)),
            Ink(),
            Shading(),
            Clutter(),
            *_CAMERA,
            name="photo",
        ),
        Scene(Sheet(), Ink(), Paper(), Glare(), *_CAMERA, name="print"),
        Scene(Placement(), name="patch"),
        Scene(Placement(), Ink(), Paper(), Glare(), *_CAMERA, name="patch-print"),
    )
}

STAGES: dict[str, type[Stage]] = {
    stage.name(): stage
    for stage in (
        *(Affine, Orbit, Printer, Background, Lighting, Noise),
        *(Framing, Sheet, Placement),
        *(Ink, Paper, Shading, Glare),
        *(Clutter, Backdrops),
        *(Exposure, Blur, Jpeg),
    )
}


def _unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    near = difflib.get_close_matches(str(name), known, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"There is no {what} {name!r}.{guess} Choose from: {', '.join(known)}.")


def preset(name: str) -> Scene:
    if not isinstance(name, str) or name.lower() not in PRESETS:
        raise _unknown("scene", name, PRESETS)
    return PRESETS[name.lower()]


def build_stage(name: str, settings: Any, base: Stage | None = None) -> Stage:
    if name not in STAGES:
        raise _unknown("stage", name, STAGES)
    if not isinstance(settings, Mapping):
        raise InputError(f"{name} must be a table: write [{name}] with its settings below.")
    known = [field.name for field in dataclasses.fields(STAGES[name])]
    for key in settings:
        if key not in known:
            raise _unknown(f"{name} setting", key, known)
    return STAGES[name](**settings) if base is None else dataclasses.replace(base, **settings)


def from_tables(tables: Mapping[str, Any], name: str, base: Scene | None = None) -> Scene:
    """Each table is a stage. With a `base` or a `preset` key, tables change or add to that."""
    if "preset" in tables:
        base = preset(tables["preset"])
    stages = {stage.name(): stage for stage in base.stages} if base else {}
    for key, settings in tables.items():
        if key == "preset":
            continue
        stage = build_stage(key, settings, stages.get(key))
        if base and stage.phase in (Phase.GEOMETRY, Phase.BACKGROUND):
            stages = {key: kept for key, kept in stages.items() if kept.phase != stage.phase}
        stages[key] = stage
    return Scene(*stages.values(), name=name)


def from_description(stages: Iterable[Mapping[str, Any]], name: str) -> Scene:
    """The inverse of `Scene.describe`."""
    built = (build_stage(s["stage"], {k: v for k, v in s.items() if k != "stage"}) for s in stages)
    return Scene(*built, name=name)
