"""The colours that a printer can make, and the nearest of them to any other."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from anyview.colour import lab_to_srgb, srgb_to_lab, to_bytes

# CIELAB is cut into cubes of side 1, from this corner, with room to spare around sRGB.
_CORNER = (-2, -89, -110)
_CUBES = (105, 190, 207)
_SAMPLES = 128  # along each axis of RGB: enough to leave no gap wider than a cube
_PIXELS_AT_ONCE = 2**20


def rgb_grid(levels: int) -> Tensor:
    """[3, levels, levels, levels]: evenly spaced colours, indexed by red, green and blue."""
    return torch.stack(torch.meshgrid(*[torch.linspace(0, 1, levels)] * 3, indexing="ij"))


@dataclass(eq=False)
class Gamut:
    """Colours are relative to the paper, which counts as white.

    A table of cubes, unlike an interpolated map, leaves printable colours exactly as they are. So
    it can be applied at every step without wearing them away.
    """

    name: str
    printed: Tensor = field(repr=False)  # uint8 sRGB: how each colour of `rgb_grid` comes out
    managed: bool  # whether the printer, given a colour that it can make, makes that colour
    _tables: dict[torch.device, Tensor] = field(default_factory=dict, repr=False)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.printed.numpy().tobytes()).hexdigest()[:16]

    def nearest_lab(self, lab: Tensor) -> Tensor:
        """[1, 3, H, W] to the same."""
        if lab.device not in self._tables:
            reached = self._cubes_reached().astype(bool)
            solid = ndimage.minimum_filter(ndimage.maximum_filter(reached, 3), 3)
            centres = _nearest_cubes(solid).reshape(3, -1).T + _CORNER
            self._tables[lab.device] = torch.from_numpy(centres.astype(np.int8)).to(lab.device)
        centre = self._tables[lab.device][_cube_of(lab)].movedim(-1, 1)
        return lab.clamp(centre - 0.5, centre + 0.5)

    def nearest(self, srgb: Tensor) -> Tensor:
        lab = srgb_to_lab(srgb)
        moved = self.nearest_lab(lab)
        return srgb.where((moved == lab).all(1, keepdim=True), lab_to_srgb(moved).clamp(0, 1))

    def nearest_pixels(self, pixels: Tensor) -> Tensor:
        """uint8 [3, H, W] to the same."""
        return _in_pieces(pixels, lambda srgb: to_bytes(self.nearest(srgb)))

    def to_send(self, pixels: Tensor) -> Tensor:
        """What to give the printer so that uint8 `pixels` come out."""
        if self.managed:
            return pixels
        return _in_pieces(pixels, lambda srgb: self._recipes[:, _cube_of(srgb_to_lab(srgb))])

    @cached_property
    def _recipes(self) -> Tensor:
        """uint8 [3, cubes]: the colour that prints nearest to each cube."""
        samples = self._cubes_reached()
        chosen = samples[tuple(_nearest_cubes(samples > 0))].ravel() - 1
        return to_bytes(rgb_grid(_SAMPLES)).flatten(1)[:, chosen]

    def _cubes_reached(self) -> np.ndarray:
        """For each cube, 1 + the index in `rgb_grid` of a colour that prints inside it, or 0."""
        fine = functional.interpolate(
            self.printed[None] / 255, (_SAMPLES,) * 3, mode="trilinear", align_corners=True
        )
        samples = np.zeros(_CUBES, np.int32)
        samples.put(_cube_of(srgb_to_lab(fine.flatten(3))).numpy(), np.arange(1, _SAMPLES**3 + 1))
        return samples


def _nearest_cubes(filled: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~filled, return_distances=False, return_indices=True)


def _cube_of(lab: Tensor) -> Tensor:
    light, red, yellow = (
        (plane.round().long() - low).clamp_(0, count - 1)
        for plane, low, count in zip(lab.unbind(1), _CORNER, _CUBES, strict=True)
    )
    return (light * _CUBES[1] + red) * _CUBES[2] + yellow


def _in_pieces(pixels: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    pieces = pixels.flatten(1).split(_PIXELS_AT_ONCE, 1)
    converted = [convert(piece[None, :, None] / 255).reshape(3, -1) for piece in pieces]
    return torch.cat(converted, 1).view(pixels.shape)
