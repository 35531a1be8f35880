import copy

import torch
import toy

from anyview.api.driver import step_together
from anyview.api.inputs import image_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.recipes.revisits import HardPoses
from anyview.recipes.rounds import Round, Trial
from anyview.scene import PRESETS, PoseStream

SCENE = PRESETS["paper-3d"]
STREAM = PoseStream(SCENE, 0, "test")


def test_a_lost_pose_is_revisited_until_it_is_won():
    hard = HardPoses(torch.empty(0, SCENE.dimensions), torch.empty(0))
    first, second, third = STREAM.batches(6, 2)
    hard.note(first, torch.tensor([-1.0, 5.0]), {})
    poses, revisited = hard.revisit(second)
    assert torch.equal(poses.shares[0], second.shares[0])
    assert 0 < (poses.shares[1] - first.shares[0]).abs().max() < 0.2
    hard.note(poses, torch.tensor([5.0, 5.0]), revisited)
    poses, revisited = hard.revisit(third)
    assert torch.equal(poses.shares, third.shares) and not revisited


def test_a_stubborn_pose_outlasts_its_neighbours_wins_but_not_for_ever():
    hard = HardPoses(STREAM[[0]].shares, torch.tensor([-1.0]), stubborn=True)
    revisits = 0
    for fresh in STREAM.batches(200, 2):
        poses, revisited = hard.revisit(fresh)
        hard.note(poses, torch.tensor([5.0, 5.0]), revisited)
        revisits += len(revisited)
    assert 5 < revisits < 10 and len(hard.margins) == 0


def test_half_of_a_wide_step_is_always_drawn_fairly():
    hard = HardPoses(STREAM[[99]].shares, torch.tensor([-1.0]))
    fresh = STREAM[range(8)]
    poses, revisited = hard.revisit(fresh)
    assert revisited == {4: 0, 5: 0, 6: 0, 7: 0}
    assert torch.equal(poses.shares[:4], fresh.shares[:4])


def test_an_image_revisits_only_once_a_round_has_failed_and_resumes_exactly():
    models = Models.load(model=toy.network(), input_size=toy.SIZE)
    options = {"target": 2, "budget": 8, "max_views": 160}
    whole, resumed = (Job(image_input(toy.picture()), models, options) for _ in range(2))
    whole.start()
    while not whole.search.record.trials:
        step_together([whole])
    assert whole.search.record.revisits == 0
    for _ in range(24):
        step_together([whole])
    assert whole.search.record.revisits > 0

    resumed.start()
    resumed.search.restore(copy.deepcopy(whole.search.state()))
    for job in whole, resumed:
        while not job.search.finished:
            step_together([job])
    assert torch.equal(resumed.search.delta, whole.search.delta)


def test_wide_steps_count_no_pose_twice():
    """A pose just trained on would win for nothing, and flatter the live success."""
    models = Models.load(model=toy.network(), input_size=toy.SIZE)
    job = Job(image_input(toy.picture()), models, {"target": 2, "budget": 8})
    job.start()
    search, counted = job.search, []
    search.record.round = Round(8, 1600)
    search.record.margins = [1.0] * 50
    search.record.trials = [Trial(8, 50, 8, 30, 32, 1.0, 1.0, 0.9, passed=False)]
    for _ in range(6):
        poses = search.prepare_step()
        search.review(torch.ones(1, len(poses)), search.delta)
        margins = search.record.margins[-len(poses) :]
        counted += [seed for seed, margin in zip(poses.seeds, margins, strict=True) if margin == 1]
    assert len(poses) == 16 and search.record.revisits > 16
    assert len(set(counted)) == len(counted)
