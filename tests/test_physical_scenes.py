import io
import json
import math
import shutil

import numpy as np
import pytest
import torch
import toy
from PIL import Image
from scipy.ndimage import gaussian_filter

import anyview
from anyview import InputError
from anyview import scene as stages
from anyview.api.staging import staged
from anyview.colour import linear_to_srgb, srgb_to_linear
from anyview.files.images import encode_png
from anyview.geometry.baseball import baseball
from anyview.scene import PRESETS, Frame, PoseStream, Scene, presets
from anyview.subject.solid import MeshExhibit

CPU = torch.device("cpu")


def poses_of(*scene, views=1):
    return PoseStream(Scene(*scene), 0, "test")[range(views)]


def through(stage, frame):
    return poses_of(stages.Affine(), stage).develop(frame)


def flat(*colour, side=8):
    return torch.tensor(colour).view(1, 3, 1, 1).expand(1, 3, side, side)


@pytest.fixture(scope="module")
def ball():
    mesh = baseball()
    return MeshExhibit(mesh, mesh, CPU)


@pytest.mark.parametrize("name", ["photo", "print", "patch", "patch-print"])
def test_presets_survive_json(name):
    described = json.loads(json.dumps(PRESETS[name].describe()))
    assert presets.from_description(described, name).stages == PRESETS[name].stages


@pytest.mark.parametrize("span", [0.6, 1.0])
def test_a_ball_spans_what_was_asked_at_any_field_of_view(ball, span):
    poses = poses_of(stages.Framing(span=span, field_of_view=(20, 90)), views=4)
    covered = ball.frames(poses, (96, 96))[0].coverage.mean((1, 2, 3))
    assert (covered * 4 / math.pi).sqrt() == pytest.approx([span] * 4, rel=0.03)


def test_shading_follows_lamberts_law_in_linear_light():
    angles = torch.linspace(0, 1.4, 8).expand(1, 8, 8)
    normals = torch.stack([0 * angles, angles.sin(), angles.cos()], 1)
    lamp = stages.Shading(lamp_angle=30, lamp_bearing=0, ambient=0, shadow=0, gloss=0)
    lit = srgb_to_linear(through(lamp, Frame(flat(0.6, 0.6, 0.6), normals=lambda: normals)))
    ratios = lit[0, 0, 0] / (angles[0, 0] - math.radians(30)).cos()
    assert ratios == pytest.approx([ratios[0].item()] * 8, rel=1e-3)


def test_a_stop_doubles_the_light_and_a_low_temperature_warms_it():
    grey = flat(0.4, 0.4, 0.4)
    brighter = through(stages.Exposure(stops=1, temperature=6500, contrast=1), Frame(grey))
    assert torch.allclose(brighter, linear_to_srgb(2 * srgb_to_linear(grey)), atol=1e-4)
    warm = through(stages.Exposure(stops=0, temperature=3000, contrast=1), Frame(grey))[0, :, 0, 0]
    assert warm[0] > 0.44 and warm[1] == pytest.approx(0.4) and warm[2] < 0.33


def test_ink_without_saturation_is_pillows_grey_between_black_and_white():
    pixels = toy.picture()
    grey = np.asarray(Image.open(io.BytesIO(encode_png(pixels))).convert("L")) / 255
    printed = through(stages.Ink(0, 0.1, 0.9, 1), Frame(pixels[None] / 255))
    assert np.allclose(printed[0], 0.1 + 0.8 * grey, atol=0.003)


def test_blur_matches_scipy():
    picture = torch.rand(1, 3, 20, 24, generator=torch.Generator().manual_seed(0))
    expected = gaussian_filter(picture.numpy(), (0, 0, 1, 1), mode="nearest", truncate=2)
    assert np.allclose(through(stages.Blur(1), Frame(picture)), expected, atol=1e-5)


def test_a_tilted_sheet_lands_where_a_pinhole_camera_puts_it():
    picture = torch.ones(1, 3, 100, 100)
    picture[..., 19:21, 79:81] = 0  # a dot 30 pixels right of the middle and 30 above
    poses = poses_of(stages.Sheet(scale=1, rotation=0, tilt=25, shift=0, field_of_view=60))
    ink = 1 - poses.scene.geometry.project(poses.draws(CPU)[0], (100, 100))(picture).colour[0, 0]
    found = [float(ink.sum(axis) @ (torch.arange(100) - 49.5) / ink.sum()) for axis in (0, 1)]
    cos, sin, focal = math.cos(math.radians(25)), math.sin(math.radians(25)), 50 * 3**0.5
    x, y, z = 30, -30 * cos, -30 * sin
    x, z = x * cos + z * sin, z * cos - x * sin
    assert found == pytest.approx([x * focal / (focal + z), y * focal / (focal + z)], abs=0.2)


def test_the_object_darkens_the_table_below_it(ball):
    def view(depth):
        table = stages.Clutter(shadow=depth, shadow_shift=0, horizon=5, things=0, brightness=0.7)
        return ball.views(poses_of(stages.Framing(span=0.5), table), (64, 64))[0][0].mean(0)

    ratio = view(0.6) / view(0)
    assert ratio[49, 32] < 0.85
    assert ratio[32, 32] == ratio[2, 2] == 1


@pytest.mark.parametrize("level", [0.0, 1.0, -0.1])
def test_gradients_stay_finite_at_the_ends_of_the_range(ball, level):
    poses = PoseStream(PRESETS["photo"], 0, "test")[range(6)]
    frame = ball.frames(poses, (33, 47))[0]
    colour = torch.full_like(frame.colour, level, requires_grad=True)
    poses.develop(frame.recoloured(colour)).sum().backward()
    assert colour.grad.isfinite().all()
    assert level < 0 or colour.grad.abs().sum() > 0


def test_up_alone_stands_the_object_and_looks_from_above():
    scene = staged(PRESETS["photo"], {"up": "-z"})
    cameras = scene.geometry.cameras(PoseStream(scene, 0, "test")[range(64)].draws(CPU)[0])
    x, y, z = (cameras.rotation @ torch.tensor([0.0, 0, -1])).T
    assert (z > 0).all() and x.atan2(y).abs().max() < math.radians(13)


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        ("photo", {"up": "w"}, "--up is 'w'"),
        ("photo", {"elevation": (50, 10)}, "--elevation .* lower end first"),
        ("photo", {"backgrounds": "nowhere"}, "--backgrounds nowhere is not a folder"),
        ("print", {"up": "y"}, "--up is only for objects"),
    ],
)
def test_bad_staging_is_refused(scene, options, message):
    with pytest.raises(InputError, match=message):
        staged(PRESETS[scene], options)


def test_a_saved_run_finds_its_backgrounds_again(ball, tmp_path):
    folder, run = tmp_path / "walls", tmp_path / "run"
    folder.mkdir()
    Image.new("RGB", (50, 30), (0, 0, 200)).save(folder / "blue.png")
    model = {"model": toy.network(), "input_size": 32}
    quick = {"budget": 8, "max_views": 4, "eval_views": 4}
    anyview.robust_object(ball.original, target=2, backgrounds=folder, out=run, **model, **quick)
    corners = anyview.evaluate(run, **model).samples[..., 0, 0].float().mean((0, 1))
    assert corners[2] > 120 and corners[:2].max() < 30
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="walls is not a folder"):
        anyview.evaluate(run, **model)
