import copy

import pytest
import timm
import torch
import toy
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from anyview import load_classifier
from anyview.classifier.fast import Rewrite, speed_up
from anyview.classifier.fast import respond as logits_and_gradient
from anyview.classifier.packing import can_pack
from anyview.classifier.smoothing import SmoothedBackward
from anyview.classifier.surrogate import Surrogate

EXAMPLE = toy.picture()[None] / 255


def trained_looking(model):
    torch.manual_seed(0)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in layer.weight, layer.bias, layer.running_mean, layer.running_var:
                nn.init.uniform_(values, 0.5, 1.5)
    return model.eval().requires_grad_(False)


def norms(model):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())


@pytest.mark.parametrize("name", ["resnet10t", "test_efficientnet"])
@pytest.mark.parametrize(
    ("threads", "vectors", "winograd"),
    [(2, "AVX2", True), (8, "AVX2", False), (2, "AVX512", False)],
)
def test_batch_norm_is_folded_in_a_copy_that_agrees(name, threads, vectors, winograd, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    model = trained_looking(timm.create_model(name))
    before = copy.deepcopy(model.state_dict())
    fast = speed_up(model, EXAMPLE, bfloat16=False)
    packed = not winograd and can_pack(EXAMPLE.device)
    assert fast.rewrite == Rewrite(True, True, winograd=winograd, packed=packed)
    assert norms(fast.module) == 0 < norms(model)
    unseen = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(fast(unseen), model(unseen), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(model.state_dict(), before)


class Awkward(nn.Module):
    """Its first convolution also feeds a shortcut, and `view` refuses channels-last."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1)
        self.first_norm, self.second_norm = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.head = nn.Linear(4 * 30 * 30, 3)

    def forward(self, x):
        x = self.first(x)
        x = x + self.second_norm(self.second(self.first_norm(x).relu()))
        return self.head(x.view(len(x), -1))


def test_only_the_safe_rewrites_are_kept():
    model = trained_looking(Awkward())
    fast = speed_up(model, EXAMPLE, bfloat16=False)
    assert fast.rewrite == Rewrite(folded=True)
    assert norms(fast.module) == 1
    torch.testing.assert_close(fast(EXAMPLE), model(EXAMPLE), atol=1e-4, rtol=1e-4)


def test_a_rewrite_that_changes_the_answers_is_dropped():
    model = trained_looking(toy.network())
    model[1].register_forward_hook(lambda layer, inputs, output: output.square())
    fast = speed_up(model, EXAMPLE, bfloat16=False)
    assert not fast.rewrite.folded
    torch.testing.assert_close(fast(EXAMPLE), model(EXAMPLE), atol=1e-3, rtol=1e-4)


def test_bfloat16_is_used_when_asked_for_and_close():
    model = trained_looking(timm.create_model("resnet10t"))
    fast = speed_up(model, EXAMPLE, bfloat16=True)
    assert fast.rewrite.folded and fast.rewrite.channels_last and fast.rewrite.bfloat16
    images = EXAMPLE.clone().requires_grad_()
    with SmoothedBackward(torch.tensor([0.3])):
        logits = fast(images)
    logits[0, 0].backward()
    assert 0 < (logits - model(EXAMPLE)).norm() < 0.05 * logits.norm()
    assert images.grad.isfinite().all() and images.grad.any()


class Touchy(nn.Module):
    """Its ReLUs sit so near zero that rounding flips many, as in a deep network."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 3, 1)
        self.convolution.weight.data = torch.eye(3).view(3, 3, 1, 1) / 4
        self.convolution.bias.data.fill_(16)

    def forward(self, x):
        means = (self.convolution(x).float() - 16.125).relu().mean((2, 3))
        return means + torch.arange(3)


def test_bfloat16_is_kept_when_it_only_flips_relus():
    model = Touchy().requires_grad_(False)
    example = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    fast = speed_up(model, example, bfloat16=True)
    gradients = (logits_and_gradient(network, example)[1] for network in (fast, model))
    assert fast.rewrite.bfloat16 and functional.cosine_similarity(*gradients, dim=0) < 0.8


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


class Masked(nn.Module):
    """An infinite entry leaves a channel with no spread to smooth by."""

    def forward(self, x):
        return x.masked_fill(torch.eye(32, dtype=torch.bool), -torch.inf).relu()


@pytest.mark.parametrize(
    "awkward", [Checkpointed(toy.network()), nn.Sequential(Masked(), toy.network())]
)
def test_a_network_that_cannot_be_smoothed_keeps_its_exact_gradient(awkward):
    surrogate = Surrogate([load_classifier(m, input_size=32) for m in (awkward, toy.network())])

    def gradient(member, softness):
        images = EXAMPLE.clone().requires_grad_()
        return torch.autograd.grad(
            surrogate(images, torch.tensor([softness]))[member, 0, 0], images
        )[0]

    assert torch.equal(gradient(0, 0.3), gradient(0, 0))
    assert not torch.equal(gradient(1, 0.3), gradient(1, 0))


def in_place(x):
    x.relu_()
    return x


ACTIVATIONS = [
    functional.relu,
    torch.relu,
    in_place,
    nn.ReLU(inplace=True),
    nn.ReLU6(inplace=True),
    functional.relu6,
    nn.Hardtanh(-2, 3),
    nn.LeakyReLU(0.2, inplace=True),
    functional.leaky_relu,
    nn.SiLU(inplace=True),
]


def respond(activation, x, softness):
    x = x.clone().requires_grad_()
    with SmoothedBackward(torch.tensor(softness)):
        result = activation(x * 1)
    return result, torch.autograd.grad(result.sum(), x)[0]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_smoothing_changes_only_the_backward_pass(activation):
    x = 4 * torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    result, derivative = respond(activation, x, [0.3, 0.3])
    assert torch.equal(result, activation(x.clone()))
    leaf = x.clone().requires_grad_()
    (exact,) = torch.autograd.grad(activation(leaf * 1).sum(), leaf)
    order = x[0, 0].flatten().argsort()
    soft_steps, exact_steps = (d[0, 0].flatten()[order].diff().max() for d in (derivative, exact))
    assert soft_steps < 0.8 * exact_steps
    torch.testing.assert_close(respond(activation, x, [0.0, 0.0])[1], exact, atol=2e-3, rtol=0)


def test_smoothing_ignores_the_scale_of_each_channel_and_view():
    x = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    scales = torch.tensor([[1, 100, 0.01], [5, 1, 1]]).view(2, 3, 1, 1)
    derivatives = [respond(torch.relu, values, [0.3, 0.0])[1] for values in (x, x * scales)]
    torch.testing.assert_close(*derivatives)
    torch.testing.assert_close(derivatives[0][1], (x[1] > 0).float())


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1, ceil_mode=True)])
def test_a_max_pool_shares_its_gradient_by_softmax(pool):
    x = torch.randn(1, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    result, derivative = respond(pool, x, [0.5])
    assert torch.equal(result, pool(x))
    width = 0.5 * x.std((2, 3), correction=0, keepdim=True)
    window = pool.kernel_size, pool.stride, pool.padding, pool.ceil_mode
    soft_maximum = width * functional.avg_pool2d((x.requires_grad_() / width).exp(), *window).log()
    torch.testing.assert_close(derivative, torch.autograd.grad(soft_maximum.sum(), x)[0])
    _, mixed = respond(pool, x.detach().repeat(2, 1, 1, 1), [0.5, 0.0])
    torch.testing.assert_close(mixed[1:], torch.autograd.grad(pool(x).sum(), x)[0])


@pytest.mark.parametrize("stride", [1, 2])
def test_an_average_pool_keeps_its_exact_gradient(stride):
    x = torch.randn(2, 3, 7, 9, generator=torch.Generator().manual_seed(0))

    def pool(x):
        return functional.avg_pool2d(x, kernel_size=3, stride=stride, padding=1).sin()

    result, derivative = respond(pool, x, [0.3, 0.3])
    assert torch.equal(result, pool(x))
    torch.testing.assert_close(
        derivative, torch.autograd.grad(pool(x.requires_grad_()).sum(), x)[0]
    )


def test_attention_passes_less_gradient_to_queries_and_keys_only():
    parts = torch.randn(3, 1, 2, 5, 4, generator=torch.Generator().manual_seed(0))

    def attend(x):
        return functional.scaled_dot_product_attention(*x).square()

    (result, soft), (expected, exact) = (respond(attend, parts, [s]) for s in (1.0, 0.0))
    assert torch.equal(result, expected)
    torch.testing.assert_close(soft, exact * torch.tensor([0.5, 0.5, 1]).view(3, 1, 1, 1, 1))


@pytest.mark.parametrize("gelu", [nn.GELU(), nn.GELU("tanh")])
def test_a_gelu_branch_passes_less_gradient_than_its_shortcut(gelu):
    x = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0))
    result, derivative = respond(lambda x: x + gelu(x), x, [0.5, 0.0])
    assert torch.equal(result, x + gelu(x))
    (branch,) = torch.autograd.grad(gelu(x.requires_grad_()).sum(), x)
    torch.testing.assert_close(derivative, 1 + branch * torch.tensor([0.5, 1]).view(2, 1, 1))
