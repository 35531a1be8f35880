"""What lies behind a photographed object, with the shadow that the object casts on it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from anyview.errors import InputError
from anyview.scene.fields import coordinates, size_of, stretched, uniform
from anyview.scene.flat import resize
from anyview.scene.stage import Draw, Frame, Phase, Range, Size, Stage, drawn

_SHADOW_SIZE = (40, 40)
_TILE = 24
_THINGS = 6
_THING_NUMBERS = 11


@dataclass(frozen=True)
class Surroundings(Stage):
    """`shadow` is its depth, and `shadow_shift` its offset in half frames."""

    phase = Phase.BACKGROUND

    shadow: Range = drawn(0.15, 0.7, within=(0, 1))
    shadow_shift: Range = drawn(-0.25, 0.25, within=(-2, 2), axes=("x", "y"))

    def pictures(self, draw: Draw, size: Size, device: torch.device) -> Tensor:
        raise NotImplementedError

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        if frame.coverage is None:
            return frame
        size = size_of(frame.colour)
        darkness = stretched(_shadow(frame.coverage, draw.values["shadow_shift"]), size)
        light = darkness.mul_(-draw["shadow"]).add_(1)
        return frame.over(self.pictures(draw, size, frame.colour.device) * light)


def _shadow(coverage: Tensor, shift: Tensor) -> Tensor:
    """The soft silhouette twice: where the object touches, and where a lamp casts it."""
    soft = functional.avg_pool2d(stretched(coverage, _SHADOW_SIZE), 3, 1, 1)
    x, y = coordinates(_SHADOW_SIZE, coverage.device)
    grid = torch.stack(torch.broadcast_tensors(x, -y - 0.08), -1).expand(len(soft), -1, -1, -1)
    contact, cast = (
        functional.grid_sample(soft, places, align_corners=True)
        for places in (grid, grid - shift[:, None, None])
    )
    return (0.6 * (functional.avg_pool2d(contact, 3, 1, 1) + cast)).clamp(max=1)


@dataclass(frozen=True)
class Clutter(Surroundings):
    """A generated table and wall, with things on them.

    `horizon` is the height of the table's far edge in half frames from the middle, so above 1 the
    table fills the view. `pattern` is the contrast of its grain, and `things` how many there are.
    """

    horizon: Range = drawn(0, 1.8, within=(-5, 5))
    brightness: Range = drawn(0.2, 0.9, within=(0, 1))
    pattern: Range = drawn(0, 0.5, within=(0, 2))
    things: Range = drawn(0, _THINGS, within=(0, _THINGS))

    def pictures(self, draw: Draw, size: Size, device: torch.device) -> Tensor:
        # Half size is enough, since a background is seldom in focus.
        half = (size[0] + 1) // 2, (size[1] + 1) // 2
        x, y = coordinates(half, device)
        counts = [_TILE**2, 4, 4, 6, _THINGS * _THING_NUMBERS]
        tile, table, wall, layout, things = uniform(draw, sum(counts), device).split(counts, 1)
        slant, wall_level, *weave = layout.T[..., None, None, None]

        grain = _grain(tile.view(-1, 1, _TILE, _TILE), x, y, *weave)
        picture = _colour(table, draw["brightness"]) * (1 + draw["pattern"] * grain)
        above = (y + (slant - 0.5) * 0.6 * x - draw["horizon"]) * half[0] / 2
        lit_wall = _colour(wall, 0.15 + 0.75 * wall_level) * (1 + (slant - 0.5) * 0.5 * x)
        picture = picture.lerp_(lit_wall, above.clamp_(0, 1))
        for index, thing in enumerate(things.split(_THING_NUMBERS, 1)):
            level, across, up, width, height, lean, shine = thing[:, 4:].T[..., None, None, None]
            u = (x - (2.4 * across - 1.2) + (lean - 0.5) * 0.5 * y) / (0.06 + 0.25 * width)
            v = (y - (1.3 - 2.2 * up.square())) / (0.06 + 0.25 * height)
            edge = torch.maximum(u.abs(), v.abs()) if index % 2 else u.square() + v.square()
            inside = (1 - edge).mul_(10).clamp_(0, 1).mul_(draw["things"] > index + 0.5)
            colour = _colour(thing[:, :4], 0.1 + 0.8 * level) * (1 + 0.3 * (shine - 0.5) * v)
            picture = picture.lerp_(colour, inside)
        return stretched(picture.clamp_(0, 1), size)


def _colour(shares: Tensor, level: Tensor) -> Tensor:
    """[views, 3, 1, 1] from four numbers a view. Most are muted and lean warm, as rooms do."""
    hue = shares[:, :3] - 0.5 + shares.new_tensor([0.25, 0, -0.3])
    return (1 + 0.9 * shares[:, 3:] * hue)[..., None, None] * level


def _grain(
    tile: Tensor, x: Tensor, y: Tensor, turn: Tensor, along: Tensor, across: Tensor, hard: Tensor
) -> Tensor:
    """Streaks, speckles or checks in [-0.5, 0.5], on a plane that recedes up the picture."""
    depth = 1 / (1 - 0.25 * y)
    cos, sin = (turn * torch.pi).cos() * depth, (turn * torch.pi).sin() * depth
    u, v = (cos * x + sin * y) * 0.04 * 50**along, (cos * y - sin * x) * 0.3 * 10**across
    grid = torch.stack([u[:, 0], v[:, 0]], -1)
    values = functional.grid_sample(tile, grid, padding_mode="reflection", align_corners=False)
    return values.sub_(0.5).mul_(1 + 6 * hard**4).clamp_(-0.5, 0.5)


@dataclass(frozen=True)
class Backdrops(Surroundings):
    """Crops of the photos in `folder`. `zoom` 1 shows the most that fits.

    A description names the photos without holding them, so whoever reads files hands them over
    through `holding`. `digest` tells one set of photos from another.
    """

    zoom: Range = drawn(1, 1.6, within=(1, 20))
    folder: str = ""
    digest: str = ""
    photos = ()  # type: Sequence[Tensor]

    def holding(self, photos: Sequence[Tensor]) -> Self:
        """`photos` are uint8 [3, H, W], of any sizes."""
        held = copy.copy(self)
        object.__setattr__(held, "photos", photos)
        return held

    def pictures(self, draw: Draw, size: Size, device: torch.device) -> Tensor:
        if not self.photos:
            raise InputError("These backdrops hold no photos. Give --backgrounds FOLDER.")
        shares = uniform(draw, 4, torch.device("cpu")).tolist()
        zooms = draw.values["zoom"].flatten().tolist()
        crops = [
            crop(self.photos[int(which * len(self.photos))], size, zoom, *place)
            for zoom, (which, *place) in zip(zooms, shares, strict=True)
        ]
        return torch.cat(crops).to(device)


def crop(
    photo: Tensor, size: Size, zoom: float = 1, x: float = 0.5, y: float = 0.5, mirror: float = 0
) -> Tensor:
    """Part of a uint8 photo as float [1, 3, *size]. `x`, `y` and `mirror` are shares in [0, 1)."""
    height, width = size_of(photo)
    scale = min(height / size[0], width / size[1]) / zoom
    rows, columns = (max(1, round(side * scale)) for side in size)
    top, left = int(y * (height - rows)), int(x * (width - columns))
    part = resize(photo[None, :, top : top + rows, left : left + columns] / 255, size)
    return part.flip(3) if mirror > 0.5 else part
