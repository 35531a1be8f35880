"""Smooth and random patterns over a picture, from which stages build light and backgrounds."""

import torch
from torch import Tensor
from torch.nn import functional

from anyview.scene.stage import Draw, Size

_CPU = torch.device("cpu")


def coordinates(size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """x [W] rightwards and y [H, 1] upwards, each from -1 to 1."""
    return (
        torch.linspace(-1, 1, size[1], device=device),
        torch.linspace(1, -1, size[0], device=device)[:, None],
    )


def uniform(draw: Draw, count: int, device: torch.device) -> Tensor:
    """[views, count] in [0, 1), the same on any device. These are details too slight to report."""
    return torch.stack([torch.rand(count, generator=g) for g in draw.generators(_CPU)]).to(device)


def stretched(pictures: Tensor, size: Size) -> Tensor:
    return functional.interpolate(pictures, size, mode="bilinear")


def size_of(pictures: Tensor) -> Size:
    return pictures.shape[-2], pictures.shape[-1]
