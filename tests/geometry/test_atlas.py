from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from skimage.color import rgb2lab

from anyview.files.meshes import read_mesh
from anyview.geometry import packing
from anyview.geometry.atlas import texels_per_unit, with_atlas
from anyview.geometry.camera import Cameras
from anyview.geometry.mesh import Material, Mesh
from anyview.geometry.render import ReferenceRenderer

SQUARE = torch.tensor([[[0.0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]])


def mesh_of(corners, uv=None, materials=None, face_materials=None, colours=None):
    corners = torch.tensor(np.asarray(corners)).double()
    count = len(corners)
    return Mesh(
        corners.reshape(-1, 3),
        torch.arange(3 * count).view(-1, 3),
        torch.zeros(count, 3, 2) if uv is None else uv,
        tuple(materials or [Material()]),
        torch.zeros(count).long() if face_materials is None else face_materials,
        colours,
    )


def square(material, uv=SQUARE):
    return mesh_of(torch.cat([SQUARE, torch.zeros(2, 3, 1)], 2), uv, [material])


def noise(side):
    return torch.from_numpy(np.random.default_rng(0).integers(40, 216, (3, side, side), np.uint8))


def points(mesh, each):
    """A function that interpolates corner values at the same random points on every face."""
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], (len(mesh.faces), each))
    return lambda at_corners: np.concatenate(weights @ np.asarray(at_corners))


def look_up(texture, uv, mode="nearest", order=1):
    where = (uv * tuple(texture.shape[:0:-1]) - 0.5).T[::-1]
    return np.stack([map_coordinates(c / 255, where, order=order, mode=mode) for c in texture], 1)


def to_srgb(linear):
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def checked_atlas(mesh):
    atlas = with_atlas(mesh)
    (material,) = atlas.materials
    assert torch.equal(atlas.vertices, mesh.vertices)
    assert torch.equal(atlas.faces, mesh.faces)
    assert material.texture.dtype == torch.uint8
    assert replace(material, texture=None) == Material(wrap=("clamp", "clamp"))
    assert atlas.colours is None
    assert not atlas.face_materials.any()
    assert 0 <= atlas.uv.min() <= atlas.uv.max() <= 1
    return atlas, material.texture


def spiral_ramp():
    angle, radius = np.meshgrid(np.linspace(0, 10 * np.pi, 121), [0.15, 0.3], indexing="ij")
    rails = np.stack([radius * np.cos(angle), radius * np.sin(angle), angle / 20], -1)
    a, b, c, d = rails[:-1, 0], rails[:-1, 1], rails[1:, 1], rails[1:, 0]
    return np.concatenate([np.stack([a, b, c], 1), np.stack([a, c, d], 1)])


SHAPES = {
    "ring": trimesh.creation.torus(1, 0.15).triangles,
    "spiral ramp": spiral_ramp(),
    "far-off plank": trimesh.creation.box((9, 1, 0.2)).triangles + 1e7,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_vertex_colours_are_baked_and_distant_points_share_no_texel(shape):
    position = SHAPES[shape] - SHAPES[shape].mean((0, 1))
    position /= np.linalg.norm(position, axis=2).max()
    linear = 0.5 + 0.4 * position
    mesh = mesh_of(SHAPES[shape], colours=torch.tensor(linear).float())
    atlas, texture = checked_atlas(mesh)
    at = points(mesh, 100_000 // len(mesh.faces))
    assert abs(look_up(texture, at(atlas.uv)) - to_srgb(at(linear))).max() < 2 / 255
    assert texels_per_unit(atlas) > 400

    first, second = (
        KDTree(at(atlas.uv) * tuple(texture.shape[:0:-1])).query_pairs(4, output_type="ndarray").T
    )
    assert np.linalg.norm(at(position)[first] - at(position)[second], axis=1).max() < 0.04


@pytest.mark.parametrize("most_nested", [10_000, 20])
def test_specks_slivers_and_degenerate_faces_keep_their_colour(monkeypatch, most_nested):
    monkeypatch.setattr(packing, "_MOST_NESTED", most_nested)
    random = np.random.default_rng(1)
    sizes = 10 ** random.uniform(-9, -0.7, (300, 3, 1))
    corners = random.normal(size=(300, 1, 3)) + sizes * random.normal(size=(300, 3, 3))
    corners[:10, 1] = corners[:10, 0]
    corners[:5, 2] = corners[:5, 0]
    linear = random.uniform(size=(300, 3))
    materials = [Material(factor=tuple(colour)) for colour in linear.tolist()]
    mesh = mesh_of(corners, materials=materials, face_materials=torch.arange(300))
    atlas, texture = checked_atlas(mesh)
    baked = look_up(texture, points(mesh, 20)(atlas.uv))
    assert abs(baked - to_srgb(linear).repeat(20, 0)).max() < 1 / 255

    # Two texels of gap remain in a copy shrunk to 150 texels for each unit.
    shrunk = points(mesh, 20)(atlas.uv) * tuple(texture.shape[:0:-1]) / 3
    close = KDTree(shrunk).query_pairs(1.99, p=np.inf, output_type="ndarray") // 20
    assert (close[:, 0] == close[:, 1]).all()

    again = with_atlas(mesh)
    assert torch.equal(again.uv, atlas.uv)
    assert torch.equal(again.materials[0].texture, texture)


def test_a_mesh_with_no_area_at_all():
    mesh = mesh_of(np.ones((2, 3, 3)), materials=[Material(factor=(1, 0, 0))])
    atlas, texture = checked_atlas(mesh)
    assert np.allclose(look_up(texture, points(mesh, 1)(atlas.uv)), [1, 0, 0])


@pytest.mark.parametrize("shift", [0, -1])
def test_a_usable_layout_is_kept_and_padded(shift):
    source = noise(600)
    source[:, :, 303:] = 0
    mesh = square(Material(source), SQUARE / 2 + shift)
    atlas, texture = checked_atlas(mesh)
    assert torch.equal(atlas.uv, SQUARE / 2)
    assert torch.equal(texture[:, :301, :301], source[:, :301, :301])
    assert texture.min() >= 40
    assert texels_per_unit(atlas) == pytest.approx(300 / 2**0.5)


def test_a_coarse_texture_is_enlarged_without_changing_its_look():
    mesh = square(Material(noise(40), wrap=("clamp", "clamp")))
    atlas, texture = checked_atlas(mesh)
    uv = points(mesh, 2000)(SQUARE)
    assert torch.equal(atlas.uv, SQUARE)
    assert texels_per_unit(atlas) >= 150
    assert abs(look_up(texture, uv) - look_up(noise(40), uv)).max() < 0.6 / 255


def test_a_small_detailed_part_gets_more_texels():
    plain = square(Material()).vertices.view(2, 3, 3)
    corners = torch.cat([plain, plain / 5 + 0.4])
    materials = [Material(), Material(noise(160))]
    mesh = mesh_of(corners, SQUARE.repeat(2, 1, 1), materials, torch.tensor([0, 0, 1, 1]))
    atlas, _ = checked_atlas(mesh)
    widths = atlas.uv[[0, 2], :, 0].amax(1) - atlas.uv[[0, 2], :, 0].amin(1)
    assert widths[1] * 5 > 3 * widths[0]
    assert texels_per_unit(atlas) == pytest.approx(450, rel=0.01)


def test_pixel_art_stays_sharp():
    mesh = square(Material(noise(4), nearest=True))
    atlas, texture = checked_atlas(mesh)
    at = points(mesh, 2000)
    error = abs(look_up(texture, at(atlas.uv)) - look_up(noise(4), at(SQUARE), order=0))
    assert (error.max(1) < 1e-6).mean() > 0.98


@pytest.mark.parametrize(
    "uv",
    [SQUARE * 3 - 1, SQUARE[[0, 0]], SQUARE * torch.tensor([1, 0.01])],
    ids=["tiling", "overlapping", "starved in one direction"],
)
def test_an_unusable_layout_is_replaced(uv):
    mesh = square(Material(noise(32)), uv)
    atlas, texture = checked_atlas(mesh)
    at = points(mesh, 2000)
    baked, source = look_up(texture, at(atlas.uv)), look_up(noise(32), at(uv), "grid-wrap")
    assert abs(baked - source).mean() < 1 / 255
    sides = ((atlas.uv - atlas.uv.roll(1, 1)) * torch.tensor(texture.shape[:0:-1])).norm(dim=2)
    assert sides.amin(1).tolist() == pytest.approx([450 * 2**0.5] * 2, rel=0.01)


@pytest.mark.parametrize(
    "file", ["clownfish/clownfish.glb", "turtle/turtle.glb", "taxi/scene.gltf"]
)
def test_real_meshes_look_the_same(data, file):
    mesh = read_mesh(data / "meshes" / file)
    rotations = torch.stack([torch.eye(3).roll(turn, 0) for turn in range(3)])
    cameras = Cameras(rotations, torch.tensor([[0, 0, -2.5]] * 3), torch.full((3,), 45.0))
    views = ReferenceRenderer([mesh, checked_atlas(mesh)[0]], "cpu").render(cameras, (299, 299))
    before, after = (rgb2lab(colour.numpy(), channel_axis=1) for colour in views.colours)
    squared = ((before - after) ** 2).sum(1)
    assert np.average(squared, weights=views.coverage[:, 0].numpy()) ** 0.5 < 0.7
