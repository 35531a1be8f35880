"""Ways to turn a gradient into a move. Each returns a direction of descent; the loop scales it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from anyview.budget import per_job_sum

_TINY = 1e-30


class Step(Protocol):
    def __call__(self, gradient: Tensor) -> Tensor: ...


def _rescaled(gradient: Tensor) -> Tensor:
    """The same direction with a largest entry of 1, so that squaring it cannot underflow."""
    return gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp(min=_TINY)


def sign(gradient: Tensor) -> Tensor:
    return -gradient.sign()


def normalised(gradient: Tensor) -> Tensor:
    """Unit L2 length for each job."""
    gradient = _rescaled(gradient)
    return -gradient / per_job_sum(gradient.square()).sqrt().clamp(min=_TINY)


@dataclass
class Plain:
    """Gradient descent, at the rate that gives the first move a root mean square of 1."""

    first_length: Tensor | None = None

    def __call__(self, gradient: Tensor) -> Tensor:
        if self.first_length is None or not self.first_length.all():
            self.first_length = (per_job_sum(gradient.square()) / gradient[0].numel()).sqrt()
        return -gradient / self.first_length.clamp(min=_TINY)


@dataclass
class Momentum:
    """Dong et al.'s sum of L1-normalised gradients, handed on to another step."""

    then: Step
    decay: float = 1.0
    velocity: Tensor | float = 0.0

    def __call__(self, gradient: Tensor) -> Tensor:
        unit = gradient / per_job_sum(gradient.abs()).clamp(min=_TINY)
        self.velocity = velocity = unit + self.decay * self.velocity
        return self.then(velocity)


@dataclass
class Steepest:
    """Steepest descent where length is a weighted root mean square.

    The move is divided by the recent gradients' typical length, not by its own, so that views
    that are lost move the picture further than views that are already won.
    """

    weights: Tensor  # [jobs, 1, H, W], summing to 1
    memory: float
    precondition: Callable[[Tensor], Tensor] = lambda gradient: gradient
    typical_square: Tensor | None = None

    def __call__(self, gradient: Tensor) -> Tensor:
        direction = self.precondition(gradient) / self.weights
        square = per_job_sum(direction.square() * self.weights)
        earlier = square if self.typical_square is None else self.typical_square
        self.typical_square = torch.lerp(square, earlier, self.memory)
        return direction.div_(-self.typical_square.sqrt().clamp(min=_TINY))
