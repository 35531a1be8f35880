"""What printing does to colour."""

from dataclasses import dataclass

import torch

from anyview.scene.fields import size_of, stretched, uniform
from anyview.scene.stage import CHANNELS, Draw, Frame, Phase, Range, Stage, drawn

_LUMA = (0.299, 0.587, 0.114)
_GRAIN_CELLS = 96


@dataclass(frozen=True)
class Ink(Stage):
    """A printer that loses saturation and contrast. `black` and `white` are what 0 and 1 become."""

    phase = Phase.SURFACE

    saturation: Range = drawn(0.7, 1, within=(0, 2))
    black: Range = drawn(0.02, 0.16, within=(0, 1))
    white: Range = drawn(0.88, 1, within=(0, 1))
    cast: Range = drawn(0.96, 1.04, within=(0, 2), axes=CHANNELS)

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        colour = frame.colour
        grey = colour.new_tensor(_LUMA).expand(3, 3)
        mix = torch.lerp(grey, torch.eye(3, device=colour.device), draw["saturation"][:, 0])
        mix = mix * (draw["cast"] * (draw["white"] - draw["black"]))[..., 0]
        printed = torch.baddbmm(draw["black"][:, 0], mix, colour.flatten(2))
        return frame.recoloured(printed.view(colour.shape))


@dataclass(frozen=True)
class Paper(Stage):
    """Fibres and uneven ink: brightness varies finely by up to `grain` either way."""

    phase = Phase.SURFACE

    grain: Range = drawn(0, 0.04, within=(0, 1))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        cells = uniform(draw, _GRAIN_CELLS**2, frame.colour.device)
        cells = 1 + draw["grain"] * (2 * cells.view(-1, 1, _GRAIN_CELLS, _GRAIN_CELLS) - 1)
        return frame.recoloured(frame.colour * stretched(cells, size_of(frame.colour)))
