import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from anyview.classifier import defences
from anyview.classifier.probes import probe_pictures
from anyview.errors import InputError
from anyview.files.models import load_classifier

IMAGES = probe_pictures(4, (40, 48))


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 40 * 48, 4))
    return load_classifier(model, input_size=(40, 48), device="cpu")


def test_jpeg_matches_a_saved_file_and_passes_the_gradient_unchanged(tmp_path):
    pixels = (IMAGES[0] * 255).round().byte().permute(1, 2, 0).numpy()
    Image.fromarray(pixels).save(tmp_path / "picture.jpg", quality=40)
    expected = torch.tensor(np.array(Image.open(tmp_path / "picture.jpg"))).permute(2, 0, 1) / 255
    images = IMAGES.clone().requires_grad_()
    result = defences.jpeg_round_trip(images, 40)
    assert torch.equal(result[0], expected)
    assert torch.equal(torch.autograd.grad(result, images, IMAGES)[0], IMAGES)


def test_bit_depth():
    result = defences.BitDepth(2)(torch.tensor([0.1, 0.2, 0.6, 0.9]))
    torch.testing.assert_close(result, torch.tensor([0, 1 / 3, 2 / 3, 1]))


def test_noise_has_the_stated_deviation():
    noisy = defences.RandomNoise(0.05)(torch.full((8, 3, 40, 40), 0.5))
    assert float(noisy.std()) == pytest.approx(0.05, rel=0.05)


def test_resize_pad_covers_its_range_of_scales_image_by_image():
    torch.manual_seed(0)
    result = defences.RandomResizePad(0.5)(torch.ones(200, 1, 40, 40))
    sides = result.sum((1, 2, 3)).sqrt().round()
    assert set(sides.tolist()) == set(range(20, 41))


def test_crop_shows_every_window_of_the_stated_size():
    torch.manual_seed(0)
    result = defences.RandomCrop(0.75)(torch.arange(40.0).expand(200, 1, 40, 40))[:, 0, 0]
    assert set(result[:, 0].round().tolist()) == set(range(11))
    torch.testing.assert_close(result[:, -1] - result[:, 0], torch.full((200,), 29.0))


@pytest.mark.parametrize(
    ("spec", "random"),
    [
        ("jpeg:75", False),
        ("bits:4", False),
        ("resize-pad", True),
        ("noise:0.05", True),
        ("jpeg, crop:0.9", True),
    ],
)
def test_defended_classifiers_have_gradients_and_declare_their_randomness(classifier, spec, random):
    plain = classifier.logits(IMAGES)
    defended = defences.defend(classifier, spec)
    defended.require_gradient()
    first, second = defended.logits(IMAGES), defended.logits(IMAGES)
    assert defended.stochastic == random == (not torch.equal(first, second))
    assert not torch.equal(first, plain)
    assert defended.fingerprint != classifier.fingerprint
    assert torch.equal(classifier.logits(IMAGES), plain)


@pytest.mark.parametrize(
    "spec", ["blur", "", "jpeg:0", "jpeg:x", "bits:2.5", "crop:1", "noise:nan"]
)
def test_bad_specs(classifier, spec):
    with pytest.raises(InputError, match=f"--defence '?{spec}"):
        defences.defend(classifier, spec)
