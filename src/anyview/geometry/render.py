"""Pictures of a mesh: with a texture gradient for the optimiser, and exact for evaluation."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from anyview.geometry.camera import Cameras, normalised
from anyview.geometry.mesh import Mesh
from anyview.geometry.raster import rasterise
from anyview.geometry.shade import surface_colour


class Projection:
    def __init__(self, renderer, cameras, size, samples):
        self.hits = rasterise(renderer.vertices, renderer.faces, cameras, size, samples)
        self.shape = (len(cameras), *size)
        self.renderer, self.cameras = renderer, cameras
        self.count = torch.bincount(self.hits.pixel, minlength=len(cameras) * size[0] * size[1])
        self.coverage = (self.count / samples).view(len(cameras), 1, *size)

    def average(self, values):
        total = values.new_zeros(3, len(self.count)).index_add(1, self.hits.pixel, values)
        return (total / self.count.clamp(min=1)).view(3, *self.shape).transpose(0, 1)

    @functools.cached_property
    def normals(self):
        a, b, c = self.renderer.vertices[self.renderer.faces].unbind(1)
        n = normalize(torch.linalg.cross(b - a, c - a), dim=1)[self.hits.face]
        n = torch.einsum(
            "nij,nj->in",
            self.cameras.rotation[self.hits.pixel // (self.shape[1] * self.shape[2])],
            n,
        )
        return normalize(self.average(n * n[2].sign()), dim=1)

    def __call__(self, texture):
        uv = (self.renderer.uv[self.hits.face] * self.hits.barycentric[..., None]).sum(1)
        return self.average(
            grid_sample(
                texture[None], uv[None, None] * 2 - 1, padding_mode="border", align_corners=False
            )[0, :, 0]
        )


class TextureRenderer:
    def __init__(self, mesh: Mesh, device: torch.device | str = "cpu") -> None:
        self.vertices, self.faces = normalised(mesh.vertices).to(device), mesh.faces.to(device)
        self.uv = mesh.uv.to(device)

    def project(self, cameras: Cameras, size: tuple[int, int]) -> Projection:
        return Projection(self, cameras.to(self.uv.device), size, 2)


class Rendering:
    def __init__(self, colours, projection):
        self.colours, self.coverage, self._projection = colours, projection.coverage, projection

    @property
    def normals(self):
        return self._projection.normals


class ReferenceRenderer:
    def __init__(self, meshes: Sequence[Mesh], device: torch.device | str = "cpu") -> None:
        self.meshes, self.geometry = meshes, TextureRenderer(meshes[0], device)

    def render(self, cameras: Cameras, size: tuple[int, int], samples: int = 5) -> Rendering:
        p = Projection(self.geometry, cameras.to(self.geometry.uv.device), size, samples)
        return Rendering(
            [p.average(surface_colour(m, p.hits.face, p.hits.barycentric).T) for m in self.meshes],
            p,
        )
