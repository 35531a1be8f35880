import copy
import random

import pytest
import torch
from torch import nn

from anyview.classifier import winograd
from anyview.classifier.winograd import best_tile, use_winograd


def outputs_and_gradients(model, x):
    x = x.clone().requires_grad_()
    y = model(x)
    torch.manual_seed(1)
    return y.detach(), torch.autograd.grad(y, x, torch.randn(y.shape))[0]


def assert_same_as_direct(model, x):
    fast = copy.deepcopy(model.requires_grad_(False))
    use_winograd(fast)
    for got, wanted in zip(*(outputs_and_gradients(m, x) for m in (fast, model)), strict=True):
        assert got.shape == wanted.shape
        assert (got - wanted).norm() < 2e-4 * wanted.norm()
    return fast


@pytest.mark.parametrize("seed", range(40))
def test_any_tile_gives_the_direct_convolution_and_its_gradient(seed, monkeypatch):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    taps = chance.sample([chance.randint(1, 7), chance.randint(2, 7)], 2)
    tile = tuple(chance.randint(1, 6) if k > 1 else 1 for k in taps)
    monkeypatch.setattr(winograd, "best_tile", lambda *_: tile)
    monkeypatch.setattr(winograd, "_CACHED_VALUES", chance.choice([1, 3000, 10**6]))
    padding = [chance.randint(0, k) for k in taps]
    layer = nn.Conv2d(3, chance.randint(1, 5), taps, padding=padding, bias=seed % 3 > 0)
    x = torch.randn(chance.randint(1, 3), 3, chance.randint(7, 20), chance.randint(7, 20))
    assert assert_same_as_direct(layer, x).plans


def test_large_layers_are_tiled_and_may_be_changed_in_place():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(96, 96, 3, padding=1), nn.Hardswish(inplace=True))
    assert list(assert_same_as_direct(model, torch.randn(2, 96, 35, 35))[0].plans) == [(6, 6)]


def test_small_layers_stay_direct():
    assert best_tile(2, (149, 149), (32, 3, 3, 3)) is None
    assert best_tile(2, (4, 4), (16, 16, 3, 3)) is None


@pytest.mark.parametrize(
    "oddity",
    [
        {"stride": 2},
        {"dilation": 2},
        {"groups": 2},
        {"padding": "same"},
        {"padding": 1, "padding_mode": "reflect"},
        {"kernel_size": 9},
    ],
)
def test_other_convolutions_are_left_alone(oddity):
    layer = nn.Conv2d(96, 96, **{"kernel_size": 3} | oddity)
    assert type(assert_same_as_direct(layer, torch.randn(1, 96, 20, 20))) is nn.Conv2d
