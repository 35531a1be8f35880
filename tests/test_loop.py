"""The loop against the closed-form optima of a linear model."""

import pytest
import torch
from skimage import color
from torch import nn
from torch.nn import functional

from anyview import load_classifier, step
from anyview.budget import L2Ball, LabBall, LinfBall
from anyview.classifier.surrogate import Surrogate
from anyview.goal import INSATIABLE, Goal
from anyview.loop import Task, optimise
from anyview.scene import Frame, View

GREY = torch.full((1, 3, 4, 4), 0.5)


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setattr("anyview.classifier.surrogate.has_bfloat16", lambda device: False)


def linear(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
    nn.init.normal_(model[1].weight)
    return model, (model[1].weight[1] - model[1].weight[0]).detach().view(GREY.shape)


class Plain(Task):
    def __init__(self, budget, step_rule, size, steps, target=1):
        self.budget, self.step, self.step_size, self.steps = budget, step_rule, size, steps
        wanted = functional.one_hot(torch.tensor([target]), 2).bool()
        self.goal = Goal.of(wanted, targeted=True, confidence=INSATIABLE)
        self.delta = torch.zeros_like(GREY)

    def draw(self):
        return View(Frame)

    def review(self, margins, gradient):
        self.steps -= 1
        self.finished = not self.steps


def solve(models, *tasks):
    classifiers = [load_classifier(model, input_size=4, device="cpu") for model in models]
    return len(list(optimise(Surrogate(classifiers), tasks)))


def test_tasks_share_batches_and_each_reaches_its_own_optimum():
    model, slope = linear(0)
    box = Plain(LinfBall(GREY, 0.1), step.sign, 0.03, steps=4)
    ball = Plain(L2Ball(GREY, 0.3), step.normalised, 0.1, steps=7, target=0)
    assert solve([model], box, ball) == 7
    torch.testing.assert_close(box.delta, 0.1 * slope.sign())
    torch.testing.assert_close(ball.delta, -0.3 * slope / slope.norm())


def test_lab_ball_reaches_the_weighted_optimum():
    model, slope = linear(1)
    weights = torch.linspace(1, 4, 16).view(1, 1, 4, 4) / 40
    task = Plain(LabBall(GREY, 0.5, weights), step.Steepest(weights, memory=0.9), 0.2, steps=30)
    solve([model], task)
    lab = color.rgb2lab(GREY[0, :, 0, 0].double().numpy())
    nudges = 1e-3 * torch.eye(3).double().numpy()
    jacobian = torch.tensor(color.lab2rgb(lab + nudges) - color.lab2rgb(lab - nudges)).float()
    best = torch.einsum("lc,nchw->nlhw", jacobian, slope) / weights
    best *= 0.5 / (best.square() * weights).sum().sqrt()
    torch.testing.assert_close(task.delta, best, atol=0.02, rtol=0)


def test_an_ensemble_follows_the_mean_of_its_members_losses():
    (first, first_slope), (second, second_slope) = linear(2), linear(3)
    task = Plain(L2Ball(GREY, 0.1), step.normalised, 0.1, steps=1)
    task.goal = Goal.of(task.goal.wanted, targeted=True)
    solve([first, second], task)
    misses = [model(GREY).softmax(1)[0, 0].item() for model in (first, second)]
    expected = misses[0] * first_slope + misses[1] * second_slope
    torch.testing.assert_close(task.delta, 0.1 * expected / expected.norm())


@pytest.mark.parametrize("targeted", [True, False])
def test_the_loss_is_minus_log_probability_of_the_wanted_classes(targeted):
    logits = 3 * torch.randn(4, 5, generator=torch.Generator().manual_seed(0))
    marked = torch.tensor([True, False, True, False, False])
    goal = Goal.of(marked.expand(4, 5), targeted=targeted)
    wanted = marked if targeted else ~marked
    torch.testing.assert_close(goal.loss(logits), -logits.softmax(1)[:, wanted].sum(1).log())
    assert torch.equal(goal.margin(logits) > 0, wanted[logits.argmax(1)])


def loss_gradient(logits, wanted, softness):
    logits = torch.tensor([logits], requires_grad=True)
    loss = Goal.of(torch.tensor([wanted]), targeted=True).loss(logits, softness)
    return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0][0]


def test_softness_spreads_the_push_over_the_rivals_of_a_lost_view_only():
    wanted, soft = [True, False, False, False], torch.tensor([1.0])
    lost = [-20.0, 20, 0, -torch.inf]
    exact_loss, exact = loss_gradient(lost, wanted, None)
    soft_loss, spread = loss_gradient(lost, wanted, soft)
    assert soft_loss == exact_loss
    torch.testing.assert_close(exact, torch.tensor([-1.0, 1, 0, 0]))
    torch.testing.assert_close(spread, torch.tensor([-1, 0.5, 0.5, 0]))
    torch.testing.assert_close(loss_gradient(lost, wanted, 0 * soft)[1], exact)
    won = [loss_gradient([9.0, 2, 0, -3], wanted, s)[1] for s in (None, soft)]
    torch.testing.assert_close(*(gradient / gradient[0] for gradient in won), atol=2e-3, rtol=0)


def test_softness_changes_nothing_against_one_true_class():
    task = [0.0, 9, 2], [True, False, True]
    torch.testing.assert_close(*(loss_gradient(*task, s) for s in (None, torch.tensor([0.3]))))
