"""What counts as a win, and the loss that leads there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

INSATIABLE = 1e4
_INDIFFERENCE_PER_SOFTNESS = 2.3
_OUT_OF_PLAY = 90.0  # nats behind, as are classes that the model switches off


@dataclass(frozen=True)
class Goal:
    """One row for each job. Methods take logits of shape [..., rows, classes].

    At `confidence` 0 the loss is -log P(wanted). A higher one keeps pushing on a view until its
    log odds pass that value. At `INSATIABLE` the loss is the log odds themselves, whose gradient
    points exactly where cross-entropy's does but cannot underflow on a confident model.
    """

    wanted: Tensor  # [rows, classes] bool
    confidence: Tensor  # [rows]

    @classmethod
    def of(cls, classes: Tensor, *, targeted: bool, confidence: float = 0.0) -> Self:
        """Reach the classes marked in each row if `targeted`, and otherwise leave them."""
        wanted = classes if targeted else ~classes
        return cls(wanted, torch.full((len(wanted),), confidence, device=wanted.device))

    @classmethod
    def join(cls, goals: Sequence[Self]) -> Self:
        return cls(torch.cat([g.wanted for g in goals]), torch.cat([g.confidence for g in goals]))

    def for_views(self, views: int) -> Self:
        return type(self)(
            self.wanted.repeat_interleave(views, 0), self.confidence.repeat_interleave(views)
        )

    def margin(self, logits: Tensor) -> Tensor:
        """Positive where the top class is a wanted one."""
        wanted, unwanted = self._split(logits)
        return wanted.amax(-1) - unwanted.amax(-1)

    def loss(self, logits: Tensor, softness: Tensor | None = None) -> Tensor:
        """`softness`, one for each row, changes only the gradient, and only of views that are far
        from won. Which class beats the wanted ones there is an accident of the view, so part of
        the push against it goes against the average unwanted class instead."""
        wanted, unwanted = self._split(logits)
        rival = unwanted.logsumexp(-1)
        deficit = rival - wanted.logsumexp(-1)
        if softness is not None:
            counted = unwanted >= rival[..., None] - _OUT_OF_PLAY
            average = unwanted.where(counted, 0).sum(-1) / counted.sum(-1)
            share = (_INDIFFERENCE_PER_SOFTNESS * softness).clamp(max=1)
            detour = share * deficit.detach().sigmoid() * (average - rival)
            deficit = deficit + (detour - detour.detach())
        return functional.softplus(self.confidence + deficit)

    def _split(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits.where(self.wanted, -torch.inf), logits.where(~self.wanted, -torch.inf)


def class_mask(classes: Collection[int], count: int, device: torch.device) -> Tensor:
    """[1, count] bool, for a single job."""
    mask = torch.zeros(1, count, dtype=torch.bool, device=device)
    mask[0, sorted(classes)] = True
    return mask
