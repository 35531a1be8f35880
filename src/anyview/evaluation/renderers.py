"""The renderers that can judge an exported mesh."""

import dataclasses

from anyview.errors import InputError, import_extra
from anyview.subject.base import Exhibit
from anyview.subject.solid import MeshExhibit

RENDERERS = ("anyview", "mitsuba", "mitsuba-unlit")
PATH_TRACED_VIEWS = 100
SIMULATED = "These are simulated photographs of a simulated print, path-traced in generated rooms."


def with_renderer(exhibit: Exhibit, name: str) -> Exhibit:
    if name not in RENDERERS:
        raise InputError(f"--renderer is {name!r}: choose from {', '.join(RENDERERS)}.")
    if not isinstance(exhibit, MeshExhibit):
        if name != "anyview":
            raise InputError(f"--renderer {name} is for objects. For a picture, try --scene.")
        return exhibit
    if name == "anyview":
        return exhibit
    import_extra("mitsuba", "mitsuba")
    if name == "mitsuba":
        from anyview.evaluation.room.exhibit import RoomExhibit

        return RoomExhibit(exhibit.original, exhibit.adversarial, exhibit.device)
    from anyview.evaluation.mitsuba_views import MitsubaRenderer

    return dataclasses.replace(exhibit, renderer=MitsubaRenderer)
