"""The default recipe: few views a step, a ball in CIELAB, and a smoothed backward pass."""

import math
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from anyview.budget import LabBall, PrintableBall
from anyview.classifier.surrogate import Surrogate
from anyview.goal import Goal
from anyview.recipes.revisits import HardPoses
from anyview.recipes.rounds import Brief, Round, Search, Trial
from anyview.scene import Poses
from anyview.step import Steepest
from anyview.subject.base import Subject

_FIRST_ROUND_VIEWS = {"image": 200, "object": 400, "patch": 1000}
_QUICK_TRY_VIEWS = 64  # enough for most images, where the budget is given
_FIRST_DISTANCE = {"image": 1.6, "object": 5.0}
# Steps are in proportion to the budget, or to this where a budget may be too loose to bind.
_WIDEST_SCALE = {"image": 5.0, "object": 10.0, "patch": 20.0}
_LEAST_DISTANCE = 0.1
_CLOSE_ENOUGH = 1.2  # the search ends when a pass and a failure are within this ratio
_MEASURE_EVERY = 25
_STRIDE = 4.3  # a round's first step, as a share of the budget, times the root of its length
_GENTLE_STRIDE = 0.3
_LEAST_MOVES = 200  # a round with more steps than this takes several of them at once
_MOST_AT_ONCE = 8
# Short of the goal, at most, for a round of polish: as a share, or in deviations of the margin.
_NEARLY, _NEARLY_IN_DEVIATIONS = 0.07, 0.93
_FAR_SHORT = 0.3  # of the goal
_WINNING_STREAK = 30
_HURRY = 5
_LENIENT_GOAL = 0.95  # and below: a few rare poses may stay lost
_REVISIT_ABOVE = 0.6  # live success; below it, hard poses are common enough
_TRIES_BEFORE_REVISITS = {"image": 1, "object": 0, "patch": math.inf}  # at one distance
_SHARPENING = 0.87  # smoothing is biased, so each longer try at one distance uses less
_LEAST_GAIN = 0.5  # in mean margin; below it, long steps on a smoothed gradient lead nowhere


class Tuned(Search):
    budget: LabBall
    step: Steepest
    confidence = 3.0
    first_softness = 0.3

    def __init__(self, subject: Subject, surrogate: Surrogate, goal: Goal, brief: Brief) -> None:
        super().__init__(subject, surrogate, goal, brief)
        self.views_per_step = min(2, brief.max_views)
        self.budget = LabBall(subject.original, 0, subject.weights)
        if gamut := subject.gamut:
            self.budget = PrintableBall(subject.original, 0, subject.weights, subject.given, gamut)
        self.step = Steepest(subject.weights, 0.8, subject.precondition)
        # Views blur the canvas and show more than its free part, so delta_e is less than the
        # length of the change. This ratio is measured as the run goes.
        self._visible_share = 1.0
        self._hard = HardPoses(torch.empty(0, subject.scene.dimensions), torch.empty(0))

    def prepare_step(self) -> Poses:
        record = self.record
        spare = max(1, record.round.steps // _LEAST_MOVES)
        left = min(record.round.steps - record.round_step, self.steps_left)
        self._at_once = min(2 ** int(math.log2(spare)), _MOST_AT_ONCE, left)
        if record.steps in (3, 10) or record.steps % _MEASURE_EVERY == _MEASURE_EVERY - 1:
            self._measure_visible_share()
        self.budget.radius = record.round.knob / self._visible_share
        progress = record.round_step / record.round.steps
        # Longer rounds take shorter steps, and so average over more views.
        first_step = min(0.7, _STRIDE / math.sqrt(record.round.steps))
        first_step *= math.sqrt(self._at_once)  # the length of so many unrelated steps, summed
        stalled = self._stalled()
        first_step *= _GENTLE_STRIDE if record.round.polish or stalled else 1
        scale = min(self.budget.radius, _WIDEST_SCALE[self.subject.kind])
        self.step_size = scale * first_step * (1 + math.cos(math.pi * progress)) / 2
        repeats = sum(trial.knob == record.round.knob for trial in record.trials)
        self.softness = 0 if stalled else self.first_softness * _SHARPENING**repeats
        first = self.gradient_views - record.revisits
        self._poses = self._training[range(first, first + self._at_once * self.views_per_step)]
        self._revisited: dict[int, int] = {}
        due = repeats >= _TRIES_BEFORE_REVISITS[self.subject.kind]
        self._revisits = due and self.views_per_step > 1
        self._hard.stubborn = self._revisits and repeats > 0
        if self._revisits and self.live_success >= _REVISIT_ABOVE:
            self._poses, self._revisited = self._hard.revisit(self._poses)
        return self._poses

    def review(self, margins: Tensor, gradient: Tensor) -> None:
        if self._revisits:
            margins = margins.cpu()
            self._hard.note(self._poses, margins[0], self._revisited)
            margins[0, list(self._revisited)] = math.nan
            self.record.revisits += len(self._revisited)
        super().review(margins, gradient)

    def pace(self) -> int:
        """Once views keep winning, only the decay of the step is still worth waiting for."""
        recent = self.latest_margins(_WINNING_STREAK)
        own_views = self.record.round_step * self.views_per_step >= _WINNING_STREAK
        hard = self._revisits and (self._hard.stubborn or (self._hard.margins < 0).any())
        easy = own_views and (not hard or self.brief.goal <= _LENIENT_GOAL)
        hurry = easy and self.far_ahead(torch.tensor(recent), 0.2)
        return self._at_once * (_HURRY if hurry else 1)

    def _stalled(self) -> bool:
        trials = self.record.trials
        return bool(trials) and self.gain(trials[-1]) < _LEAST_GAIN

    def candidate(self) -> Tensor:
        self._measure_visible_share()
        length = self.budget.length(self.delta).item() * self._visible_share
        scale = self.record.round.knob / max(length, 1e-6)
        row = self.budget.apply(self.delta * min(scale, 1.1)).clamp(0, 1)
        return self.subject.gamut.nearest(row) if self.subject.gamut else row

    def _measure_visible_share(self) -> None:
        length = self.budget.length(self.delta).item()
        if length > 1e-3:
            self._visible_share = max(0.02, self.distance(self.budget.apply(self.delta)) / length)

    def next_round(self) -> Round | None:
        distance = self._next_distance() if self.brief.minimise else self._whole_budget()
        if distance is None:
            return None
        trials = self.record.trials
        if trials and trials[-1].knob == distance:
            steps, polish = self._another_try(trials[-1])
        else:
            steps, polish = self._first_try_steps(), False
        # Leave enough for a longer round than this, or nothing.
        spare = 0.5 if polish or self.brief.minimise else 1.5
        steps = steps if self.steps_left >= (1 + spare) * steps else self.steps_left
        return Round(distance, steps, polish)

    @property
    def _usual_steps(self) -> int:
        return _FIRST_ROUND_VIEWS[self.subject.kind] // self.views_per_step

    def _first_try_steps(self) -> int:
        if self.subject.kind == "image" and not self.brief.minimise:
            return _QUICK_TRY_VIEWS // self.views_per_step
        return round(self._usual_steps * 1.2 ** len(self.record.trials))

    def _another_try(self, failed: Trial) -> tuple[int, bool]:
        """The steps of a round at the same distance, and whether it is one of polish."""
        success, so_far = failed.wins / failed.views, self.gradient_views // self.views_per_step
        # A bold round that is shorter than the run so far would only undo it.
        may_polish = not self.record.round.polish or self.steps_left < so_far
        near = NormalDist().cdf(self.brief.goal_in_deviations - _NEARLY_IN_DEVIATIONS)
        if may_polish and success >= min(self.brief.goal - _NEARLY, near):
            return max(self._usual_steps, so_far) // 2, True
        return (4 if success < _FAR_SHORT * self.brief.goal else 2) * so_far, False

    def _whole_budget(self) -> float | None:
        return None if self.best_trial and self.best_trial.passed else self.brief.ceiling

    def _next_distance(self) -> float | None:
        trials, best, ceiling = self.record.trials, self.best_trial, self.brief.ceiling
        if best is None:
            return min(_FIRST_DISTANCE[self.subject.kind], ceiling)
        if not best.passed:
            return min(trials[-1].knob * _within(self._growth(trials[-1]), 1.1, 2), ceiling)
        # Failures before the first pass say little, since the picture has improved since.
        first_pass = next(index for index, trial in enumerate(trials) if trial.passed)
        failures = [t.knob for t in trials[first_pass:] if not t.passed and t.knob < best.knob]
        if failures:
            close = best.knob <= _CLOSE_ENOUGH * max(failures)
            return None if close else math.sqrt(best.knob * max(failures))
        smaller = best.knob * _within(self._growth(best), 0.5, 0.85)
        return smaller if smaller >= _LEAST_DISTANCE and best is trials[-1] else None

    def _growth(self, trial: Trial) -> float:
        """The factor on the distance that should bring the margins' lower tail up to zero."""
        wanted = self.brief.goal_in_deviations + 0.4
        reached = trial.mean_margin / max(trial.margin_spread, 1e-6)
        if not trial.passed:  # a few hard poses make the tail longer than a Gaussian's
            reached = min(reached, NormalDist().inv_cdf((trial.wins + 0.5) / (trial.views + 1)))
        return math.exp(_within((wanted - reached) / 4, -1, 1))

    def state(self) -> dict[str, Any]:
        own = self._visible_share, self.step.typical_square, self._hard.shares, self._hard.margins
        return {**super().state(), "tuned": own}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._visible_share, self.step.typical_square, *hard = state["tuned"]
        self._hard = HardPoses(*(tensor.cpu() for tensor in hard))


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
