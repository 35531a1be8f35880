import random

import pytest
import torch
import toy
from torch import nn

from anyview.classifier.replay import Replay, padded_rows
from anyview.classifier.surrogate import Surrogate
from anyview.files.models import load_classifier
from anyview.goal import Goal
from anyview.loop import _through_classifier

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def test_batches_are_padded_to_few_sizes():
    assert [padded_rows(rows) for rows in (1, 2, 3, 8, 9, 17, 40, 64)] == [
        1,
        2,
        4,
        8,
        16,
        32,
        48,
        64,
    ]


class Branching(nn.Module):
    def forward(self, images):
        return images if images.mean() > 0.5 else images * 0.9


class Flipping(nn.Module):
    def forward(self, images):
        return images.roll(random.randrange(8), 3)


def surrogate_of(*layers):
    model = nn.Sequential(*layers, toy.network())
    return Surrogate([load_classifier(model, input_size=toy.SIZE)])


def respond(surrogate, seed, views, softness):
    generator = torch.Generator().manual_seed(seed)
    images = torch.rand(views, 3, toy.SIZE, toy.SIZE, generator=generator).cuda()
    wanted = torch.eye(toy.CLASSES)[torch.randint(toy.CLASSES, (views,), generator=generator)]
    goal = Goal.of(wanted.bool().cuda(), targeted=True, confidence=float(seed))
    widths = [softness * (1 + seed / 10)] * views
    return _through_classifier(surrogate, images, goal, widths)


@needs_cuda
def test_recordings_follow_new_pictures_goals_and_softness():
    replayed, plain = surrogate_of(), surrogate_of()
    plain.replay = Replay(0)
    for seed in range(6):
        for views, softness in (2, 0.3), (3, 0.3), (2, 0):
            got, expected = (respond(each, seed, views, softness) for each in (replayed, plain))
            for ours, theirs in zip(got, expected, strict=True):
                assert (ours - theirs).norm() <= 0.03 * theirs.norm()
    assert (replayed.replay.recorded, plain.replay.recorded) == (3, 0)


@needs_cuda
@pytest.mark.parametrize("layer", [Branching, Flipping])
def test_a_model_that_decides_in_python_is_never_recorded(layer):
    surrogate = surrogate_of(layer())
    assert all(respond(surrogate, seed, 2, 0.3)[0].any() for seed in range(5))
    assert surrogate.replay.recorded == 0


@needs_cuda
def test_a_recording_that_gives_other_values_is_thrown_away():
    replay = Replay(4)

    def flipped_in_capture(pictures):
        return (pictures * (-2 if torch.cuda.is_current_stream_capturing() else 2),)

    for value in range(1, 6):
        pictures = torch.full((2, 3), float(value), device="cuda")
        assert torch.equal(replay(flipped_in_capture, (), pictures)[0], pictures * 2)
    assert replay.recorded == 0
