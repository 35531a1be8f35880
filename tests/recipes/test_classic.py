"""The classic methods against a linear model, whose best perturbation has a closed form."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from anyview.classifier.surrogate import Surrogate
from anyview.errors import InputError
from anyview.files.models import load_classifier
from anyview.recipes.classic import Classic, Plan, to_8_bits

SIDE = 8
GENERATOR = torch.Generator().manual_seed(0)
WEIGHT = torch.randn(3, SIDE, SIDE, generator=GENERATOR).bfloat16().float()
IMAGES = torch.randint(40, 216, (5, 3, SIDE, SIDE), generator=GENERATOR).byte()
METHODS = ["fgsm", "ifgsm", "pgd", "mifgsm"]


@pytest.fixture(scope="module")
def linear():
    """Class 1 scores WEIGHT . x, and class 0 a constant so high that cross-entropy underflows."""
    layer = nn.Linear(3 * SIDE**2, 2)
    layer.weight.data = torch.stack([0 * WEIGHT, WEIGHT]).flatten(1)
    layer.bias.data = torch.tensor([45.0, 0])
    return Surrogate([load_classifier(nn.Sequential(nn.Flatten(), layer), input_size=SIDE)])


def change(surrogate, plan, images=IMAGES, *, targeted=False):
    classes = functional.one_hot(torch.zeros(len(images), dtype=torch.long), 2).bool()
    device = surrogate.device
    task = Classic(plan, images.to(device), classes.to(device), targeted=targeted)
    return task.run(surrogate).cpu().int() - images


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("eps", "levels"), [(1 / 255, 1), (0.0157, 4), (0.03, 7), (32 / 255, 32)])
def test_linf_reaches_the_corner_and_no_further(linear, method, eps, levels):
    plan = Plan.of(method, "linf", eps, None, None)
    corner = (levels * WEIGHT.sign()).expand_as(IMAGES)
    assert torch.equal(change(linear, plan), corner)
    assert torch.equal(change(linear, plan, targeted=True), -corner)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("eps", [0.3, 0.5])
def test_l2_follows_the_weights_to_the_edge(linear, method, eps):
    torch.manual_seed(0)
    found = change(linear, Plan.of(method, "l2", eps, None, None)).flatten(1) / 255
    assert found.double().norm(dim=1).max() <= eps + 1e-7
    assert (found @ WEIGHT.flatten()).min() > 0.97 * eps * WEIGHT.norm()


def test_pixels_stay_in_range(linear):
    extremes = torch.tensor([1, 254]).view(2, 1, 1, 1).expand(2, 3, SIDE, SIDE).byte()
    found = extremes + change(linear, Plan.of("ifgsm", "linf", 4 / 255, None, None), extremes)
    assert torch.equal(found, (extremes + 4 * WEIGHT.sign()).clamp(0, 255))


def test_a_thin_l2_change_survives_rounding():
    grey = torch.full((1, 3, 100, 100), 128).byte()
    delta = torch.full(grey.shape, 0.2 / 30000**0.5)  # under a third of a level everywhere
    levels = to_8_bits(grey, delta, Plan.of("fgsm", "l2", 0.2, None, None)).int() - 128
    assert 0.99 * 51**2 <= levels.square().sum() <= 51**2


@pytest.mark.parametrize(("levels", "steps"), [(1, 2), (4, 5), (8, 10), (16, 20), (32, 36)])
def test_kurakins_default_steps(levels, steps):
    plan = Plan.of("least-likely", "linf", levels / 255, None, None)
    assert (plan.steps, plan.alpha) == (steps, 1 / 255)


@pytest.mark.parametrize("method", ["ifgsm", "pgd", "mifgsm", "eot"])
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_whatever_is_left_out_lets_the_steps_reach_eps(method, norm):
    for alpha, steps in ((None, None), (None, 2), (0.1 / 255, None)):
        plan = Plan.of(method, norm, 16 / 255, alpha, steps)
        assert plan.alpha * plan.steps * 255 > 15.999


def test_what_rounding_would_erase_is_refused():
    with pytest.raises(InputError, match=r"--eps.*1/255"):
        Plan.of("fgsm", "linf", 0.9 / 255, None, None)
    with pytest.raises(InputError, match=r"--alpha.*erase"):
        Plan.of("ifgsm", "linf", 4 / 255, 0.01 / 255, 10)
