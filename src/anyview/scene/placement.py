"""Geometry for a patch: where it is stuck on a photo."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from anyview.scene.flat import pixel_centres, resize
from anyview.scene.stage import Draw, Frame, Phase, Projection, Range, Size, Stage, drawn

# Bilinear sampling skips pixels when it reduces by more than about this.
_MOST_REDUCTION = 1.5


def patch_side(area: float, size: Size, is_round: bool) -> float:
    """The width in pixels of a patch that covers this share of a view."""
    return math.sqrt(area * size[0] * size[1] * (4 / math.pi if is_round else 1))


@dataclass(frozen=True)
class Placement(Stage):
    """The patch covers a share `area` of the view. A `position` of 1 or -1 touches an edge."""

    phase = Phase.GEOMETRY

    area: Range = drawn(0.04, 0.06, within=(0.0005, 0.6))
    rotation: Range = drawn(-45, 45, within=(-360, 360))
    position: Range = drawn(-1, 1, within=(-1, 1), axes=("x", "y"))

    def project(self, draw: Draw, size: Size, is_round: bool, photos: Tensor) -> Projection:
        """The function from a [1, 3, n, n] patch to its views, each on one of `photos`."""
        angle = draw.values["rotation"].deg2rad()
        radius = draw.values["area"].sqrt() * patch_side(1, size, is_round) / 2
        reach = radius if is_round else radius * (angle.cos().abs() + angle.sin().abs())
        slack = (radius.new_tensor([size[1] / 2, size[0] / 2]) - reach).clamp(min=0)
        undo = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1) / radius
        undo = undo.view(-1, 2, 2)
        undo = torch.cat([undo, -undo @ (draw.values["position"] * slack)[..., None]], 2)
        grids = (pixel_centres(size, radius.device) @ undo.mT).view(-1, *size, 2)
        x, y = grids.unbind(3)
        outwards = x.hypot(y) if is_round else torch.maximum(x.abs(), y.abs())
        coverage = ((1 - outwards) * radius[..., None] + 0.5).clamp_(0, 1)[:, None]
        sides = (2 * radius).flatten().tolist()

        def frame(patch: Tensor) -> Frame:
            colour = [_warp(patch, grid, side) for grid, side in zip(grids, sides, strict=True)]
            return Frame(torch.cat(colour), coverage, behind=photos)

        return frame


def _warp(patch: Tensor, grid: Tensor, side: float) -> Tensor:
    if patch.shape[-1] > _MOST_REDUCTION * side:
        patch = resize(patch, (math.ceil(side), math.ceil(side)))
    return functional.grid_sample(patch, grid[None], padding_mode="border", align_corners=False)
