"""Geometry for flat pictures."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from anyview.scene.stage import Draw, Frame, Phase, Projection, Range, Size, Stage, drawn


def resize(images: Tensor, size: Size) -> Tensor:
    if images.shape[-2:] == size:
        return images
    return functional.interpolate(images, size, mode="bilinear", antialias=True)


def pixel_centres(size: Size, device: torch.device) -> Tensor:
    """[H * W, 3]: x, y and 1 for each pixel, in pixels from the middle of the picture."""
    rows, columns = (torch.arange(side, device=device) - (side - 1) / 2 for side in size)
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], -1).view(-1, 3)


def sample(picture: Tensor, grid: Tensor) -> Tensor:
    """Bilinear, and black outside."""
    return functional.grid_sample(picture.expand(len(grid), -1, -1, -1), grid, align_corners=False)


@dataclass(frozen=True)
class FlatGeometry(Stage):
    phase = Phase.GEOMETRY

    def project(self, draw: Draw, size: Size) -> Projection:
        """The function from a [1, 3, h, w] picture to its views."""
        raise NotImplementedError


@dataclass(frozen=True)
class Affine(FlatGeometry):
    """Scale and rotate about the centre, then shift. A shift of 1 is |scale - 1| x size / 2."""

    scale: Range = drawn(1, 1, within=(0.05, 20))
    rotation: Range = drawn(0, 0, within=(-360, 360))
    shift: Range = drawn(-1, 1, axes=("x", "y"))

    def project(self, draw: Draw, size: Size) -> Projection:
        scale, angle = draw.values["scale"], draw.values["rotation"].deg2rad()
        half = scale.new_tensor([size[1] / 2, size[0] / 2])
        shift = draw.values["shift"] * (scale - 1).abs() * half
        undo = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1) / scale
        undo = undo.view(-1, 2, 2) / half[:, None]
        undo = torch.cat([undo, -undo @ shift[..., None]], 2)
        grid = (pixel_centres(size, scale.device) @ undo.mT).view(-1, *size, 2)
        return lambda picture: Frame(sample(resize(picture, size), grid))
