import pytest
import torch
import trimesh
from render_shapes import all_round
from scipy.spatial import Delaunay

from anyview.geometry import raster, spans
from anyview.geometry.camera import normalised
from anyview.geometry.raster import NEAR, rasterise, rasterise_flat
from anyview.geometry.spans import sample_offsets

CPU = torch.device("cpu")


def cast_rays(corners, cameras, size, samples):
    """The nearest face and its barycentric coordinates, by solving for every ray and triangle."""
    height, width = size
    corners = corners.double() @ cameras.rotation[0].double().T + cameras.translation[0]
    y, row, x = torch.cartesian_prod(*map(torch.arange, (height, samples, width))).T
    focal = float(cameras.focal_length(height))
    right = (x + sample_offsets(samples, CPU)[row] - width / 2) / focal
    up = (height / 2 - y - (row + 0.5) / samples) / focal
    rays = torch.stack([right, up, -torch.ones_like(up)]).double()
    weights = torch.linalg.solve(corners.mT, rays.expand(len(corners), -1, -1))
    depth = 1 / weights.sum(1)
    depth, face = depth.where((weights >= 0).all(1) & (depth >= NEAR), torch.inf).min(0)
    barycentric = weights[face, :, torch.arange(len(face))] * depth[:, None]
    return face.where(depth.isfinite(), -1).view(height, samples, width), barycentric.view(
        height, samples, width, 3
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("distance", "samples"), [(2.5, 1), (2.5, 5), (0.3, 1), (0.02, 3)])
def test_random_triangles_match_ray_casting(seed, distance, samples, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(spans, "batch_size", lambda device: 16)
    torch.manual_seed(seed)
    corners = torch.randn(40, 1, 3) * 0.4 + torch.randn(40, 3, 3) * 0.3
    cameras, size = all_round(2, distance, seed), (21, 30)
    faces = torch.arange(120).view(40, 3)
    drawn = rasterise(corners.view(-1, 3).T, faces.T, cameras, size, samples)
    touched = drawn.touched()
    for view in range(2):
        face, barycentric = cast_rays(corners, cameras[view : view + 1], size, samples)
        expected = (face + 40 * view).where(face >= 0, -1)
        assert (drawn.nearest[view] != expected).sum() <= 1
        pixels = touched[:, touched[0] == view]
        hits, (_, y, x) = drawn.hits(pixels), pixels
        same = (hits.face == face[y, :, x].T) & (hits.seen > 0)
        error = (hits.barycentric - barycentric[y, :, x].permute(2, 1, 0))[:, same]
        assert (error.abs() < 1e-3).all()


@pytest.mark.parametrize("subdivisions", [0, 5])
def test_no_crack_shows_from_inside_a_ball(subdivisions):
    shape = trimesh.creation.icosphere(subdivisions)
    vertices, faces = torch.tensor(shape.vertices).float().T, torch.tensor(shape.faces).T
    assert (rasterise(vertices, faces, all_round(4, 0.9), (150, 150), 3).nearest >= 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_tiling_covers_every_pixel_exactly_once(seed):
    torch.manual_seed(seed)
    points = torch.rand(400, 2) * 40
    if seed % 2:
        points = (points * 2).round() / 2  # edges and vertices right on pixel centres
    points = torch.cat([points, torch.tensor([[0.0, 0], [0, 40], [40, 0], [40, 40]])])
    triangles = points[torch.tensor(Delaunay(points.numpy()).simplices).long()]
    face, barycentric = rasterise_flat(triangles, (40, 40))
    assert (face >= 0).all()
    assert torch.equal(len(triangles) - 1 - rasterise_flat(triangles.flip(0), (40, 40))[0], face)
    centres = torch.cartesian_prod(torch.arange(40), torch.arange(40)).flip(1).view(40, 40, 2) + 0.5
    assert torch.allclose((triangles[face] * barycentric[..., None]).sum(2), centres, atol=1e-3)


def test_degenerate_triangles_draw_nothing(monkeypatch):
    monkeypatch.setattr(raster, "batch_size", lambda device: 7)
    good = [[0, 0], [4, 0], [0, 3]]
    point, line = [[1.5, 1.5]] * 3, [[0.5, 0.5], [1.5, 1.5], [3.5, 3.5]]
    spoilt = [[[0, 0], [bad, 1], [2, 4]] for bad in (torch.nan, torch.inf)]
    spoilt += [[[0, 0], [1, bad], [4, 2]] for bad in (torch.nan, -torch.inf)]
    face, barycentric = rasterise_flat(torch.tensor([good, point, line, *spoilt]), (3, 5))
    assert face.tolist() == [[0, 0, 0, -1, -1], [0, 0, -1, -1, -1], [0, -1, -1, -1, -1]]
    assert barycentric[1, 1].tolist() == [0.125, 0.375, 0.5]
    assert (rasterise_flat(torch.zeros(0, 3, 2), (2, 2))[0] == -1).all()


def test_normalising_keeps_detail_far_from_the_origin():
    vertices = torch.tensor([[0, 0, 0], [6, 8, 0], [3, 5, 0]]).double() * 1e-3 + 1e6
    expected = torch.tensor([[-0.6, -0.8, 0], [0.6, 0.8, 0], [0, 0.2, 0]])
    assert torch.allclose(normalised(vertices), expected, atol=1e-5)
