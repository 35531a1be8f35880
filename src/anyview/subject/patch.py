"""A sticker as the subject: it starts plain grey, and is made and judged on different photos."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from anyview.colour import to_bytes
from anyview.scene import Frame, Poses, Scene, Size, View
from anyview.scene.backgrounds import crop
from anyview.scene.placement import Placement, patch_side
from anyview.scene.stage import Projection
from anyview.subject.base import Exhibit, Subject

_GREY = 128 / 255
_LEAST_SIDE = 8
_RIM = 1.0  # pixels beyond a round patch's edge that sampling still blends in
_MOST_TRAINING_ZOOM = 1.3
_BLUR_SIGMA, _BLUR_TAPS = [1.5, 1.5], [9, 9]
_SHAPE_BOOST = 4
_COLOUR_BOOST = 4


@dataclass(frozen=True)
class Album:
    """uint8 [3, H, W] photos by their use."""

    training: Sequence[Tensor]
    validation: Sequence[Tensor]
    scoring: Sequence[Tensor]

    @classmethod
    def split(cls, photos: Sequence[Tensor]) -> Album:
        """Of two or more, two in five are for scoring, and a fifth of the rest for validation.
        Where that is none, validation shares the training photos."""
        scored = max(1, round(0.4 * len(photos)))
        validated = (len(photos) - scored) // 5
        training = photos[scored + validated :]
        return cls(training, photos[scored : scored + validated] or training, photos[:scored])


def disc(side: int, rim: float = 0) -> Tensor:
    """[side, side] bool."""
    offsets = torch.arange(side) - (side - 1) / 2
    return offsets.hypot(offsets[:, None]) <= side / 2 + rim


def photo_numbers(poses: Poses, count: int) -> list[int]:
    return [seed % count for seed in poses.seeds]


def _paste(poses: Poses, size: Size, is_round: bool, photos: Tensor) -> Projection:
    geometry = poses.scene.geometry
    assert isinstance(geometry, Placement)
    return geometry.project(poses.draws(photos.device)[0], size, is_round, photos)


def _centres(photos: Sequence[Tensor], poses: Poses, size: Size) -> Tensor:
    return torch.cat([crop(photos[number], size) for number in photo_numbers(poses, len(photos))])


@dataclass
class PatchExhibit(Exhibit):
    kind = "patch"

    original: Tensor  # uint8 [3, n, n], white beyond the rim of a round one
    adversarial: Tensor
    is_round: bool
    photos: Tensor  # uint8 [photos, 3, H, W]: those for scoring
    device: torch.device

    def frames(self, poses: Poses, size: Size) -> tuple[Frame, Frame]:
        photos = _centres(self.photos.unbind(), poses, size).to(self.device)
        paste = _paste(poses, size, self.is_round, photos)
        original, adversarial = (
            paste(patch[None].to(self.device) / 255) for patch in (self.original, self.adversarial)
        )
        return original, adversarial


class Patch(Subject):
    kind = "patch"
    survey_views = 16

    def __init__(
        self, album: Album, is_round: bool, scene: Scene, size: Size, device: torch.device
    ) -> None:
        assert isinstance(scene.geometry, Placement)
        self.album, self._is_round = album, is_round
        side = max(_LEAST_SIDE, math.ceil(patch_side(scene.geometry.area[1], size, is_round)))
        inside = disc(side, _RIM if is_round else math.inf).to(device)
        canvas = torch.where(inside, _GREY, 1.0).repeat(1, 3, 1, 1)
        super().__init__(canvas, scene, size, inside)
        self._plain = to_bytes(canvas[0].cpu())

    def project(self, poses: Poses) -> Projection:
        return self._on(_centres(self.album.validation, poses, self.size), poses)

    def training_view(self, poses: Poses, step: int) -> View:
        # Crops and mirror images make few photos go further.
        crops = []
        for chance in map(random.Random, poses.seeds):
            photo, zoom = chance.choice(self.album.training), chance.uniform(1, _MOST_TRAINING_ZOOM)
            crops.append(crop(photo, self.size, zoom, *(chance.random() for _ in range(3))))
        paste = self._on(torch.cat(crops), poses)
        return View(lambda row: paste(self.unpack(row)), poses)

    def precondition(self, gradient: Tensor) -> Tensor:
        # With no budget to hold it back, the plain gradient fills the patch with grey speckle.
        # Shapes and colours are what win.
        coarse = gaussian_blur(self.unpack(gradient) * self.free, _BLUR_TAPS, _BLUR_SIGMA)
        boost = gradient.new_tensor([1, _COLOUR_BOOST, _COLOUR_BOOST]).view(3, 1, 1)
        return boost * (gradient + _SHAPE_BOOST * self._pack(coarse))

    def _on(self, photos: Tensor, poses: Poses) -> Projection:
        return _paste(poses, self.size, self._is_round, photos.to(self.canvas.device))

    def exhibit(self, change: Tensor) -> PatchExhibit:
        pixels = self.printable(to_bytes((self.canvas + change)[0].cpu()))
        photos = torch.cat([to_bytes(crop(photo, self.size)) for photo in self.album.scoring])
        return PatchExhibit(self._plain, pixels, self._is_round, photos, self.canvas.device)
