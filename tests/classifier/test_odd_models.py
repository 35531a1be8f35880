"""Each oddity wraps a plain network, whose own logits and gradient are the truth."""

import copy
import functools
import io
import random
import types

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from anyview.classifier.private import frozen_copy
from anyview.classifier.probes import probe_pictures
from anyview.errors import InputError
from anyview.files.models import load_classifier

IMAGES = probe_pictures(20, (16, 16))[8:]


def network(classes=5, channels=3):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        model = nn.Sequential(
            nn.Conv2d(channels, 6, 3),
            nn.BatchNorm2d(6),
            nn.Tanh(),
            nn.Dropout(0.5),
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(96, classes),
        )
    model[-1].weight.data *= 20
    model[-1].bias.data -= model.eval()(IMAGES[:, :channels]).mean(0).detach()
    return model


def load(model, **options):
    return load_classifier(model, **{"input_size": 16, "device": "cpu"} | options)


def margin_gradient(model):
    images = IMAGES.clone().requires_grad_()
    logits = model(images)
    return torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), images)[0]


def cosine(first, second):
    return float(functional.cosine_similarity(first.flatten(), second.flatten(), dim=0))


def by_hand(logits):
    powers = (logits - logits.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


def test_an_ordinary_model_is_left_as_it_is():
    plain = network()
    classifier = load(plain)
    torch.testing.assert_close(classifier.logits(IMAGES), plain(IMAGES))
    assert (classifier.notes, classifier.stochastic) == ([], False)
    assert classifier.labels.names[4] == "class 4"


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: (z, z.sum()),
        lambda z: {"features": z[:, :2], "logits": z},
        lambda z: types.SimpleNamespace(logits=z),
        lambda z: z[:, :, None, None],
        lambda z: z.squeeze(),
        lambda z: z.softmax(1),
        lambda z: z.sigmoid(),
        lambda z: functional.log_softmax(z, dim=-1),
        lambda z: z.exp() / z.exp().sum(1, keepdim=True),
        lambda z: by_hand(z * 1000),
        lambda z: torch.ops.aten.softmax.int(z * 1000, 1),
        lambda z: {"pred": z.argmax(1), "prob": z.softmax(1)},
        lambda z: z * 1000,
        lambda z: z / 1000,
        lambda z: {"probs": nn.Softmax(dim=1)(z * 1000)},
        lambda z: ((z * 1000).softmax(1) + 1e-12).log(),
        lambda z: (z * 1000).softmax(1).log_softmax(1),
        lambda z: functional.pad(z * 1000, (1, 0), value=-1e4).softmax(1)[:, 1:],
    ],
)
def test_any_output_gives_the_plain_classes_and_a_plain_sized_gradient(finish):
    plain = network()
    classifier = load(lambda x: finish(plain(x)))
    classifier.require_gradient()
    expected = plain(IMAGES).argmax(1)
    assert len(expected.unique()) > 1
    assert torch.equal(classifier.logits(IMAGES).argmax(1), expected)
    assert classifier.logits(IMAGES[:1]).shape == (1, 5)
    got, wanted = margin_gradient(copy.deepcopy(classifier.module)), margin_gradient(plain)
    assert cosine(got, wanted) > 0.999
    assert 0.2 < got.norm() / wanted.norm() < 10


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_saturated_softmax_in_torchscript_keeps_its_gradient():
    plain, sharp = network(), network()
    for weight in sharp[-1].parameters():
        weight.data *= 1000
    from torch.jit._trace import trace  # public until torch 2.16, and anyview runs on those too

    classifier = load(trace(sharp.append(nn.Softmax(1)), IMAGES))
    for _ in range(4):  # TorchScript rewrites its graph after a few calls
        assert cosine(margin_gradient(classifier.module), margin_gradient(plain)) > 0.999


def test_saturation_that_cannot_be_undone_is_noted():
    plain = network()
    classifier = load(lambda x: ((1000 * plain(x)).softmax(1) + (900 * plain(x)).softmax(1)) / 2)
    assert any("more robust than it is" in note for note in classifier.notes)


@pytest.mark.parametrize(
    "pack",
    [
        lambda features, z: (features, z),
        lambda features, z: (z, features),
        lambda features, z: {"embedding": features, "classes": z},
        lambda features, z: (features.squeeze(), z.squeeze()),
        lambda features, z: (features, z[..., None, None]),
    ],
)
@pytest.mark.parametrize("classes", [1, 5, 200])
def test_features_are_not_mistaken_for_class_scores(pack, classes):
    plain = network(classes)
    classifier = load(lambda x: pack(plain[:-1](x), plain(x)))
    assert len(classifier.labels) == max(2, classes)
    assert classifier.logits(IMAGES[:1]).shape == (1, max(2, classes))
    assert f"the one {classes} wide" in classifier.notes[0]


def test_labels_choose_between_two_heads():
    plain = network()
    classifier = load(lambda x: (plain(x)[:, :3], plain(x)), labels=list("abcde"))
    torch.testing.assert_close(classifier.logits(IMAGES), plain(IMAGES))


def test_class_indices_are_not_read_as_one_logit():
    plain = network()
    with pytest.raises(InputError, match="class indices, which have no gradient"):
        load(lambda x: plain(x).argmax(1))


def test_a_softmax_that_is_not_the_last_word_is_not_mistaken_for_it():
    plain = network()

    def vote(x):
        return 0.6 * plain(x).softmax(1) + 0.4 * (-plain(x)).softmax(1)

    torch.testing.assert_close(load(vote).logits(IMAGES).softmax(1), vote(IMAGES))


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: z,
        lambda z: z / 30,
        lambda z: z.sigmoid(),
        lambda z: torch.sigmoid(z * 1000)[:, 0],
        lambda z: 1 / (1 + (-z).exp()),
        lambda z: torch.cat([z + 3, 2 * z + 3], 1).softmax(1)[:, 1],
    ],
)
def test_one_output_becomes_two_classes(finish):
    plain = network(classes=1)
    classifier = load(lambda x: finish(plain(x)), labels=["no", "yes"])
    classifier.require_gradient()
    assert torch.equal(classifier.logits(IMAGES).argmax(1), (plain(IMAGES)[:, 0] > 0).long())


def test_grey_and_non_square_input():
    plain = network(channels=1)
    pictures = (probe_pictures(3, (12, 20)) * 255).byte()
    grey = [Image.fromarray(p.permute(1, 2, 0).numpy()).convert("L") for p in pictures]
    expected = plain((torch.tensor(np.stack(grey))[:, None] / 255 - 0.5) / 0.25)
    classifier = load(plain, input_size=(12, 20), mean=0.5, std=0.25)
    torch.testing.assert_close(classifier.logits(pictures / 255), expected, atol=0.05, rtol=0)


def test_a_model_that_flattens_with_view_survives_channels_last():
    plain = network()
    classifier = load(lambda x: plain[-1](plain[:-2](x).view(len(x), -1)))
    module = copy.deepcopy(classifier.module).to(memory_format=torch.channels_last)
    got = module(IMAGES.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(got, plain(IMAGES), atol=1e-4, rtol=0)


class Holder:
    def __init__(self, model):
        self.model = model

    def predict(self, images):
        return self.model.forward(images)


def behind_a_python_module(model):
    namespace = types.ModuleType("zoo")
    namespace.model = model
    return lambda x: namespace.model(x)


class Borrower(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.call = lambda x: model(x)

    def forward(self, images):
        return self.call(images)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: lambda x: model(x),
        lambda model: functools.partial(lambda m, x: m(x), model),
        lambda model: Holder(model).predict,
        nn.DataParallel,
        behind_a_python_module,
        Borrower,
    ],
)
def test_a_model_in_training_mode_is_evaluated_properly_and_never_changed(wrap):
    expected = network()(IMAGES)
    model = network().train()
    before = copy.deepcopy(model.state_dict())
    classifier = load(wrap(model))
    for module in (classifier.module, copy.deepcopy(classifier.module)):
        logits = module(IMAGES.clone().requires_grad_())
        logits.sum().backward()
        torch.testing.assert_close(logits, expected)
    assert all(layer.training for layer in model.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_a_bare_tensor_in_a_closure_gets_no_gradient():
    weight = torch.eye(768, 4, requires_grad=True)
    images = IMAGES.clone().requires_grad_()
    load(lambda x: x.flatten(1) @ weight).module(images).sum().backward()
    assert images.grad.any()
    assert weight.grad is None


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x.half())])
def test_half_precision(wrap):
    model = network().half()
    classifier = load(wrap(model))
    classifier.require_gradient()
    torch.testing.assert_close(classifier.logits(IMAGES), network()(IMAGES), atol=0.03, rtol=0)
    assert model[0].weight.dtype == torch.float16


def test_logits_ignore_the_callers_autocast_and_do_not_depend_on_chunks(monkeypatch):
    plain = network()
    classifier = load(plain)
    monkeypatch.setattr("anyview.classifier.classifier.PIXELS_PER_CHUNK", {"cpu": 5 * 256})
    with torch.autocast("cpu", torch.bfloat16):
        logits = classifier.logits(IMAGES)
    torch.testing.assert_close(logits, plain(IMAGES))


@pytest.mark.parametrize(
    "disturb",
    [
        lambda x: x + 0.01 * torch.randn_like(x),
        lambda x: x.flip(3) if random.random() < 0.5 else x,
        lambda x: x * np.random.uniform(0.9, 1),
        lambda x: x * np.random.default_rng().uniform(0.9, 1),
    ],
)
def test_randomness_is_noticed_and_the_global_generators_are_left_alone(disturb):
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())

    plain, before = network(), states()
    classifier = load(lambda x: plain(disturb(x)))
    classifier.require_gradient()
    assert classifier.stochastic
    assert states() == before


def through_pillow(images):
    pictures = []
    for pixels in (images * 255).permute(0, 2, 3, 1).numpy().astype(np.uint8):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
        pictures.append(np.asarray(Image.open(file)))
    return torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize(
    "step",
    [
        lambda x: (x * 31).round() / 31,
        lambda x: (x * 63).floor_() / 63,
        lambda x: x * 255 // 4 / 64,
        lambda x: (x * 255).to(torch.uint8).float() / 255,
        lambda x: (x * 255).byte() / 255,
        lambda x: ((x * 255).byte() >> 2) / 64,
        through_pillow,
    ],
)
def test_steps_with_no_gradient_are_passed_straight_through(step):
    plain = network()
    classifier = load(lambda x: plain((step(x) - 0.5) / 0.8))
    classifier.require_gradient()
    assert "straight through" in classifier.notes[-1]
    got = classifier.module(IMAGES.clone().requires_grad_())
    torch.testing.assert_close(got, plain((step(IMAGES) - 0.5) / 0.8))
    truth = margin_gradient(lambda x: plain((x - 0.5) / 0.8))
    assert (margin_gradient(classifier.module) - truth).norm() < 0.15 * truth.norm()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: lambda x: m(x).detach(),
        lambda m: lambda x: m(x.detach()),
        lambda m: torch.no_grad()(m),
        lambda m: torch.inference_mode()(m),
        lambda m: lambda x: m(x).detach().numpy(),
        lambda m: lambda x: functional.one_hot(m(x).argmax(1), 5).float(),
        lambda m: lambda x: m(x * 0),
        lambda m: lambda x: m(x + (x * 0).sqrt()),
        lambda m: lambda x: m(through_pillow(x).flip(1)),
        lambda m: lambda x: m(through_pillow(x).roll(2, 3)),
    ],
)
def test_no_sound_gradient_is_an_error_but_the_model_can_be_evaluated(wrap):
    classifier = load(wrap(network()))
    assert classifier.logits(IMAGES).shape == (12, 5)
    with pytest.raises(InputError, match="no gradient"):
        classifier.require_gradient()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (network(), {"input_size": None}, "--input-size"),
        (network(), {"input_size": 0}, "--input-size"),
        (network(), {"input_size": 2}, "fails on 2x2"),
        (network(), {"labels": ["a", "b"]}, "2 names.*5 classes"),
        (network(), {"mean": 0.5}, "--std"),
        (network(), {"mean": [0.5, 0.5], "std": 1}, "--mean"),
        (network(), {"mean": 0.5, "std": 0}, "--std"),
        (network(), {"mean": 120, "std": 60}, "255"),
        (network(), {"device": "cuda:99"}, "--device"),
        (network(), {"device": "gpu"}, "--device"),
        (network()[:2], {}, r"shape \[8, 6, 14, 14\]"),
        (lambda x: x.mean((2, 3)) * torch.nan, {}, "NaN"),
        (None, {}, "--model"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(InputError, match=message):
        load(model, **options)


def test_nan_on_later_images_is_an_error():
    classifier = load(lambda x: (x.mean((2, 3)) - 0.01).log())
    with pytest.raises(InputError, match="NaN"):
        classifier.logits(torch.zeros(1, 3, 16, 16))


@pytest.mark.parametrize(("classes", "rifle"), [(1000, 764), (1001, 765)])
def test_imagenet_sized_models_get_its_names(classes, rifle):
    assert load(network(classes)).labels.find("rifle", "--target") == rifle


def test_fingerprint_follows_weights_and_preprocessing():
    changed = network()
    changed[0].weight.data[3, 1, 1, 1] += 1e-4
    variants = [
        load(network()),
        load(changed),
        load(network(), mean=0.5, std=0.5),
        load(network(), input_size=20),
    ]
    assert len({classifier.fingerprint for classifier in variants}) == 4
    assert load(network().train()).fingerprint == variants[0].fingerprint


def test_plain_tensor_attributes_follow_the_copy_to_its_device():
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].mean = torch.zeros(2)
    assert frozen_copy(model, torch.device("meta"))[0].mean.is_meta and model[0].mean.is_cpu
