"""Meshes and cameras for the renderers' tests."""

import dataclasses

import torch
import trimesh
from scipy.spatial.transform import Rotation

from anyview.geometry.camera import Cameras
from anyview.geometry.mesh import Material, Mesh

CLAMP = ("clamp", "clamp")


def noise(height, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (3, height, width), dtype=torch.uint8, generator=generator)


def textured(vertices, faces, uv, texture):
    materials = (Material(texture, wrap=CLAMP),)
    return Mesh(vertices.double(), faces, uv.float(), materials, torch.zeros_like(faces[:, 0]))


def painted(shape, texture):
    """A trimesh shape, with the texture projected on to it along z."""
    vertices, faces = torch.tensor(shape.vertices), torch.tensor(shape.faces)
    return textured(
        vertices, faces, vertices[faces][..., :2] / vertices.abs().max() * 0.45 + 0.5, texture
    )


def ball(texture):
    return painted(trimesh.creation.icosphere(3), texture)


def square(texture):
    """Upright in the plane z = 0, with sides of sqrt(2)."""
    vertices = torch.tensor([[-1.0, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]])
    faces = torch.tensor([[0, 1, 2], [0, 2, 3]])
    uv = torch.tensor([[0.0, 0], [0, 1], [1, 1], [1, 0]])[faces]
    return textured(vertices, faces, uv, texture)


def torus(around, through, texture):
    """One chart that meets itself along two seams."""
    u, v = torch.cartesian_prod(
        torch.linspace(0, 1, around + 1).double(), torch.linspace(0, 1, through + 1).double()
    ).T
    a, b = u % 1 * 2 * torch.pi, v % 1 * 2 * torch.pi
    ring = 2 + b.cos()
    vertices = torch.stack([ring * a.cos(), ring * a.sin(), b.sin()], 1)
    grid = torch.arange(len(u)).view(around + 1, through + 1)
    quads = torch.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], 2).view(-1, 4)
    faces = torch.cat([quads[:, :3], quads[:, [0, 2, 3]]])
    return textured(vertices, faces, torch.stack([u, v], 1)[faces], texture)


def head_on(distance, field_of_view=45.0):
    return Cameras(
        torch.eye(3)[None], torch.tensor([[0, 0, -distance]]), torch.tensor([field_of_view])
    )


def all_round(count, distance=2.75, seed=0):
    rotation = torch.tensor(Rotation.random(count, random_state=seed).as_matrix()).float()
    translation = torch.tensor([0.05, -0.03, -distance]).repeat(count, 1)
    return Cameras(rotation, translation, torch.linspace(45, 55, count))


def with_material(mesh, **changes):
    return dataclasses.replace(mesh, materials=(dataclasses.replace(mesh.materials[0], **changes),))


def rms(difference):
    return float(difference.detach().square().mean().sqrt())
