"""The paper's stages after the geometry: printer, background, light and noise."""

from dataclasses import dataclass

import torch

from anyview.scene.stage import CHANNELS, Draw, Frame, Phase, Range, Stage, drawn


@dataclass(frozen=True)
class Printer(Stage):
    """A gain and a shift on each channel of the subject's colour."""

    phase = Phase.SURFACE

    gain: Range = drawn(1, 1, within=(0, 10), axes=CHANNELS)
    shift: Range = drawn(0, 0, within=(-1, 1), axes=CHANNELS)

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        return frame.recoloured(torch.addcmul(draw["shift"], frame.colour, draw["gain"]))


@dataclass(frozen=True)
class Background(Stage):
    """One solid colour behind the subject."""

    phase = Phase.BACKGROUND

    colour: Range = drawn(0.1, 1, within=(0, 1), axes=CHANNELS)

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        return frame.over(draw["colour"])


@dataclass(frozen=True)
class Lighting(Stage):
    """A gain and an offset on the whole view."""

    gain: Range = drawn(1, 1, within=(0, 10))
    offset: Range = drawn(0, 0, within=(-1, 1))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        return frame.recoloured(torch.addcmul(draw["offset"], frame.colour, draw["gain"]))


@dataclass(frozen=True)
class Noise(Stage):
    """Gaussian noise on every channel of every pixel."""

    sigma: Range = drawn(0, 0.1, within=(0, 10))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        noise = torch.empty(frame.colour.shape, device=frame.colour.device)
        for view, generator in zip(noise, draw.generators(noise.device), strict=True):
            view.normal_(generator=generator)
        return frame.recoloured(torch.addcmul(frame.colour, noise, draw["sigma"]))
