"""The optimiser of Athalye et al.: projected descent on a Lagrangian, with exact gradients.

The paper gives no learning rate and no range for lambda. Here the first gradient sets the rate,
and lambda is bisected over a few rounds.
"""

import math
from typing import Any

from torch import Tensor

from anyview.budget import LabPenalty
from anyview.classifier.surrogate import Surrogate
from anyview.goal import Goal
from anyview.recipes.rounds import Brief, Round, Search
from anyview.scene import Poses
from anyview.step import Plain
from anyview.subject.base import Subject

_BATCH = 40
_FRESH_POSES = 8  # the other 80% of a batch were also in the one before
_ROUNDS = 5
_LEAST_ROUND_STEPS = 10
_FIRST_LAMBDA = 0.3
_FIRST_MOVE = 1 / 255  # root mean square


class Paper(Search):
    budget: LabPenalty
    step: Plain

    def __init__(self, subject: Subject, surrogate: Surrogate, goal: Goal, brief: Brief) -> None:
        super().__init__(subject, surrogate, goal, brief)
        self.views_per_step = min(_BATCH, brief.max_views)
        self.budget = LabPenalty(subject.original, _FIRST_LAMBDA, subject.gamut)
        self.step, self.step_size = Plain(), _FIRST_MOVE

    def prepare_step(self) -> Poses:
        self.budget.strength = self.record.round.knob
        first = self.record.steps * _FRESH_POSES
        return self._training[range(first, first + self.views_per_step)]

    def candidate(self) -> Tensor:
        shrink = min(1, self.brief.ceiling / self.distance(self.budget.apply(self.delta)))
        return self.budget.apply(self.delta * shrink)

    def next_round(self) -> Round | None:
        trials, brief = self.record.trials, self.brief
        steps = max(_LEAST_ROUND_STEPS, math.ceil(brief.max_views / _BATCH / _ROUNDS))
        if not trials:
            return Round(_FIRST_LAMBDA, steps)
        if trials[-1].passed and not brief.minimise:
            return None
        too_weak = [t.knob for t in trials if t.passed or t.delta_e > 0.98 * brief.ceiling]
        weak = max(too_weak, default=0)
        strong = min((t.knob for t in trials if t.knob > weak), default=math.inf)
        if weak and strong < math.inf:
            return Round(math.sqrt(weak * strong), steps)
        return Round(weak * 3 if weak else strong / 3, steps)

    def state(self) -> dict[str, Any]:
        return {**super().state(), "first_length": self.step.first_length}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.step.first_length = state["first_length"]
