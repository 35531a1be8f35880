"""What may happen to a picture on its way to the classifier, after Kurakin et al."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from anyview.scene.photography import jpeg_round_trip


@dataclass(frozen=True)
class Transformation:
    name: str
    unit: str
    levels: tuple[float, ...]
    apply: Callable[[Tensor, float], Tensor]  # on [0, 1] images, with a gradient

    def in_8_bits(self, images: Tensor, level: float) -> Tensor:
        return self.apply(images / 255, level).clamp(0, 1).mul(255).round().byte()


def _blur(images: Tensor, sigma: float) -> Tensor:
    reach = math.ceil(3 * sigma)
    weights = (-(torch.arange(-reach, reach + 1, device=images.device) ** 2) / sigma**2 / 2).exp()
    row = (weights / weights.sum()).expand(3, 1, 1, -1)
    padded = functional.pad(images, [reach] * 4, mode="replicate")
    return functional.conv2d(functional.conv2d(padded, row, groups=3), row.mT, groups=3)


TRANSFORMATIONS = (
    Transformation("brightness", "levels added", (-60, -30, 30, 60), lambda x, n: x + n / 255),
    Transformation("contrast", "factor", (0.5, 0.7, 1.3, 1.5), lambda x, k: (x - 0.5) * k + 0.5),
    Transformation("blur", "sigma in pixels", (0.4, 0.6, 0.8, 1.0), _blur),
    Transformation(
        "noise", "sigma in levels", (5, 10, 15, 20), lambda x, n: x + torch.randn_like(x) * n / 255
    ),
    Transformation("jpeg", "quality", (90, 75, 50, 25), lambda x, q: jpeg_round_trip(x, int(q))),
)


def one_of_each(views: Tensor) -> Tensor:
    """EOT's distribution. Each image's consecutive views take the transformations in turn, at
    strengths drawn from anywhere in the swept range."""
    grouped = views.unflatten(0, (-1, len(TRANSFORMATIONS)))
    shown = []
    for transformation, images in zip(TRANSFORMATIONS, grouped.unbind(1), strict=True):
        low, high = min(transformation.levels), max(transformation.levels)
        shown.append(transformation.apply(images, low + (high - low) * float(torch.rand(()))))
    return torch.stack(shown, 1).flatten(0, 1).clamp(0, 1)
