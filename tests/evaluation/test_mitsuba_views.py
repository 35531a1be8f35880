import dataclasses
import subprocess
import sys

import pytest
import torch
from render_shapes import all_round, ball, noise, rms, square, torus, with_material

from anyview.evaluation.mitsuba_views import MitsubaRenderer
from anyview.geometry.mesh import Material
from anyview.geometry.render import ReferenceRenderer, TextureRenderer

pytest.importorskip("mitsuba")

SIZE = (36, 48)


def tiled(**material):
    mesh = with_material(square(noise(5, 7)), **material)
    return dataclasses.replace(mesh, uv=mesh.uv * 2.6 - 0.9)


def several_materials():
    mesh = torus(12, 8, noise(16, 32))
    tinted = Material(noise(1, 6), factor=(0.8, 0.3, 1.0))
    materials = (*mesh.materials, Material(factor=(0.1, 0.5, 0.9)), tinted)
    return dataclasses.replace(mesh, materials=materials, face_materials=torch.arange(192) % 3)


MESHES = {
    "torus": lambda: torus(30, 15, noise(32, 64)),
    "repeat": lambda: tiled(wrap=("repeat", "repeat")),
    "mirror and clamp": lambda: tiled(wrap=("mirror", "clamp")),
    "nearest": lambda: tiled(nearest=True, wrap=("mirror", "mirror")),
    "several materials": several_materials,
    "vertex colours": lambda: dataclasses.replace(
        tiled(), colours=noise(2, 3).permute(1, 0, 2) / 255
    ),
}


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize("distance", [2.75, 0.6])
def test_the_reference_renderer_matches_mitsuba(name, distance):
    meshes, cameras = [MESHES[name]()], all_round(2, distance, seed=1)
    ours = ReferenceRenderer(meshes, "cpu").render(cameras, SIZE, 55)
    theirs = MitsubaRenderer(meshes, "cpu").render(cameras, SIZE, 49)
    assert theirs.coverage.mean() > 0.05
    assert rms(ours.coverage - theirs.coverage) < 0.008
    assert rms(ours.colours[0] * ours.coverage - theirs.colours[0] * theirs.coverage) < 0.008


def test_every_renderer_sees_a_change_at_the_same_size():
    first, second, cameras = noise(32, 32, 1), noise(32, 32, 2), all_round(2)
    meshes = [ball(first), ball(second)]
    theirs = MitsubaRenderer(meshes, "cpu").render(cameras, SIZE, 36)
    ours = ReferenceRenderer(meshes, "cpu").render(cameras, SIZE)
    fast = TextureRenderer(meshes[0], "cpu").project(cameras, SIZE)
    whole = theirs.coverage == 1
    expected = rms(torch.sub(*theirs.colours) * whole)
    assert rms(torch.sub(*ours.colours) * whole) == pytest.approx(expected, rel=0.02)
    assert rms(fast(first / 255 - second / 255) * whole) == pytest.approx(expected, rel=0.02)
    assert rms((ours.normals - theirs.normals) * whole) < 0.01


def test_a_scene_loads_on_one_core():
    program = """
import drjit
from anyview.evaluation.mitsuba_setup import ready_mitsuba
drjit.set_thread_count(1)
ball = {"type": "sphere", "paint": {"type": "diffuse", "reflectance": {"type": "checkerboard"}}}
print(len(ready_mitsuba().load_dict({"type": "scene", "ball": ball}).shapes()))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert output.strip() == "1"
