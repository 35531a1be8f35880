from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation
from skimage import transform

from anyview import InputError
from anyview.files.scenes import read_scene
from anyview.scene import (
    PRESETS,
    Affine,
    Frame,
    Lighting,
    Noise,
    Orbit,
    PoseStream,
    Range,
    Scene,
    Stage,
    drawn,
    presets,
)

CPU = torch.device("cpu")


def poses(scene, count, seed=0, purpose="test"):
    return PoseStream(scene, seed, purpose)[range(count)]


def extents(name):
    drawn_values = poses(PRESETS[name], 4096).parameters()
    return {
        key: (round(v.min().item(), 2), round(v.max().item(), 2)) for key, v in drawn_values.items()
    }


def test_presets_have_the_papers_ranges():
    flat, solid, physical = map(extents, ["paper-2d", "paper-3d", "paper-physical"])
    assert flat["affine scale"] == (0.9, 1.4)
    assert flat["affine rotation"] == pytest.approx((-22.5, 22.5), abs=0.02)
    assert flat["lighting offset"] == (-0.05, 0.05)
    assert flat["noise sigma"] == physical["noise sigma"] == (0, 0.1)
    for scene in solid, physical:
        assert scene["orbit distance"] == (2.5, 3)
        assert scene["orbit shift x"] == scene["orbit shift y"] == (-0.05, 0.05)
        assert scene["background colour green"] == (0.1, 1)
    assert physical["lighting gain"] == (0.5, 2)
    assert physical["lighting offset"] == physical["printer shift red"] == (-0.15, 0.15)
    assert physical["printer gain blue"] == (0.7, 1.3)


@pytest.mark.parametrize("size", [(40, 40), (30, 48)])
def test_affine_matches_scikit_image(size):
    scene = Scene(Affine(scale=(0.7, 1.4), rotation=(-40, 40)))
    draw = poses(scene, 6).draws(CPU)[0]
    picture = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
    views = scene.geometry.project(draw, size)(picture).colour
    sides = np.array(size[::-1])
    for index, view in enumerate(views):
        scale, angle, shift = (
            draw.values[k][index].numpy() for k in ("scale", "rotation", "shift")
        )
        move = transform.SimilarityTransform(translation=-(sides - 1) / 2)
        move += transform.SimilarityTransform(
            scale=scale[0],
            rotation=-np.radians(angle[0]),
            translation=(sides - 1) / 2 + shift * abs(scale - 1) * sides / 2,
        )
        expected = transform.warp(picture[0].permute(1, 2, 0).numpy(), move.inverse, clip=False)
        np.testing.assert_allclose(view.permute(1, 2, 0), expected, atol=1e-4)


def test_rotations_are_uniform_on_so3():
    scene = PRESETS["paper-3d"]
    rotations = scene.geometry.cameras(poses(scene, 2048).draws(CPU)[0]).rotation
    angles = Rotation.from_matrix(rotations.numpy()).magnitude()
    assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.05
    for entry in rotations.flatten(1).T:
        assert stats.kstest(entry, stats.uniform(-1, 2).cdf).pvalue > 0.05


@pytest.mark.parametrize("up", ["x", "-x", "y", "-y", "z", "-z"])
def test_up_axis_points_up_and_towards_a_raised_camera(up):
    scene = Scene(Orbit(up=up, roll=0, elevation=30))
    axis = torch.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    seen = scene.geometry.cameras(poses(scene, 4).draws(CPU)[0]).rotation @ axis
    torch.testing.assert_close(seen, torch.tensor([0, 0.75**0.5, 0.5]).expand(4, 3))


def test_a_view_is_fixed_whatever_batch_it_comes_in():
    stream = PoseStream(PRESETS["paper-2d"], 3, "test")
    grey = torch.full((3, 3, 8, 8), 0.5)
    together = stream[[5, 700, 9]].develop(Frame(grey))
    assert torch.equal(together[1:2], stream[[700]].develop(Frame(grey[:1])))
    assert not torch.equal(together[0], together[1])


def test_purposes_and_seeds_share_no_views():
    scene = PRESETS["paper-2d"]
    streams = [
        poses(scene, 200, 0, "training"),
        poses(scene, 200, 0, "evaluation"),
        poses(scene, 200, 1, "training"),
    ]
    assert len(torch.cat([stream.shares for stream in streams]).unique(dim=0)) == 600
    assert len({seed for stream in streams for seed in stream.seeds}) == 600


def test_physical_stages_follow_the_definition():
    some = poses(Scene(*PRESETS["paper-physical"].stages[:-1]), 8)
    _, printer, background, lighting = some.draws(CPU)
    coverage = torch.tensor([1.0, 0.0]).expand(8, 1, 1, 2)
    views = some.develop(Frame(torch.full((8, 3, 1, 2), 0.4), coverage))
    before_light = torch.cat([0.4 * printer["gain"] + printer["shift"], background["colour"]], 3)
    expected = (before_light * lighting["gain"] + lighting["offset"]).clamp(0, 1)
    torch.testing.assert_close(views, expected)


def test_noise_has_the_drawn_sigma():
    some = poses(Scene(Affine(), Noise(sigma=(0.01, 0.1))), 4)
    views = some.develop(Frame(torch.full((4, 3, 100, 100), 0.5)))
    expected = some.parameters()["noise sigma"]
    torch.testing.assert_close(views.flatten(1).std(1), expected, rtol=0.03, atol=0)


def test_a_users_own_stage_is_drawn_and_applied():
    @dataclass(frozen=True)
    class Fog(Stage):
        density: Range = drawn(0.2, 0.6)

        def apply(self, frame, draw):
            return frame.recoloured(frame.colour + (1 - frame.colour) * draw["density"])

    some = poses(Scene(Affine(), Fog()), 5)
    views = some.develop(Frame(torch.zeros(5, 3, 2, 2)))
    torch.testing.assert_close(views[:, 0, 0, 0], some.parameters()["fog density"])


@pytest.mark.parametrize("name", PRESETS)
def test_a_described_scene_can_be_rebuilt(name):
    assert presets.from_description(PRESETS[name].describe(), name).stages == PRESETS[name].stages


def test_toml_changes_a_preset_and_survives_windows(tmp_path):
    path = tmp_path / "scene.toml"
    text = 'preset = "paper-2d"\n[affine]\nrotation = [-5, 5]\n[lighting]\ngain = 2\n'
    path.write_text(text, "utf-8-sig", newline="\r\n")
    stages = read_scene(path).stages
    assert stages[0] == Affine(scale=(0.9, 1.4), rotation=(-5, 5))
    assert stages[2:] == (Lighting(gain=(2, 2), offset=(-0.05, 0.05)), Noise(sigma=(0, 0.1)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[afine]", "Did you mean 'affine'"),
        ("[affine]\nscal = 1", "Did you mean 'scale'"),
        ("[affine]\nscale = [2, 1]", "lower end first"),
        ("[affine]\nscale = 0", "between"),
        ("[affine]\nscale = nan", "give a number"),
        ("[affine]\nscale = [0,9, 1,4]", "give a number"),
        ('[affine]\nscale = "big"', "give a number"),
        ("[noise]", "exactly one geometry"),
        ("affine = 3", "must be a table"),
        ("[affine", "not TOML"),
    ],
)
def test_bad_toml_names_the_file_and_the_fault(tmp_path, text, message):
    path = tmp_path / "scene.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=rf"scene\.toml.*{message}"):
        read_scene(path)
