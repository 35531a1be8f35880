"""A photograph of any size as the subject."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from anyview.colour import to_bytes
from anyview.errors import InputError
from anyview.scene import Frame, Poses, Scene, Size, View
from anyview.scene.flat import FlatGeometry, pixel_centres, resize, sample
from anyview.scene.stage import Projection
from anyview.subject.base import Exhibit, Subject

# Compresses uint8 pixels, giving the file and the pixels that it reads back as.
Codec = Callable[[Tensor], tuple[bytes, Tensor]]

# Below this ratio of photo to model size the resize has no stable inverse, so work at full size.
_LEAST_REDUCTION = 1.5
_CORRECTIONS = 2
_SQUASH_EVERY = 6


def centre(pixels: Tensor, size: Size) -> Tensor:
    """The largest central part of `pixels` with the shape of `size`. It shares their memory."""
    height, width = pixels.shape[-2:]
    scale = min(height / size[0], width / size[1])
    rows, columns = (max(1, round(side * scale)) for side in size)
    top, left = (height - rows) // 2, (width - columns) // 2
    return pixels[..., top : top + rows, left : left + columns]


def shrink(pixels: Tensor, size: Size) -> Tensor:
    """uint8 [C, H, W] to float [1, C, *size], a channel at a time to spare memory."""
    return torch.cat([resize(channel[None, None] / 255, size) for channel in pixels], 1)


def _flat_projection(poses: Poses, size: Size, device: torch.device) -> Projection:
    geometry = poses.scene.geometry
    assert isinstance(geometry, FlatGeometry)
    return geometry.project(poses.draws(device)[0], size)


@dataclass
class PictureExhibit(Exhibit):
    kind = "image"

    original: Tensor  # uint8 [3, H, W]
    adversarial: Tensor
    device: torch.device
    jpeg: bytes | None = None  # the file that `adversarial` was read from
    _shrunk: dict[Size, list[Tensor]] = field(default_factory=dict, repr=False)

    def frames(self, poses: Poses, size: Size) -> tuple[Frame, Frame]:
        if size not in self._shrunk:
            pair = self.original, self.adversarial
            self._shrunk[size] = [shrink(centre(p, size), size).to(self.device) for p in pair]
        original, adversarial = map(_flat_projection(poses, size, self.device), self._shrunk[size])
        return original, adversarial


class Picture(Subject):
    kind = "image"
    survey_views = 32

    def __init__(
        self,
        pixels: Tensor,
        scene: Scene,
        size: Size,
        device: torch.device,
        *,
        mask: Tensor | None = None,
        codec: Codec | None = None,
        squashed_too: bool = False,
    ) -> None:
        """With `squashed_too`, some training views squash the whole picture into the model's
        input, as the ordinary preprocessing of many models does."""
        self._pixels, self._mask, self._codec = pixels, mask, codec
        middle = centre(pixels, size)
        self._reduced = middle.shape[1] >= _LEAST_REDUCTION * size[0]
        canvas_size = size if self._reduced else (middle.shape[1], middle.shape[2])
        allowed = None
        if mask is not None:
            allowed = shrink(centre(mask, size) * 255, canvas_size).to(device) > 0.9
            if not allowed.any():
                raise InputError(
                    "--mask leaves nothing to change in the middle of the picture, which is what "
                    "the model sees. White marks the part that may change."
                )
        super().__init__(shrink(middle, canvas_size).to(device), scene, size, allowed)
        self._squashed = None
        if squashed_too and middle.shape != pixels.shape:
            stretch = [2 * pixels.shape[a] / middle.shape[a] / size[a - 1] for a in (2, 1)]
            grid = pixel_centres(size, device)[:, :2] * torch.tensor(stretch, device=device)
            self._squashed = shrink(pixels, size).to(device), grid.view(1, *size, 2)

    def project(self, poses: Poses) -> Projection:
        return _flat_projection(poses, self.size, self.canvas.device)

    def training_view(self, poses: Poses, step: int) -> View:
        project = self.project(poses)
        if self._squashed is not None and step % _SQUASH_EVERY == _SQUASH_EVERY - 1:
            whole, grid = self._squashed

            def project(canvas: Tensor) -> Frame:
                squashed = whole + sample(resize(canvas - self.canvas, self.size), grid)
                return Frame(squashed.expand(len(poses), -1, -1, -1))

        def frame(row: Tensor) -> Frame:
            if self._codec:  # forward through the compression, and straight back past it
                row = row + (self.rounded(row.detach()) - row.detach())
            return project(self.unpack(row))

        return View(frame, poses)

    def rounded(self, row: Tensor) -> Tensor:
        if self._codec is None or self._reduced:  # a reduction averages compression's errors away
            return super().rounded(row)
        saved = self.exhibit(self.unpack(row) - self.canvas).adversarial
        return self._pack(centre(saved, self.size)[None].to(row.device) / 255)

    def exhibit(self, change: Tensor) -> PictureExhibit:
        change = change[0].cpu()
        jpeg, pixels = self._changed(change)
        if self._reduced:
            # Give back what clipping, rounding and compression took at full size.
            wanted = self.canvas[0].cpu() + change
            for _ in range(_CORRECTIONS):
                missing = wanted - shrink(centre(pixels, self.size), self.size)[0]
                change = change + missing * self.free[0].cpu()
                jpeg, pixels = self._changed(change)
        return PictureExhibit(self._pixels, self.printable(pixels), self.canvas.device, jpeg)

    def _changed(self, change: Tensor) -> tuple[bytes | None, Tensor]:
        pixels = self._pixels.clone()
        middle = centre(pixels, self.size)
        if self._reduced:
            down, across = map(_inverse_resize, middle.shape[1:], self.size, strict=True)
        for channel, plane in zip(middle, change, strict=True):
            if self._reduced:
                plane = down @ plane @ across.T
            if self._mask is not None:
                plane = plane * centre(self._mask, self.size)[0]
            channel.copy_(to_bytes(plane.add(channel, alpha=1 / 255)))
        return self._codec(pixels) if self._codec else (None, pixels)


def _inverse_resize(full: int, small: int) -> Tensor:
    """[full, small]: the least change to a line of pixels that resizes to a given change."""
    offsets = (torch.arange(full) + 0.5) * (small / full) - (torch.arange(small)[:, None] + 0.5)
    taps = (1 - offsets.abs()).clamp(min=0).double()
    taps /= taps.sum(1, keepdim=True)
    inverse = torch.linalg.solve(taps @ taps.T, taps).T
    return inverse.where(inverse.abs() > 1e-6, 0).float()  # subnormal numbers are slow
