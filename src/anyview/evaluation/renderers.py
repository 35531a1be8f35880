"""The renderers that can judge an exported mesh."""

import dataclasses

from anyview.errors import InputError, import_extra
from anyview.subject.base import Exhibit
from anyview.subject.solid import MeshExhibit

RENDERERS = ("anyview", "mitsuba-unlit")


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
    from anyview.evaluation.mitsuba_views import MitsubaRenderer

    return dataclasses.replace(exhibit, renderer=MitsubaRenderer)
