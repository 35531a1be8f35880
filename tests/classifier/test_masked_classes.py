"""A model that switches classes off must fall as the same model without them does."""

import pytest
import torch
import toy
from PIL import Image
from torch import nn

import anyview
from anyview.classifier.fast import respond
from anyview.classifier.masks import in_play, switched_off
from anyview.scene import Affine, Noise, Scene

OFF = 10  # on each side of the toy's own classes
LIVE = range(OFF, OFF + toy.CLASSES)
FILLS = [-100.0, -1e4, -1e9, torch.finfo().min, -torch.inf]
GENTLE = Scene(Affine(scale=(1, 1.2), rotation=(-10, 10)), Noise(sigma=(0, 0.02)))


class Masked(nn.Module):
    def __init__(self, fill):
        super().__init__()
        self.body, self.fill = toy.network(), fill

    def forward(self, images):
        return nn.functional.pad(self.body(images), (OFF, OFF), value=self.fill)


def load(model):
    return anyview.load_classifier(model, input_size=toy.SIZE)


@pytest.mark.parametrize("fill", FILLS)
def test_the_attack_is_as_strong(fill):
    classifier = load(Masked(fill))
    assert classifier.module.scale == 1
    assert classifier.switched_off == set(range(2 * OFF + toy.CLASSES)) - set(LIVE)
    options = {"scene": GENTLE, "budget": 8, "max_views": 120, "eval_views": 40}
    result = anyview.robust_image(toy.picture(), model=classifier, target=OFF + 2, **options)
    assert result.adversariality >= 0.95


@pytest.mark.parametrize("fill", FILLS)
def test_rewrites_are_checked_on_the_live_classes(fill):
    picture = toy.picture()[None] / 255
    torch.testing.assert_close(respond(Masked(fill), picture), respond(toy.network(), picture))


def test_huge_logits_behind_a_mask_are_still_rescaled():
    masked, plain = Masked(-1e9), toy.network()
    scale = load(lambda x: 1000 * plain(x)).module.scale
    assert load(lambda x: 1000 * masked(x)).module.scale == scale < 1


def test_masks_may_be_added_and_mixed():
    logits = 3 * torch.randn(4, 12, generator=torch.Generator().manual_seed(0))
    mask = torch.tensor([0, 0, -1e4, -1e4, -1e9, -torch.inf]).repeat(2)
    assert torch.equal(in_play(logits + mask), (mask == 0).expand(4, -1))


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize("gain", [0.01, 5, 1000])
def test_ordinary_logits_are_all_in_play(classes, gain):
    logits = gain * torch.randn(2, classes, generator=torch.Generator().manual_seed(0))
    assert in_play(logits).all()


def test_a_top_5_output_rules_no_class_out():
    logits = torch.randn(2, 100, generator=torch.Generator().manual_seed(0))
    logits = logits.where(logits >= logits.topk(5).values[:, -1:], -1e9)
    assert in_play(logits).sum(1).tolist() == [5, 5] and not switched_off(logits)


@pytest.mark.parametrize("how", [{"target": "random"}, {"method": "least-likely"}])
def test_attack_draws_only_live_targets(how):
    images = torch.stack([toy.picture(seed=seed) for seed in range(12)])
    model = Masked(-1e4)
    data = images, model(images / 255).argmax(1)
    options = {"method": "ifgsm", "eps": "64/255", "input_size": toy.SIZE} | how
    assert anyview.attack(data, model=model, **options).results[-1]["adversariality"] > 0.8


def test_a_study_draws_only_live_targets(tmp_path):
    rows = []
    for seed in range(4):
        file = tmp_path / f"{seed}.png"
        Image.fromarray(toy.picture(seed=seed).permute(1, 2, 0).numpy()).save(file)
        rows.append({"file": str(file), "target": "random"})
    options = {"budget": 2, "max_views": 2, "eval_views": 2}
    outcome = anyview.study(rows, model=load(Masked(-1e4)), out=tmp_path / "out", **options)
    assert [row["target"] in LIVE for row in outcome.rows] == [True] * 4
