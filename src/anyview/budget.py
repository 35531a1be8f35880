"""Ways to keep x' near x. A perturbation `delta` has the shape of x: [jobs, 3, H, W]."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from anyview.colour import lab_to_linear, lab_to_srgb, linear_to_lab, srgb_to_lab
from anyview.gamut import Gamut
from anyview.scene import Frame, View

_TINY = 1e-30


def per_job_sum(values: Tensor) -> Tensor:
    return values.sum((1, 2, 3), keepdim=True)


def view_distances(lab: Tensor, other_lab: Tensor, coverage: Tensor | None) -> Tensor:
    """The root-mean-square CIE76 difference in each view, over the pixels that are covered."""
    squares = (lab - other_lab).square().sum(-3, keepdim=True)
    if coverage is None:
        mean = squares.mean((-3, -2, -1))
    else:
        mean = (squares * coverage).sum((-3, -2, -1)) / coverage.sum((-3, -2, -1)).clamp(min=1e-6)
    return mean.clamp(min=1e-12).sqrt()


def frame_distances(frame: Frame, other: Frame) -> Tensor:
    return view_distances(srgb_to_lab(frame.colour), srgb_to_lab(other.colour), frame.coverage)


@dataclass
class Budget(ABC):
    original: Tensor

    def apply(self, delta: Tensor) -> Tensor:
        return self.original + delta

    @abstractmethod
    def project(self, delta: Tensor) -> Tensor:
        """The nearest allowed perturbation."""

    def penalty(self, view: View, adversarial: Tensor) -> Tensor | None:
        """A term to add to the summed loss of the views."""
        return None

    def _within_range(self, delta: Tensor) -> Tensor:
        return (self.original + delta).clamp_(0, 1).sub_(self.original)


@dataclass
class LinfBall(Budget):
    radius: float

    def project(self, delta: Tensor) -> Tensor:
        return self._within_range(delta.clamp(-self.radius, self.radius))


@dataclass
class L2Ball(Budget):
    radius: float

    def project(self, delta: Tensor) -> Tensor:
        length = per_job_sum(delta.square()).sqrt().clamp(min=_TINY)
        return self._within_range(delta * (self.radius / length).clamp(max=1))


@dataclass
class LabPenalty(Budget):
    """The paper's Lagrangian: `strength` times the CIELAB distance between t(x') and t(x)."""

    strength: float
    gamut: Gamut | None = None

    def project(self, delta: Tensor) -> Tensor:
        delta = self._within_range(delta)
        return self.gamut.nearest(self.original + delta) - self.original if self.gamut else delta

    def penalty(self, view: View, adversarial: Tensor) -> Tensor:
        distances = frame_distances(view.frame(adversarial), view.frame(self.original))
        return self.strength * distances.sum()


@dataclass
class LabBall(Budget):
    """A ball in CIELAB, where the perturbation is held. `weights` sum to 1 for each job."""

    radius: float
    weights: Tensor  # [jobs, 1, H, W]

    def __post_init__(self) -> None:
        self._lab = srgb_to_lab(self.original)

    def apply(self, delta: Tensor) -> Tensor:
        return lab_to_srgb(self._lab + delta)

    def length(self, delta: Tensor) -> Tensor:
        return per_job_sum(delta.square() * self.weights).sqrt()

    def project(self, delta: Tensor) -> Tensor:
        # Gamut first, so that no budget goes on colours that clipping would take away.
        delta = linear_to_lab(lab_to_linear(self._lab + delta).clamp_(0, 1)).sub_(self._lab)
        return delta.mul_(torch.clamp(self.radius / self.length(delta).clamp(min=_TINY), max=1))


@dataclass
class PrintableBall(LabBall):
    """A `LabBall` of printable colours. `original` is the nearest of them to the user's `given`.

    A length is what the change adds, as squares, to the distance from `given`. Going further the
    way that the gamut has already pushed a colour therefore costs more than going across.
    """

    given: Tensor
    gamut: Gamut

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pushed = self._lab - srgb_to_lab(self.given)

    def length(self, delta: Tensor) -> Tensor:
        return per_job_sum(delta * (delta + 2 * self._pushed) * self.weights).clamp(min=0).sqrt()

    def project(self, delta: Tensor) -> Tensor:
        delta = self._printable(delta)
        # The scale s that meets the radius solves square * s^2 + 2 * along * s = radius^2.
        square = per_job_sum(delta.square() * self.weights).clamp(min=_TINY)
        along = per_job_sum(delta * self._pushed * self.weights)
        scale = ((along.square() + square * self.radius**2).sqrt() - along) / square
        return self._printable(delta * scale.clamp(max=1))  # again, as gamuts are not convex

    def _printable(self, delta: Tensor) -> Tensor:
        return self.gamut.nearest_lab(self._lab + delta).sub_(self._lab)
