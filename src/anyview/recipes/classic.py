"""FGSM and its descendants: many jobs, exact gradients, and a ball in pixel space."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from anyview import step
from anyview.budget import L2Ball, LinfBall, per_job_sum
from anyview.classifier.surrogate import Surrogate
from anyview.errors import InputError
from anyview.goal import INSATIABLE, Goal
from anyview.loop import Task, optimise
from anyview.scene import Frame, View

LEVEL = 1 / 255
METHODS = ("fgsm", "ifgsm", "least-likely", "pgd", "mifgsm", "eot", "none")
NORMS = ("linf", "l2")
_SLACK = 1e-4  # of a level: 4/255 in floating point may fall just short of four levels
_FIXED_STEPS = {"pgd": 20, "eot": 20, "mifgsm": 10}
_L2_STEPS = 10
# How far the default steps can travel, in radii.
_TRAVEL = {"ifgsm": 1.25, "least-likely": 1.25, "pgd": 2.5, "eot": 2.5, "mifgsm": 1.0}
# Over several views, those already won by this many nats make way for the rest.
_CONFIDENCE_OVER_VIEWS = 5.0
_ROUNDING_LEAD = 14.0  # from here float32 holds 1 - P(true) to only a few bits
_UNDERFLOW_LEAD = 60.0


@dataclass(frozen=True)
class Plan:
    method: str
    norm: str
    radius: float
    alpha: float
    steps: int

    @classmethod
    def of(cls, method: str, norm: str, eps: float, alpha: float | None, steps: int | None) -> Plan:
        """Whichever of `alpha` and `steps` is left out is set so that the steps can reach eps."""
        if method == "none" or eps == 0:
            return cls(method, norm, 0.0, 0.0, 0)
        levels = math.floor(eps / LEVEL + _SLACK)
        if levels == 0:
            raise InputError(
                f"--eps {eps:.3g} is less than one 8-bit level, so no image could change. "
                "Give 1/255 or more."
            )
        radius = levels * LEVEL if norm == "linf" else eps
        if method == "fgsm":
            return cls(method, norm, radius, radius, 1)
        kurakin = norm == "linf" and method in ("ifgsm", "least-likely")
        if alpha is None and steps is None and kurakin:
            alpha = LEVEL
        if alpha is None:
            steps = steps or _FIXED_STEPS.get(method, _L2_STEPS)
            alpha = max(_TRAVEL[method] * radius / steps, LEVEL if kurakin else 0)
        elif steps is None:
            across = radius / alpha
            needed = min(across + 4, 1.25 * across) if kurakin else _TRAVEL[method] * across
            steps = max(math.ceil(needed - _SLACK), _FIXED_STEPS.get(method, 1))
        if alpha * steps < (1 - _SLACK) * LEVEL:
            raise InputError(
                f"--alpha {alpha:.3g} for {steps} steps moves less than one 8-bit level, which "
                "rounding would erase. Raise --alpha or --steps."
            )
        return cls(method, norm, radius, alpha, steps)

    @property
    def falls_short(self) -> bool:
        """Whether the steps cannot get from the original to the edge of the ball."""
        return self.alpha * self.steps < (1 - _SLACK) * self.radius


class RoundedCrossEntropy(Goal):
    """Untargeted cross-entropy as everyone computes it, in float32.

    Past a lead of about 17 nats P(true) rounds to 1, and the gradient loses its term for the true
    class. Published FGSM figures include that weakness, so figures to set beside them must too.
    """

    def loss(self, logits: Tensor, softness: Tensor | None = None) -> Tensor:
        rounded = logits.log_softmax(-1).where(~self.wanted, 0).sum(-1)
        exact = super().loss(logits, softness)
        return rounded.where(self.margin(logits) > -_UNDERFLOW_LEAD, exact)


class Classic(Task):
    """A batch of images, each a job. `views` copies of each go through `transform`."""

    def __init__(
        self,
        plan: Plan,
        originals: Tensor,
        classes: Tensor,
        *,
        targeted: bool,
        exact: bool = False,
        views: int = 1,
        transform: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        """`originals` is uint8. `classes` marks each image's target, or else its true class.

        `exact` keeps FGSM and I-FGSM from `RoundedCrossEntropy`, which no other method uses.
        """
        self.plan, self.originals, self.views, self._transform = plan, originals, views, transform
        confidence = INSATIABLE if views == 1 else _CONFIDENCE_OVER_VIEWS
        self._rounds = plan.method in ("fgsm", "ifgsm") and not (exact or targeted or views > 1)
        kind = RoundedCrossEntropy if self._rounds else Goal
        self.goal = kind.of(classes, targeted=targeted, confidence=confidence)
        self.budget = (LinfBall if plan.norm == "linf" else L2Ball)(originals / 255, plan.radius)
        direction = step.sign if plan.norm == "linf" else step.normalised
        self.step = step.Momentum(direction) if plan.method == "mifgsm" else direction
        self.step_size = plan.alpha
        self.delta = torch.zeros_like(self.budget.original)
        if plan.method == "pgd":
            self.delta = self.budget.project(_point_in_ball(self.delta, plan))
        self.stalled = torch.zeros(len(originals), dtype=torch.bool, device=originals.device)
        self.rounded = torch.zeros_like(self.stalled)  # where rounding changed a gradient
        self.steps_taken = 0
        self.finished = plan.steps == 0

    def draw(self) -> View:
        return View(self._frame)

    def _frame(self, images: Tensor) -> Frame:
        if self.views > 1:
            images = images.repeat_interleave(self.views, 0)
        return Frame(self._transform(images) if self._transform else images)

    def review(self, margins: Tensor, gradient: Tensor) -> None:
        self.stalled |= ~gradient.flatten(1).any(1)
        if self._rounds:
            self.rounded |= margins[:, 0] < -_ROUNDING_LEAD
        self.steps_taken += 1
        self.finished = self.steps_taken == self.plan.steps

    @property
    def gradient_views(self) -> int:
        return self.steps_taken * self.views * len(self.originals)

    def run(self, surrogate: Surrogate) -> Tensor:
        """The adversarial images in 8 bits, within the bound."""
        for _ in optimise(surrogate, [self]):
            pass
        return to_8_bits(self.originals, self.delta, self.plan)


def to_8_bits(originals: Tensor, delta: Tensor, plan: Plan) -> Tensor:
    if plan.norm == "linf":  # the radius is a whole number of levels, so rounding stays inside
        return (originals + (delta * 255).round()).clamp_(0, 255).byte()
    return _to_8_bits_in_l2(originals, delta, plan.radius)


def _to_8_bits_in_l2(originals: Tensor, delta: Tensor, radius: float) -> Tensor:
    """Round the multiple of `delta` that comes closest to its length without passing it.

    Plain rounding would leave the ball, or erase a change that is spread thinly.
    """
    most = math.floor((radius / LEVEL) ** 2 + _SLACK)
    allowed = per_job_sum((delta / LEVEL).square()).round().long().clamp(max=most)
    shape = delta / delta.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
    # Equal entries would all round up at once, so each gets a slightly different threshold.
    halves = torch.linspace(0.49, 0.51, shape[0].numel(), device=delta.device).view_as(shape[0])

    def change(log_scale: Tensor) -> Tensor:
        levels = (shape.abs() * log_scale.exp2() + halves).floor_().mul_(shape.sign())
        return (originals + levels).clamp_(0, 255).sub_(originals).int()

    low, high = torch.full_like(allowed, -2).float(), torch.full_like(allowed, 9).float()
    for _ in range(22):
        middle = (low + high) / 2
        fits = per_job_sum(change(middle).square()) <= allowed
        low, high = middle.where(fits, low), high.where(fits, middle)
    return (originals + change(low)).byte()


def _point_in_ball(like: Tensor, plan: Plan) -> Tensor:
    if plan.norm == "linf":
        return torch.empty_like(like).uniform_(-plan.radius, plan.radius)
    lengths = plan.radius * torch.rand(len(like), 1, 1, 1, device=like.device)
    return lengths * step.normalised(torch.randn_like(like))


def random_corner(originals: Tensor, plan: Plan) -> Tensor:
    """Noise as large as the plan allows, made with no gradient."""
    direction = step.sign if plan.norm == "linf" else step.normalised
    noise = direction(torch.randn(originals.shape, device=originals.device))
    return to_8_bits(originals, plan.radius * noise, plan)
