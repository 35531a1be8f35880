"""Geometry for meshes: where the camera stands."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from anyview.errors import InputError
from anyview.geometry.camera import Cameras
from anyview.scene.stage import Draw, Phase, Range, Stage, drawn

# Rotations, as (axis, degrees), that bring each axis to +y.
_UPRIGHT = {"x": (2, 90), "-x": (2, -90), "y": (0, 0), "-y": (0, 180), "z": (0, -90), "-z": (0, 90)}


def _about(axis: int, degrees: Tensor) -> Tensor:
    angle = degrees.flatten().deg2rad()
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = torch.eye(3, device=angle.device).repeat(len(angle), 1, 1)
    matrix[:, first, first] = matrix[:, second, second] = angle.cos()
    matrix[:, second, first], matrix[:, first, second] = angle.sin(), -angle.sin()
    return matrix


@dataclass(frozen=True)
class Viewpoint(Stage):
    """Directions to look from. The default angles make the rotation uniform on SO(3)."""

    phase = Phase.GEOMETRY

    azimuth: Range = drawn(-180, 180, within=(-360, 360))
    elevation: Range = drawn(-90, 90, within=(-90, 90))
    roll: Range = drawn(-180, 180, within=(-360, 360))
    field_of_view: Range = drawn(45, 45, within=(1, 150))
    shift: Range = drawn(0, 0, within=(-10, 10), axes=("x", "y"))
    up: str = "y"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "up", str(self.up).lower().removeprefix("+"))
        if self.up not in _UPRIGHT:
            raise InputError(f"up is {self.up!r}: choose from {', '.join(_UPRIGHT)}.")

    @property
    def stands(self) -> bool:
        """Whether `up` is near the top of every view, as for an object that stands on a table."""
        return self.roll[0] > -90 and self.roll[1] < 90

    def quantile(self, name: str, share: Tensor) -> Tensor:
        if name != "elevation":
            return super().quantile(name, share)
        # Uniform over the sphere's area, of which the poles have little.
        low, high = (math.sin(math.radians(end)) for end in self.elevation)
        return (low + (high - low) * share).clamp(-1, 1).asin().rad2deg()

    def distances(self, draw: Draw) -> Tensor:
        """[views, 1], in radii of the mesh."""
        raise NotImplementedError

    def cameras(self, draw: Draw) -> Cameras:
        values = draw.values
        axis, degrees = _UPRIGHT[self.up]
        rotation = (
            _about(2, values["roll"])
            @ _about(0, values["elevation"])
            @ _about(1, -values["azimuth"])
            @ _about(axis, values["roll"].new_tensor([degrees]))
        )
        translation = torch.cat([values["shift"], -self.distances(draw)], 1)
        return Cameras(rotation, translation, values["field_of_view"].flatten())


@dataclass(frozen=True)
class Orbit(Viewpoint):
    """A camera at a `distance` from the mesh's centre, in radii of the mesh."""

    distance: Range = drawn(2.5, 3.0, within=(0.1, 100))

    def distances(self, draw: Draw) -> Tensor:
        return draw.values["distance"]
