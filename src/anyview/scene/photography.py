"""What a camera does to the light that reaches it."""

import io
import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from anyview.scene.stage import Draw, Frame, Range, Stage, drawn

_NEUTRAL_KELVIN = 6500
# Planck's second constant over the wavelengths of red, green and blue, in kelvin.
_WIEN = tuple(14.388e6 / nanometres for nanometres in (610, 550, 460))


@dataclass(frozen=True)
class Exposure(Stage):
    """Exposure in `stops`, the light's colour `temperature` in kelvin as white balance leaves it
    (6500 is neutral), and the `contrast` of the tone curve."""

    stops: Range = drawn(-0.8, 0.7, within=(-8, 8))
    temperature: Range = drawn(4500, 8500, within=(1000, 40000))
    contrast: Range = drawn(0.9, 1.15, within=(0, 4))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        wien = frame.colour.new_tensor(_WIEN).view(3, 1, 1)
        tint = (wien - wien[1]) * (1 / _NEUTRAL_KELVIN - 1 / draw["temperature"])
        # Above its short toe sRGB is a shifted power, so a gain on linear light is affine in it.
        gain = ((tint + draw["stops"] * math.log(2)) / 2.4).exp()
        offset = 0.5 + draw["contrast"] * (0.055 * (gain - 1) - 0.5)
        return frame.recoloured(torch.addcmul(offset, frame.colour, gain * draw["contrast"]))


@dataclass(frozen=True)
class Blur(Stage):
    """Gaussian blur, with `sigma` in pixels of the view."""

    sigma: Range = drawn(0.2, 1, within=(0, 20))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        colour, reach = frame.colour, math.ceil(2 * self.sigma[1])
        offsets = torch.arange(-reach, reach + 1, device=colour.device)
        spread = offsets / draw.values["sigma"].clamp(min=1e-3)
        taps = (-spread.square() / 2).clamp(min=-30).softmax(1).repeat_interleave(3, 0)
        planes = functional.pad(colour.flatten(0, 1)[None], (reach,) * 4, mode="replicate")
        kernels = taps[:, None, :, None] * taps[:, None, None, :]
        blurred = functional.conv2d(planes, kernels, groups=len(kernels))
        return frame.recoloured(blurred.reshape(colour.shape))


def jpeg_round_trip(images: Tensor, quality: int) -> Tensor:
    """[N, 3, H, W] in [0, 1] through Pillow's JPEG codec, with a straight-through gradient."""
    pixels = (images.detach().float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
    decoded = np.empty(pixels.shape, np.uint8)
    for index, picture in enumerate(pixels.cpu().numpy()):
        encoded = io.BytesIO()
        Image.fromarray(picture).save(encoded, "JPEG", quality=quality)
        decoded[index] = np.asarray(Image.open(encoded))
    restored = torch.from_numpy(decoded).to(images.device).permute(0, 3, 1, 2)
    return torch.empty_like(images).copy_(restored / 255) + (images - images.detach())


@dataclass(frozen=True)
class Jpeg(Stage):
    """Real JPEG compression. The gradient passes straight through it."""

    quality: Range = drawn(70, 98, within=(1, 100))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        qualities = draw.values["quality"].flatten().round().int().tolist()
        views = frame.colour.clamp(0, 1).split(1)
        return frame.recoloured(
            torch.cat(list(map(jpeg_round_trip, views, qualities, strict=True)))
        )
