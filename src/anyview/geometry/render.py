"""Pictures of a mesh: fast and with a texture gradient for the optimiser, exact for evaluation.

Colours are straight, not premultiplied: over a background, a pixel is
`coverage * colour + (1 - coverage) * background`.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from anyview.geometry.camera import Cameras, normalised
from anyview.geometry.mesh import Mesh
from anyview.geometry.outline import soften_outline
from anyview.geometry.raster import Hits, by_corner, interpolate, look_up, rasterise
from anyview.geometry.sampling import TextureFilter
from anyview.geometry.shade import Shader
from anyview.geometry.simplify import simplify
from anyview.geometry.spans import batch_size
from anyview.geometry.surface import Surface

REFERENCE_SAMPLES = 5  # the fewest that keep delta_e within 5% of Mitsuba's, even for white noise
_MOST_FACES = 50_000
_PROXY_FACES = 30_000


class TextureRenderer:
    """Shows any texture on a mesh that has one atlas, with UVs in [0, 1]."""

    def __init__(self, mesh: Mesh, device: torch.device | str = "cpu") -> None:
        vertices, faces, uv = normalised(mesh.vertices), mesh.faces, mesh.uv
        if len(faces) > _MOST_FACES:
            vertices, faces, uv = simplify(vertices, faces, uv, _PROXY_FACES)
        self.surface = Surface(vertices, faces, device)
        # The first corner, and the sides from it to the other two.
        self._uv = by_corner(torch.cat([uv[:, :1], uv[:, 1:] - uv[:, :1]], 1)).to(device)

    @torch.no_grad()
    def project(self, cameras: Cameras, size: tuple[int, int]) -> Projection:
        surface = self.surface
        cameras = cameras.to(surface.device)
        raster = rasterise(surface.vertices, surface.faces, cameras, size, 1, surface.enclosed)
        coverage = soften_outline(raster, surface)
        hits = raster.hits(raster.touched())
        uv, second, third = look_up(self._uv, hits.face[0])
        uv.addcmul_(second, hits.barycentric[1]).addcmul_(third, hits.barycentric[2])
        change = hits.footprint()[:, :, 0]
        footprint = (second[:, None] * change[0]).addcmul_(third[:, None], change[1])
        return Projection(
            coverage, hits.pixel, uv, footprint, lambda: _normals(surface, cameras, hits)
        )


class Projection:
    """Some views of the mesh: a fixed linear map from textures to pictures."""

    def __init__(
        self,
        coverage: Tensor,
        pixel: Tensor,
        uv: Tensor,
        footprint: Tensor,
        find_normals: Callable[[], Tensor],
    ) -> None:
        self.coverage = coverage  # [n, 1, H, W]
        self._pixel, self._find_normals = pixel, find_normals
        self._filter_for = functools.cache(
            functools.partial(TextureFilter, pixel, uv, footprint, coverage.numel())
        )

    @functools.cached_property
    def normals(self) -> Tensor:
        """[n, 3, H, W] smooth unit normals in camera space, on the side that the camera sees."""
        normals = self.coverage.new_zeros(3, self.coverage.numel())
        normals.scatter_(1, self._pixel.expand(3, -1), self._find_normals())
        return self._as_pictures(normals)

    def __call__(self, texture: Tensor) -> Tensor:
        """The colour [n, C, H, W] under `texture` [C, h, w], and 0 where nothing is covered."""
        return self._as_pictures(self._filter_for(tuple(texture.shape[1:]))(texture))

    def _as_pictures(self, values: Tensor) -> Tensor:
        views, _, height, width = self.coverage.shape
        return values.view(-1, views, height, width).transpose(0, 1)


@dataclass
class Rendering:
    colours: list[Tensor]  # sRGB [n, 3, H, W] for each mesh
    coverage: Tensor  # [n, 1, H, W]
    find_normals: Callable[[], Tensor]

    @functools.cached_property
    def normals(self) -> Tensor:
        """[n, 3, H, W] smooth unit normals in camera space, on the side that the camera sees."""
        return self.find_normals()


class ReferenceRenderer:
    """Shows meshes that have the same triangles in the same order, each in its own colours.

    A pixel is the plain average of samples spread evenly over its square.
    """

    def __init__(self, meshes: Sequence[Mesh], device: torch.device | str = "cpu") -> None:
        first = meshes[0]
        if any(len(mesh.faces) != len(first.faces) for mesh in meshes):
            raise ValueError("Meshes that are rendered together must have the same triangles.")
        self._surface = Surface(normalised(first.vertices), first.faces, device)
        self._shaders = [Shader(mesh, device) for mesh in meshes]

    @torch.no_grad()
    def render(
        self, cameras: Cameras, size: tuple[int, int], samples: int = REFERENCE_SAMPLES
    ) -> Rendering:
        """`samples` is the number in each pixel: 5, 8, 13, 34 and 89 are spread most evenly."""
        cameras = cameras.to(self._surface.device)
        coverage = self._blank(cameras, 1, size)
        colours = [self._blank(cameras, 3, size) for _ in self._shaders]
        for views, hits in self._hits(cameras, size, samples):
            count = hits.seen.sum(0, keepdim=True)
            _paint(coverage[:, views], hits, count / samples)
            for shader, picture in zip(self._shaders, colours, strict=True):
                colour = shader(hits.face.view(-1), hits.barycentric.view(3, -1))
                colour = colour.view(3, *hits.seen.shape) * hits.seen
                _paint(picture[:, views], hits, colour.sum(1).div_(count))

        def find_normals() -> Tensor:
            # Few scenes ask for normals, and the hits are too large to keep just in case.
            normals = self._blank(cameras, 3, size)
            for views, hits in self._hits(cameras, size, samples):
                _paint(normals[:, views], hits, _normals(self._surface, cameras[views], hits))
            return normals.transpose(0, 1)

        pictures = [colour.transpose(0, 1) for colour in colours]
        return Rendering(pictures, coverage.transpose(0, 1), find_normals)

    def _blank(self, cameras: Cameras, channels: int, size: tuple[int, int]) -> Tensor:
        return torch.zeros(channels, len(cameras), *size, device=self._surface.device)

    def _hits(
        self, cameras: Cameras, size: tuple[int, int], samples: int
    ) -> Iterator[tuple[slice, Hits]]:
        surface, batch = self._surface, batch_size(self._surface.device)
        step = max(batch // max(size[0] * size[1] * samples, surface.faces.numel()), 1)
        for first in range(0, len(cameras), step):
            views = slice(first, first + step)
            raster = rasterise(surface.vertices, surface.faces, cameras[views], size, samples)
            for touched in raster.touched().split(max(batch // samples, 1), dim=1):
                yield views, raster.hits(touched)


def _paint(pictures: Tensor, hits: Hits, values: Tensor) -> None:
    pictures.view(len(values), -1).scatter_(1, hits.pixel.expand_as(values), values)


def _normals(surface: Surface, cameras: Cameras, hits: Hits) -> Tensor:
    """Unit normals [3, P] in camera space."""
    total = interpolate(surface.normals, hits.face, hits.barycentric).mul_(hits.side()).sum(1)
    turned = (look_up(cameras.rotation.permute(1, 2, 0).contiguous(), hits.view) * total).sum(1)
    return turned.div_(turned.square().sum(0).sqrt_().clamp_(min=1e-12))
