"""Attacking and judging one batch. Each result is worked out once, from a seed of its own."""

import dataclasses
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import Tensor

from anyview import seeds
from anyview.recipes.classic import Classic, Plan
from anyview.studies.transfer.models import Model
from anyview.studies.transfer.sample import Batch
from anyview.studies.transfer.study import Study, target_classes
from anyview.studies.transfer.tally import Tally
from anyview.studies.transfer.transformations import TRANSFORMATIONS, one_of_each

_INFLATED_LEAD = 40.0  # in nats over the runner-up; trained networks stay under about 30
_LEAD_IMAGES = 100


@dataclass(frozen=True)
class Verdict:
    top: Tensor
    right: Tensor
    in_top_5: Tensor
    won: Tensor  # by the attacker: the target is on top or, with no target, the truth is not


@dataclass(frozen=True)
class Trial:
    plan: Plan
    source: Model
    least_likely: bool

    @classmethod
    def of(cls, plan: Plan, source: Model) -> Trial:
        return cls(plan, source, plan.method == "least-likely")

    def in_one_step(self) -> Trial:
        radius = self.plan.radius
        return dataclasses.replace(self, plan=Plan("fgsm", self.plan.norm, radius, radius, 1))


class Bench:
    def __init__(self, study: Study, batch: Batch, tally: Tally) -> None:
        self.study, self.batch, self.tally = study, batch, tally
        self.stalled: dict[Trial, Tensor] = {}
        self._images: dict[Trial, Tensor] = {}
        self._verdicts: dict[tuple[Trial, Model], Verdict] = {}
        self._clean_logits = {}
        for index, model in enumerate(study.models):
            with self.seeded("clean", index):
                self._clean_logits[model] = logits = model.logits(batch.images)
            if batch.start == 0:  # settled once, so that every image gets the same attack
                first, second = logits[:_LEAD_IMAGES].topk(2).values.T
                tally.add(("inflated", model.name), first - second > _INFLATED_LEAD)

    def seeded(self, *purpose: object) -> AbstractContextManager[None]:
        seed = seeds.derive(self.study.seed, self.batch.start, *purpose)
        return seeds.seeded(seed, self.study.device)

    def clean(self, model: Model) -> Verdict:
        return self._verdict(self._clean_logits[model], None)

    def verdict(self, trial: Trial, model: Model) -> Verdict:
        if (trial, model) not in self._verdicts:
            images, logits = self.images(trial), self._clean_logits[model]
            if trial.plan.steps:  # a random model draws afresh: the attack has not seen this draw
                with self.seeded("verdict", trial.plan, trial.source.name, model.name):
                    logits = model.logits(images)
            self._verdicts[trial, model] = self._verdict(logits, self.targets(trial))
        return self._verdicts[trial, model]

    def images(self, trial: Trial) -> Tensor:
        if trial not in self._images:
            with self.seeded("attack", trial.plan, trial.source.name):
                self._images[trial] = self._attack(trial) if trial.plan.steps else self.batch.images
        return self._images[trial]

    def targets(self, trial: Trial) -> Tensor | None:
        if not trial.least_likely:
            return self.batch.targets
        logits, shared = self._clean_logits[trial.source], target_classes(self.study.models)
        candidates = torch.full_like(logits, torch.inf)
        candidates[:, shared] = logits[:, shared]
        return candidates.scatter(1, self.batch.labels[:, None], torch.inf).argmin(1)

    def descend(
        self,
        plan: Plan,
        source: Model,
        images: Tensor,
        classes: Tensor,
        *,
        targeted: bool = False,
        exact: bool = True,
    ) -> tuple[Tensor, Classic]:
        """The adversarial images, and the task that made them."""
        surrogate, eot = source.surrogate, plan.method == "eot"
        started = time.perf_counter()
        task = Classic(
            plan,
            images,
            source.mask(classes),
            targeted=targeted,
            exact=exact,
            views=len(TRANSFORMATIONS) if eot else self.study.views_for(source),
            transform=one_of_each if eot else None,
        )
        adversarial = task.run(surrogate)
        adversarial[0, 0, 0, 0].item()  # waits for a GPU to finish, before the clock is read
        self.tally.add(("seconds",), time.perf_counter() - started)
        self.tally.add(("gradient views",), task.gradient_views)
        return adversarial, task

    def _attack(self, trial: Trial) -> Tensor:
        plan, source, originals = trial.plan, trial.source, self.batch.images
        targets = self.targets(trial)
        classes, targeted = (self.batch.labels, False) if targets is None else (targets, True)
        # No published figure is for such logits, so rounding would only hide a weakness.
        exact = source.rescaled or self.tally["inflated", source.name] > 0
        best, task = self.descend(plan, source, originals, classes, targeted=targeted, exact=exact)
        self.stalled[trial] = task.stalled
        self._undo_rounding(trial, best, task.rounded)
        rows = torch.arange(len(best), device=best.device)
        for _ in range(self.study.restarts - 1 if plan.method == "pgd" else 0):
            rows = rows[(source.logits(best[rows]).argmax(1) == classes[rows]) != targeted]
            if len(rows) == 0:
                break
            best[rows], _ = self.descend(
                plan, source, originals[rows], classes[rows], targeted=targeted
            )
        return best

    def _undo_rounding(self, trial: Trial, best: Tensor, rounded: Tensor) -> None:
        """Attack again, with the exact gradient, the images that may owe their survival to
        rounding. FGSM keeps its comparable figure unless it stalled, and the gain is only noted."""
        source, labels, stalled = trial.source, self.batch.labels, self.stalled[trial]
        if not rounded.any():
            return
        rows = rounded.nonzero().flatten()
        rows = rows[source.logits(best[rows]).argmax(1) == labels[rows]]
        if len(rows) == 0:
            return
        exact, task = self.descend(trial.plan, source, self.batch.images[rows], labels[rows])
        taken = stalled[rows] | (trial.plan.method != "fgsm")
        best[rows[taken]], stalled[rows] = exact[taken], task.stalled
        won = source.logits(exact).argmax(1) != labels[rows]
        self.tally.add(("lost to rounding", repr(trial.plan), source.name), won & ~taken)

    def _verdict(self, logits: Tensor, targets: Tensor | None) -> Verdict:
        top, labels = logits.argmax(1), self.batch.labels
        right = top == labels
        leaders = logits.topk(min(5, logits.shape[1])).indices
        in_top_5 = right | (leaders == labels[:, None]).any(1)
        return Verdict(top, right, in_top_5, ~right if targets is None else top == targets)
