import dataclasses
import itertools

import numpy as np
import pytest
import torch
import toy
import trimesh
from PIL import Image

import anyview
from anyview.api.staging import staged
from anyview.evaluation.mitsuba_setup import ready_mitsuba
from anyview.geometry.baseball import baseball
from anyview.geometry.mesh import Material
from anyview.scene import PRESETS, PoseStream

mi = pytest.importorskip("mitsuba")

from anyview.evaluation.room import tracing  # noqa: E402
from anyview.evaluation.room.exhibit import RoomExhibit  # noqa: E402
from anyview.evaluation.room.furniture import room  # noqa: E402
from anyview.evaluation.room.replica import Replica, printed  # noqa: E402
from anyview.evaluation.room.resting import Balance, on_table  # noqa: E402
from anyview.evaluation.room.shoot import Shoot  # noqa: E402

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def ball():
    return baseball()


def test_a_box_settles_flat_and_mostly_on_its_largest_side():
    corners = np.array(list(itertools.product((-1, 1), (-0.1, 0.1), (-0.5, 0.5))))
    balance, random = Balance(corners), np.random.default_rng(0)
    downs = np.array([balance.settle(random.standard_normal(3)) for _ in range(100)])
    assert np.allclose(abs(downs).max(1), 1, atol=1e-3)
    assert (abs(downs[:, 1]) > 0.99).mean() > 0.7
    for down in downs[:10]:
        rotation, lift = on_table(corners, down)
        heights = np.sort((corners @ rotation.T)[:, 1] + lift)
        assert np.allclose(heights[:4], 0, atol=1e-3)


def test_resting_poses_are_ones_that_trimesh_finds_stable():
    points = np.random.default_rng(1).standard_normal((14, 3)) * [1, 0.6, 0.4]
    poses, _ = trimesh.convex.convex_hull(points).compute_stable_poses()
    stable, balance = -poses[:, 2, :3], Balance(points)
    for down in np.random.default_rng(2).standard_normal((30, 3)):
        assert (stable @ balance.settle(down)).max() > 0.9999


def test_a_flat_mesh_lies_flat():
    square = np.array([[1.0, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    assert abs(Balance(square).settle(np.array([0.3, 0.5, 0.4]))[2]) > 0.999


def test_the_print_loses_contrast_and_saturation():
    black, white, red = printed(np.uint8([[[0, 0, 0], [255] * 3, [255, 0, 0]]]), Shoot.draw(0))[0]
    assert black.min() >= 0.01 and white.max() < 0.9
    assert (red[1:] > black[1:]).all() and red[0] < white[0]


def test_few_denoised_paths_agree_with_many(ball):
    ready_mitsuba()
    shoot = Shoot.draw(5)
    parts = room(shoot) | {"ball": Replica(ball).shape(shoot, np.eye(3), 1)}
    camera = tracing.sensor(shoot, 1, (96, 96))
    scene, path = mi.load_dict({"type": "scene", **parts}), {"type": "path", "max_depth": 3}
    many = np.array(mi.render(scene, sensor=camera, integrator=mi.load_dict(path), spp=64, seed=9))
    few = tracing.trace(parts, camera, 0)
    assert few.mean() == pytest.approx(many.mean(), rel=0.03)
    assert abs(few - many).mean() < 0.12 * many.mean()


@pytest.mark.parametrize(("up", "sign"), [("y", 1), ("-y", -1)])
def test_a_standing_object_has_its_top_uppermost(ball, up, sign):
    heights = ball.vertices[ball.faces][..., 1].float()
    uv = torch.stack([0 * heights + 0.5, 0.5 - 0.5 * heights.sign()], 2)
    red_over_blue = torch.tensor([[255, 0], [0, 0], [0, 255]]).byte()[..., None]
    painted = dataclasses.replace(ball, uv=uv, materials=(Material(red_over_blue),))
    scene = staged(PRESETS["photo"], {"up": up, "elevation": 5})
    _, views = RoomExhibit(ball, painted, CPU).views(PoseStream(scene, 0, "t")[[0, 1]], (32, 32))
    redness = (views[:, 0] - views[:, 2])[:, :, 14:18]
    assert (sign * (redness[:, 9:13] - redness[:, 19:23]).mean((1, 2)) > 0.3).all()


def test_both_sides_get_the_same_conditions_and_each_view_its_own(ball):
    poses = PoseStream(PRESETS["paper-3d"], 0, "t")[[0, 1]]
    original, adversarial = RoomExhibit(ball, ball, CPU).views(poses, (24, 32))
    assert original.shape == (2, 3, 24, 32)
    assert (original - adversarial).abs().mean() < 0.005
    assert (original[0] - original[1]).abs().mean() > 0.05


def test_evaluate_reports_the_rooms_conditions_and_says_that_they_are_simulated(ball):
    made = anyview.robust_object(
        ball, target=2, model=toy.network(), input_size=32, budget=8, max_views=4, eval_views=2
    )
    again = anyview.evaluate(made, renderer="mitsuba", eval_views=2)
    assert "lamp kelvin" in again.summary["by_parameter"]
    assert any("simulated" in note for note in again.notes)
    assert again.delta_e == pytest.approx(made.delta_e)


def test_the_rooms_need_no_backgrounds_and_print_no_warnings(ball, tmp_path, capfd):
    (walls := tmp_path / "walls").mkdir()
    Image.new("RGB", (40, 40)).save(walls / "a.png")
    model, run = {"model": toy.network(), "input_size": 32}, tmp_path / "run"
    quick = {"budget": 8, "max_views": 2, "eval_views": 1}
    anyview.robust_object(ball, target=2, backgrounds=walls, out=run, **model, **quick)
    moved = walls.rename(tmp_path / "moved")
    plain, given = (
        anyview.evaluate(run, renderer="mitsuba", eval_views=1, backgrounds=folder, **model)
        for folder in (None, moved)
    )
    assert torch.equal(plain.samples, given.samples) and "is unused" in given.notes[-1]
    assert "WARN" not in "".join(capfd.readouterr())
