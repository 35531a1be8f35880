"""The one optimisation loop. Every method is a `Task` that it drives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from anyview.budget import Budget
from anyview.classifier.surrogate import Surrogate
from anyview.goal import Goal
from anyview.scene import View
from anyview.step import Step

_ALMOST_BLACK = 1e-8  # a root or a norm in a model has no gradient at exactly zero


class Task(ABC):
    """Jobs of one shape that step together: one EOT run, or a whole I-FGSM batch."""

    goal: Goal
    budget: Budget
    step: Step
    step_size: float
    delta: Tensor  # [jobs, 3, H, W]
    softness: float = 0.0  # of the backward pass; 0 is the exact gradient
    finished: bool = False
    spoilt_steps: Tensor | int = 0  # those whose gradient was not finite

    @abstractmethod
    def draw(self) -> View:
        """The views for the next step."""

    @abstractmethod
    def review(self, margins: Tensor, gradient: Tensor) -> None:
        """Take stock after a step, and set `finished`. `margins` is [jobs, views]."""


def optimise(surrogate: Surrogate, tasks: Sequence[Task]) -> Iterator[None]:
    """Step all unfinished tasks in shared classifier batches, yielding after each step."""
    while active := [task for task in tasks if not task.finished]:
        descend(surrogate, active)
        yield


@torch.enable_grad()
def descend(surrogate: Surrogate, tasks: Sequence[Task]) -> None:
    deltas = [task.delta.detach().requires_grad_() for task in tasks]
    shown, penalties, goals, softness = [], [], [], []
    for task, delta in zip(tasks, deltas, strict=True):
        view, adversarial = task.draw(), task.budget.apply(delta)
        images = view(adversarial)
        shown.append(images)
        goals.append(task.goal.for_views(len(images) // len(delta)))
        softness += [task.softness] * len(images)
        if (penalty := task.budget.penalty(view, adversarial)) is not None:
            penalties.append(penalty)

    images, goal = torch.cat(shown), goals[0].join(goals)
    image_gradients, margins = _through_classifier(surrogate, images, goal, softness)
    gradients = torch.autograd.grad(
        [images, *penalties], deltas, [image_gradients, *map(torch.ones_like, penalties)]
    )
    task_margins = margins.split([len(images) for images in shown])
    with torch.no_grad():
        for task, gradient, margin in zip(tasks, gradients, task_margins, strict=True):
            task.spoilt_steps = task.spoilt_steps + ~gradient.sum().isfinite()
            gradient = gradient.nan_to_num_(0, 0, 0)
            moved = torch.add(task.delta, task.step(gradient), alpha=task.step_size)
            task.delta = task.budget.project(moved)
            task.review(margin.view(len(moved), -1), gradient)


def _through_classifier(
    surrogate: Surrogate, images: Tensor, goal: Goal, softness: list[float]
) -> tuple[Tensor, Tensor]:
    """Each view's loss gradient and margin, in batches that bound the memory."""
    some_soft, some_exact = any(softness), not all(softness)

    def run(
        batch: Tensor, wanted: Tensor, confidence: Tensor, widths: Tensor
    ) -> tuple[Tensor, ...]:
        batch = batch.clamp(min=_ALMOST_BLACK).requires_grad_()
        own, soft = type(goal)(wanted, confidence), widths if some_soft else None
        logits = surrogate(batch, soft, some_exact)
        (gradient,) = torch.autograd.grad(own.loss(logits, soft).mean(0).sum(), batch)
        return gradient, own.margin(logits.detach()).amin(0)

    columns = images.detach(), goal.wanted, goal.confidence, images.new_tensor(softness)
    batches = zip(*(column.split(surrogate.batch_size) for column in columns), strict=True)
    kind = type(goal), some_soft, some_exact
    results = [surrogate.replay(run, kind, *batch) for batch in batches]
    gradients, margins = map(torch.cat, zip(*results, strict=True))
    return gradients, margins
