"""Expectation Over Transformation in rounds: optimise for a while, validate, choose the next."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from statistics import NormalDist
from typing import Any, ClassVar

import torch
from torch import Tensor

from anyview.budget import view_distances
from anyview.classifier.surrogate import Surrogate
from anyview.colour import srgb_to_lab
from anyview.goal import Goal
from anyview.loop import Task
from anyview.recipes.hurdle import AMPLE_VIEWS, Hurdle
from anyview.scene import Poses, PoseStream, View
from anyview.subject.base import Subject

_BATCH = 4
_LEAST_VALIDATION_VIEWS = 32
_DISTANCE_VIEWS = 16
_LIVE_VIEWS = 50


@dataclass(frozen=True)
class Brief:
    """What a search is asked for."""

    ceiling: float  # the most delta_e that the optimiser may add
    minimise: bool  # look for the least distance that reaches the goal
    goal: float
    max_views: int
    seed: int

    @property
    def goal_in_deviations(self) -> float:
        """The mean margin that reaches the goal, if margins are normally distributed."""
        return NormalDist().inv_cdf(min(max(self.goal, 0.01), 0.9999))


@dataclass(frozen=True)
class Round:
    knob: float  # what the recipe searches over: a distance, or a Lagrange multiplier
    steps: int
    polish: bool = False  # the picture is nearly there, so disturb it less


@dataclass(frozen=True)
class Trial:
    """The end of a round, judged on validation views."""

    knob: float
    gradient_views: int
    delta_e: float
    wins: int
    views: int
    mean_margin: float
    margin_spread: float
    soft_success: float  # less noisy than the share of wins, for ranking
    passed: bool


@dataclass
class Record:
    """How far a search has come."""

    round: Round = Round(0, 0)
    round_step: int = 0
    steps: int = 0
    revisits: int = 0
    # One for each gradient view. NaN marks those that were not drawn fairly from the scene.
    margins: list[float] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)


class Search(Task):
    views_per_step: int
    confidence: ClassVar[float] = 0.0

    def __init__(self, subject: Subject, surrogate: Surrogate, goal: Goal, brief: Brief) -> None:
        self.subject, self.surrogate, self.brief = subject, surrogate, brief
        self.goal = dataclasses.replace(goal, confidence=goal.confidence + self.confidence)
        self.delta = torch.zeros_like(subject.original)
        self.best = subject.original
        self.best_trial: Trial | None = None
        self.record = Record()
        self._training = PoseStream(subject.scene, brief.seed, "training")
        self._validation = PoseStream(subject.scene, brief.seed, "validation")
        gauges = map(subject.view, self._validation.batches(_DISTANCE_VIEWS, _BATCH))
        self._gauges = [(view, srgb_to_lab(view.frame(subject.given).colour)) for view in gauges]
        self._floor = 0.0
        if subject.gamut:
            self._floor = self.distance(subject.original)

    @abstractmethod
    def next_round(self) -> Round | None:
        """What to try given `record.trials`, or None to stop."""

    @abstractmethod
    def prepare_step(self) -> Poses:
        """Set the budget, step size and softness, and give the poses to use."""

    @abstractmethod
    def candidate(self) -> Tensor:
        """The current picture, brought within the distance that the round allows."""

    def pace(self) -> int:
        """How many of the round's steps the latest one counts for."""
        return 1

    @property
    def gradient_views(self) -> int:
        return len(self.record.margins)

    @property
    def steps_left(self) -> int:
        return (self.brief.max_views - self.gradient_views) // self.views_per_step

    @property
    def live_success(self) -> float:
        """Each training view is new when it is classified, so this is a fair estimate."""
        recent = self.latest_margins(_LIVE_VIEWS)
        return sum(margin > 0 for margin in recent) / max(1, len(recent))

    def latest_margins(self, views: int) -> list[float]:
        return [m for m in self.record.margins[-2 * views :] if not math.isnan(m)][-views:]

    def draw(self) -> View:
        if not self.record.round.steps:
            self._start_round()
        return self.subject.training_view(self.prepare_step(), self.record.steps)

    def review(self, margins: Tensor, gradient: Tensor) -> None:
        record = self.record
        record.margins += margins.flatten().tolist()
        record.steps += 1
        record.round_step += self.pace()
        if record.round_step >= record.round.steps:
            self.judge(thoroughly=self.steps_left > 0 or self.brief.minimise)
            self._start_round()

    def _start_round(self) -> None:
        chosen = self.next_round() if self.steps_left else None
        self.finished = chosen is None
        if chosen:
            steps = max(1, min(chosen.steps, self.steps_left))
            self.record.round = dataclasses.replace(chosen, steps=steps)
            self.record.round_step = 0

    @torch.no_grad()
    def distance(self, row: Tensor) -> float:
        """An estimate, from a few fixed views, of what `row` adds to delta_e as squares."""
        frames = ((view.frame(row), lab) for view, lab in self._gauges)
        each = [view_distances(srgb_to_lab(f.colour), lab, f.coverage) for f, lab in frames]
        return math.sqrt(max(torch.cat(each).mean().item() ** 2 - self._floor**2, 1e-12))

    @torch.no_grad()
    def judge(self, thoroughly: bool) -> None:
        """Validate the current picture, and keep it if it is the best so far."""
        candidate = self.candidate()
        saved = self.subject.rounded(candidate)
        hurdle = Hurdle(self.brief.goal, self.gradient_views)
        # Training views are new when they are classified, so a run of wins there is evidence too.
        streak = sum(1 for _ in takewhile(lambda m: m > 0, self.latest_margins(_LIVE_VIEWS)[::-1]))
        for margins in self._validation_margins(saved, hurdle.most_views):
            losses = len(margins) - int((margins > 0).sum())
            ample = len(margins) + streak >= AMPLE_VIEWS and self.far_ahead(margins, 1.2)
            passed = ample or hurdle.cleared(losses, len(margins))
            settled = passed or hurdle.out_of_reach(losses, len(margins)) or not thoroughly
            if len(margins) >= _LEAST_VALIDATION_VIEWS and settled:
                break
        trial = Trial(
            knob=self.record.round.knob,
            gradient_views=self.gradient_views,
            delta_e=self.distance(saved),
            wins=len(margins) - losses,
            views=len(margins),
            mean_margin=margins.mean().item(),
            margin_spread=margins.std().item(),
            soft_success=margins[:_LEAST_VALIDATION_VIEWS].sigmoid().mean().item(),
            passed=passed,
        )
        self.record.trials.append(trial)
        if self.best_trial is None or _is_better(trial, self.best_trial):
            self.best, self.best_trial = candidate, trial

    def far_ahead(self, margins: Tensor, spare: float) -> bool:
        """Whether the mean margin clears what the goal needs by `spare` standard deviations, and
        no view came close to losing."""
        spread, mean = torch.std_mean(margins)
        clear = mean > (self.brief.goal_in_deviations + spare) * spread
        return bool(clear and margins.min() > max(spare - 0.4, 0) * spread)

    def gain(self, trial: Trial) -> float:
        """How far the mean margin has risen above the original's. Only poor trials are compared,
        since that costs views."""
        poor = not trial.passed and trial.wins < 0.6 * trial.views
        return trial.mean_margin - self._original_margin if poor else math.inf

    @property
    def outcome(self) -> Tensor:
        """The best picture, or the original if that is better still."""
        harmful = self.best_trial and self.gain(self.best_trial) < 0
        return self.subject.original if harmful else self.best

    @cached_property
    def _original_margin(self) -> float:
        *_, margins = self._validation_margins(self.subject.original, _LEAST_VALIDATION_VIEWS)
        return margins.mean().item()

    @torch.no_grad()
    def _validation_margins(self, row: Tensor, views: int) -> Iterator[Tensor]:
        """All the margins so far, after each batch."""
        margins = row.new_empty(0)
        batch_size = min(2 ** int(math.log2(self.surrogate.batch_size)), _LEAST_VALIDATION_VIEWS)
        for poses in self._validation.batches(views, batch_size):
            logits = self.surrogate(self.subject.view(poses)(row))
            margins = torch.cat([margins, self.goal.margin(logits).amin(0)])
            yield margins

    def state(self) -> dict[str, Any]:
        """Tensors and plain values from which `restore` carries on exactly."""
        return {
            "delta": self.delta,
            "best": self.best,
            "best_trial": self.best_trial and self.record.trials.index(self.best_trial),
            "record": dataclasses.asdict(self.record),
            "finished": self.finished,
            "spoilt_steps": int(self.spoilt_steps),
        }

    def restore(self, state: dict[str, Any]) -> None:
        record = state["record"]
        trials = [Trial(**trial) for trial in record["trials"]]
        self.record = Record(**{**record, "round": Round(**record["round"]), "trials": trials})
        self.delta, self.best, self.finished = state["delta"], state["best"], state["finished"]
        self.spoilt_steps = state["spoilt_steps"]
        self.best_trial = None if state["best_trial"] is None else trials[state["best_trial"]]


def _is_better(trial: Trial, best: Trial) -> bool:
    if trial.passed or best.passed:
        return trial.passed and (not best.passed or trial.delta_e < best.delta_e)
    # The later picture has seen more views, so it loses only by a clear gap.
    return trial.soft_success > best.soft_success - 0.03
