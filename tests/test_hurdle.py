import numpy as np
import pytest

from anyview.recipes.hurdle import Hurdle


def verdicts(goal, gradient_views, success, tries=400):
    """The share of pictures with that true success that pass, and the mean views spent."""
    hurdle, random = Hurdle(goal, gradient_views), np.random.default_rng(0)
    passes, spent = [], []
    for _ in range(tries):
        losses = np.cumsum(random.random(hurdle.most_views) > success)
        for views in range(32, hurdle.most_views + 1):
            passed = hurdle.cleared(losses[views - 1], views)
            if passed or hurdle.out_of_reach(losses[views - 1], views):
                break
        passes.append(passed)
        spent.append(views)
    return np.mean(passes), np.mean(spent)


@pytest.mark.parametrize("gradient_views", [64, 600, 6000])
@pytest.mark.parametrize("goal", [0.9, 0.95, 0.99])
def test_a_picture_with_three_times_the_failures_seldom_passes(goal, gradient_views):
    passed, spent = verdicts(goal, gradient_views, 1 - 3 * (1 - goal))
    assert passed < 0.03
    assert spent < 100


def test_a_short_run_passes_only_with_no_failure():
    passed, _ = verdicts(0.95, 64, 0.985)
    assert passed == pytest.approx(0.985**64, abs=0.06)


def test_after_a_long_run_a_stray_failure_does_not_cost_another_round():
    passed, spent = verdicts(0.95, 600, 0.985)
    assert passed > 0.9
    assert spent < 120


def test_a_goal_of_one_allows_no_failure():
    hurdle = Hurdle(1.0, 6000)
    assert hurdle.out_of_reach(1, 999)
    assert hurdle.cleared(0, 1000) and not hurdle.cleared(0, 999)
