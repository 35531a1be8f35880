"""What pictures and meshes have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from anyview.errors import InputError
from anyview.gamut import Gamut
from anyview.scene import Frame, Poses, PoseStream, Scene, Size, View
from anyview.scene.stage import Projection

# Without a floor, changes would be almost free, and so garish, wherever views seldom look.
_LEAST_WEIGHT = 0.15


class Exhibit(ABC):
    """The user's original beside the adversarial artefact, exactly as it is saved."""

    kind: ClassVar[str]
    original: Any
    adversarial: Any

    @abstractmethod
    def frames(self, poses: Poses, size: Size) -> tuple[Frame, Frame]:
        """The original and the adversarial under the poses' geometry alone."""

    def views(self, poses: Poses, size: Size) -> tuple[Tensor, Tensor]:
        """The original and the adversarial as the classifier gets them."""
        original, adversarial = self.frames(poses, size)
        return poses.develop(original), poses.develop(adversarial)

    def parameters(self, poses: Poses) -> dict[str, Tensor]:
        """The numbers that set `views` apart."""
        return poses.parameters()


class Subject(ABC):
    """Works on a canvas no finer than the classifier can see.

    Only the canvas's pixels that may change and that some view sees are variables. They are held
    in one row, [1, 3, 1, pixels], like `original` and `weights`.
    """

    kind: ClassVar[str]
    survey_views: ClassVar[int]
    gamut: Gamut | None = None

    def __init__(self, canvas: Tensor, scene: Scene, size: Size, allowed: Tensor | None) -> None:
        self.canvas, self.scene, self.size = canvas, scene, size
        exposure = self._exposure()
        self.free = (exposure > 0) if allowed is None else (exposure > 0) & allowed
        if not self.free.any():
            raise InputError(
                f"No view of the scene {scene.name} shows any part that may change. "
                "Check the scene's ranges, and the mask if there is one."
            )
        self._indices = self.free.flatten().nonzero().squeeze(1)
        self.original = self.given = self._pack(canvas)
        exposure = self._pack(exposure)
        weights = exposure + _LEAST_WEIGHT * exposure.square().sum() / exposure.sum()
        self.weights = weights / weights.sum()

    @abstractmethod
    def project(self, poses: Poses) -> Projection:
        """The function from the whole canvas to its views."""

    @abstractmethod
    def exhibit(self, change: Tensor) -> Exhibit:
        """Carry an RGB change to the canvas over to the full-size artefact."""

    def limit_to(self, gamut: Gamut) -> None:
        """Use only printable colours. `original` becomes the nearest of them to `given`."""
        self.gamut, printable = gamut, gamut.nearest(self.canvas)
        self.original = self._pack(printable)
        self.canvas = self.canvas.where(self.free, printable)

    def printable(self, pixels: Tensor) -> Tensor:
        """The last step on the way to an artefact's uint8 [3, H, W]."""
        return self.gamut.nearest_pixels(pixels) if self.gamut else pixels

    def view(self, poses: Poses) -> View:
        projection = self.project(poses)
        return View(lambda row: projection(self.unpack(row)), poses)

    def training_view(self, poses: Poses, step: int) -> View:
        return self.view(poses)

    def precondition(self, gradient: Tensor) -> Tensor:
        """Favour the kinds of change that the gradient neglects. Within a budget, none are."""
        return gradient

    def rounded(self, row: Tensor) -> Tensor:
        """What is left of `row` once it is saved."""
        return (self.original + ((row - self.original) * 255).round() / 255).clamp(0, 1)

    def unpack(self, row: Tensor) -> Tensor:
        if len(self._indices) == self.free.numel():
            return row.view(self.canvas.shape)
        filled = self.canvas.view(3, -1).index_copy(1, self._indices, row.view(3, -1))
        return filled.view(self.canvas.shape)

    def _pack(self, canvas: Tensor) -> Tensor:
        return canvas.flatten(2).index_select(2, self._indices)[:, :, None]

    @torch.enable_grad()
    def _exposure(self) -> Tensor:
        """How much each pixel of the canvas counts in the mean view: [1, 1, h, w]."""
        probe = torch.zeros_like(self.canvas, requires_grad=True)
        for poses in PoseStream(self.scene, 0, "survey").batches(self.survey_views, 4):
            frame = self.project(poses)(probe)
            share = torch.ones_like(frame.colour) if frame.coverage is None else frame.coverage
            share = share / share.sum((1, 2, 3), keepdim=True).clamp(min=1)
            (frame.colour * share).sum().backward()
        assert probe.grad is not None
        return functional.avg_pool2d(probe.grad[:, :1], 3, 1, 1, count_include_pad=False)
