"""Light on the subject, worked out in linear RGB."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from anyview.scene.fields import coordinates, size_of, stretched, uniform
from anyview.scene.stage import Draw, Frame, Phase, Range, Stage, drawn

_SHADOW_CELLS = 4
# The table's normal as seen by a camera that looks down on it at 35 degrees.
_SKYWARD = (0.0, 0.82, 0.57)


def _lit(frame: Frame, diffuse: Tensor, specular: Tensor) -> Frame:
    # sRGB's curve without its toe: half the work, and it differs only near black.
    linear = ((frame.colour.clamp(min=0) + 0.055).log() * 2.4).exp()
    linear = torch.addcmul(specular * 1.055**2.4 + 1e-9, linear, diffuse)
    return frame.recoloured((linear.log() / 2.4).exp() - 0.055)


@dataclass(frozen=True)
class Shading(Stage):
    """One lamp, and a room's light from all round, on a slightly glossy object.

    The lamp stands `lamp_angle` degrees off the camera's axis, towards `lamp_bearing` (0 is the top
    of the picture). `ambient` is the room's share of the light, and `occlusion` how much of that
    the table keeps from the underside. `shadow` is the depth of soft shadows that fall across it.
    """

    phase = Phase.SURFACE

    lamp_angle: Range = drawn(10, 100, within=(0, 180))
    lamp_bearing: Range = drawn(-100, 100, within=(-360, 360))
    ambient: Range = drawn(0.2, 0.8, within=(0, 1))
    occlusion: Range = drawn(0.3, 0.9, within=(0, 1))
    shadow: Range = drawn(0, 0.8, within=(0, 1))
    gloss: Range = drawn(0, 0.25, within=(0, 10))
    shininess: Range = drawn(8, 60, within=(1, 1000))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        size, device = size_of(frame.colour), frame.colour.device
        angle, bearing = (draw.values[name].deg2rad() for name in ("lamp_angle", "lamp_bearing"))
        lamp = torch.cat([angle.sin() * bearing.sin(), angle.sin() * bearing.cos(), angle.cos()], 1)
        eye = lamp.new_tensor([0, 0, 1]).expand_as(lamp)
        halfway = functional.normalize(lamp + eye, dim=1)
        directions = torch.stack([lamp, halfway, lamp.new_tensor(_SKYWARD).expand_as(lamp)], 1)
        normals = frame.normals() if frame.normals else eye[..., None, None].expand(-1, -1, *size)
        cosines = (directions @ normals.flatten(2)).unflatten(2, size)
        to_lamp, to_halfway, to_sky = cosines.split(1, 1)

        cells = uniform(draw, _SHADOW_CELLS**2, device).view(-1, 1, _SHADOW_CELLS, _SHADOW_CELLS)
        blocked = stretched(cells, size).sub_(0.55).mul_(6).clamp_(0, 1)
        direct = to_lamp.clamp(min=0).mul_(blocked.mul_(-draw["shadow"]).add_(1))
        room = (to_sky - 1).mul_(draw["occlusion"] / 2).add_(1).mul_(draw["ambient"])
        # The floor on the exponent keeps clear of subnormal numbers, which are slow.
        highlight = to_halfway.clamp(min=1e-3).log_().mul_(draw["shininess"]).clamp_(min=-20).exp_()
        specular = highlight.mul_(direct).mul_(draw["gloss"])
        diffuse = room.addcmul_(direct, 1 - draw["ambient"])

        # A camera meters the light, so a lamp behind the object does not leave it in the dark.
        facing_room = draw["ambient"] * (1 - draw["occlusion"] / 4)
        facing_lamp = (1 - draw["ambient"]) * (1 + angle.cos()[..., None, None]) / 2.5
        return _lit(frame, diffuse.div_((facing_room + facing_lamp).clamp(min=0.1)), specular)


@dataclass(frozen=True)
class Glare(Stage):
    """Light on a sheet: it changes by `falloff` from the middle to an edge, and a patch of `sheen`
    is reflected on top of the ink."""

    phase = Phase.SURFACE

    falloff: Range = drawn(0, 0.35, within=(0, 0.7))
    sheen: Range = drawn(0, 0.06, within=(0, 10))

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        device = frame.colour.device
        x, y = coordinates(size_of(frame.colour), device)
        turn, spot_x, spot_y = (2 * uniform(draw, 3, device) - 1).T[..., None, None, None]
        slope = (turn * torch.pi).cos() * x + (turn * torch.pi).sin() * y
        spot = (-2 * (x - spot_x).square()).exp() * (-2 * (y - spot_y).square()).exp()
        return _lit(frame, 1 + draw["falloff"] * slope, draw["sheen"] * spot)
