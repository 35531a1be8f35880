import dataclasses
import math

import pytest
import torch
import trimesh
from render_shapes import all_round, ball, head_on, noise, painted, rms, square, textured, torus
from torch.nn.functional import interpolate

from anyview.geometry.camera import normalised
from anyview.geometry.render import ReferenceRenderer, TextureRenderer
from anyview.geometry.simplify import simplify

SIZE = (64, 80)


def both(mesh, cameras, size=SIZE, samples=34):
    """(colour, coverage, normals) from the texture renderer and from the reference."""
    fast = TextureRenderer(mesh, "cpu").project(cameras, size)
    exact = ReferenceRenderer([mesh], "cpu").render(cameras, size, samples)
    return (
        (fast(mesh.materials[0].texture / 255), fast.coverage, fast.normals),
        (exact.colours[0], exact.coverage, exact.normals),
    )


def test_a_texel_to_a_pixel_blurs_by_one_six_one():
    texture = noise(16, 16)
    padded = torch.nn.functional.pad(texture[:, None] / 255, (1, 1, 1, 1), "replicate")
    kernel = torch.tensor([1, 6, 1]) / 8
    expected = torch.conv2d(padded, kernel.outer(kernel)[None, None])[:, 0]
    for colour, coverage, _ in both(square(texture), head_on(0.5**0.5, 90.0), (16, 16), 89):
        assert (coverage == 1).all()
        assert (colour[0] - expected).abs().max() < 0.005


def test_a_ball_has_the_area_and_normals_of_a_sphere():
    focal = 32 / math.tan(math.radians(22.5))
    y, x = torch.meshgrid(31.5 - torch.arange(64), torch.arange(80) - 39.5, indexing="ij")
    rays = torch.nn.functional.normalize(torch.stack([x, y, torch.full_like(x, -focal)]), dim=0)
    half_chord = (1 - 9 * (1 - rays[2] ** 2)).sqrt()
    expected = rays * (-3 * rays[2] - half_chord) + torch.tensor([0, 0, 3])[:, None, None]
    for _, coverage, normals in both(ball(noise(4, 4)), head_on(3.0)):
        assert float(coverage.sum()) == pytest.approx(math.pi * focal**2 / 8, rel=0.01)
        assert (normals[0] - expected)[:, half_chord > 0.4].abs().max() < 0.03


def test_a_box_keeps_its_creases_even_inside_out():
    mesh, cameras = painted(trimesh.creation.box(), noise(4, 4)), all_round(1)
    for faces in (mesh.faces, mesh.faces.flip(1)):
        (_, coverage, normals), _ = both(dataclasses.replace(mesh, faces=faces), cameras, samples=1)
        seen = normals[0][:, coverage[0, 0] > 0]
        assert (cameras.rotation[0].T @ seen).abs().amax(0).min() > 0.999
        assert (-cameras.translation[0] @ seen > 0).all()


@pytest.mark.parametrize("shape", ["torus", "inside out", "open", "square", "camera inside"])
def test_the_texture_renderer_matches_the_box_filter_on_white_noise(shape):
    mesh = square(noise(40, 40)) if shape == "square" else torus(40, 20, noise(56, 112))
    if shape == "inside out":
        mesh = dataclasses.replace(mesh, faces=mesh.faces.flip(1), uv=mesh.uv.flip(1))
    if shape == "open":
        kept = mesh.uv[..., 0].amax(1) < 0.6
        mesh = textured(mesh.vertices, mesh.faces[kept], mesh.uv[kept], noise(56, 112))
    cameras = all_round(3, 0.7 if shape == "camera inside" else 2.75)
    (colour, coverage, _), (truth, true_coverage, _) = both(mesh, cameras)
    detail, true_detail = (colour - 0.5) * coverage, (truth - 0.5) * true_coverage
    assert rms(detail - true_detail) < 0.22 * rms(true_detail)  # one sample a pixel gives 0.5
    assert rms(detail) == pytest.approx(rms(true_detail), rel=0.03)
    assert rms(coverage - true_coverage) < 0.5 * rms(true_coverage.round() - true_coverage) + 1e-6


@pytest.mark.parametrize("texels", [(9, 14), (1, 2)])
def test_the_gradient_matches_finite_differences(texels):
    projection = TextureRenderer(ball(noise(4, 4)), "cpu").project(all_round(2), (6, 7))
    texture = (noise(*texels)[:2].double() / 255).requires_grad_()
    assert torch.autograd.gradcheck(projection, texture)


def test_one_projection_serves_any_resolution():
    projection = TextureRenderer(torus(20, 10, None), "cpu").project(all_round(2), SIZE)
    for size in [(1, 1), (30, 50), (700, 400)]:
        colour = projection(torch.full((3, *size), 0.7))
        assert torch.allclose(colour * projection.coverage, 0.7 * projection.coverage, atol=1e-5)


def test_a_mesh_behind_the_camera_leaves_an_empty_picture():
    for pictures in both(ball(noise(4, 4)), head_on(-3.0)):
        assert not any(picture.any() for picture in pictures)


def test_degenerate_faces_change_nothing():
    mesh = square(noise(8, 8))
    spoilt = dataclasses.replace(
        mesh,
        faces=torch.cat([mesh.faces, torch.tensor([[0, 0, 0], [0, 2, 2]])]),
        uv=mesh.uv.repeat(2, 1, 1),
        face_materials=mesh.face_materials.repeat(2),
    )
    for before, after in zip(both(mesh, all_round(2)), both(spoilt, all_round(2)), strict=True):
        assert all(torch.allclose(*pair, atol=1e-5) for pair in zip(before, after, strict=True))


def test_a_dense_mesh_is_drawn_through_a_proxy_that_keeps_its_seams():
    texture = interpolate(noise(12, 24)[None].float(), (120, 240), mode="bilinear")[0].byte()
    dense, cameras = torus(400, 200, texture), all_round(2)
    renderer = TextureRenderer(dense, "cpu")
    assert renderer.surface.faces.shape[1] < 40_000
    projection = renderer.project(cameras, (128, 128))
    truth = ReferenceRenderer([dense], "cpu").render(cameras, (128, 128))
    error = projection(texture / 255) * projection.coverage - truth.colours[0] * truth.coverage
    assert rms(error) < 0.015


def test_charts_too_small_to_survive_are_left_alone():
    mesh = torus(60, 30, None)
    middle = mesh.uv.mean(1, keepdim=True)
    islands = middle + (mesh.uv - middle) * 0.5
    assert len(simplify(normalised(mesh.vertices), mesh.faces, mesh.uv, 800)[1]) < 1200
    assert len(simplify(normalised(mesh.vertices), mesh.faces, islands, 800)[1]) == 3600
