"""Geometry for meshes as a photographer frames them."""

from dataclasses import dataclass

from torch import Tensor

from anyview.scene.orbit import Viewpoint
from anyview.scene.stage import Draw, Range, drawn


@dataclass(frozen=True)
class Framing(Viewpoint):
    """A camera just so far away that the bounding sphere spans a share of the frame's height."""

    span: Range = drawn(0.6, 1, within=(0.02, 5))

    def distances(self, draw: Draw) -> Tensor:
        half_frame = (draw.values["field_of_view"] / 2).deg2rad().tan()
        return 1 / (draw.values["span"] * half_frame).atan().sin()
