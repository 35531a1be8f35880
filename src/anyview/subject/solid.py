"""A mesh's texture as the subject."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from anyview.colour import to_bytes
from anyview.geometry.atlas import texels_per_unit, with_atlas
from anyview.geometry.camera import Cameras
from anyview.geometry.mesh import Mesh
from anyview.geometry.padding import pad
from anyview.geometry.render import ReferenceRenderer, TextureRenderer
from anyview.scene import Frame, Poses, Scene, Size
from anyview.scene.orbit import Viewpoint
from anyview.scene.stage import Projection
from anyview.subject.base import Exhibit, Subject

# Canvas texels across one radius of the mesh, for each pixel of the view's height: about one
# texel to a pixel where the mesh fills the view.
_TEXELS_PER_PIXEL = 0.5
_LEAST_TEXELS_PER_UNIT = 64


def _cameras(poses: Poses) -> Cameras:
    geometry = poses.scene.geometry
    assert isinstance(geometry, Viewpoint)
    return geometry.cameras(poses.draws(torch.device("cpu"))[0])


@dataclasses.dataclass
class MeshExhibit(Exhibit):
    kind = "object"

    original: Mesh
    adversarial: Mesh
    device: torch.device
    renderer: Callable[[Sequence[Mesh], torch.device], Any] = ReferenceRenderer

    @cached_property
    def _renderer(self) -> Any:
        return self.renderer([self.original, self.adversarial], self.device)

    def frames(self, poses: Poses, size: Size) -> tuple[Frame, Frame]:
        rendering = self._renderer.render(_cameras(poses), size)
        original, adversarial = (
            Frame(colour, rendering.coverage, lambda: rendering.normals)
            for colour in rendering.colours
        )
        return original, adversarial


class Solid(Subject):
    kind = "object"
    survey_views = 96

    def __init__(self, mesh: Mesh, scene: Scene, size: Size, device: torch.device) -> None:
        self._mesh, self._baked = mesh, with_atlas(mesh)
        self._renderer = TextureRenderer(self._baked, device)
        texture = self._baked.materials[0].texture
        assert texture is not None
        self._texture = texture
        density = max(_TEXELS_PER_PIXEL * size[0], _LEAST_TEXELS_PER_UNIT)
        self._reduction = min(1, density / texels_per_unit(self._baked))
        sides = [max(1, round(side * self._reduction)) for side in texture.shape[1:]]
        canvas = functional.interpolate(texture[None] / 255, sides, mode="bicubic", antialias=True)
        super().__init__(canvas.clamp_(0, 1).contiguous().to(device), scene, size, None)

    def project(self, poses: Poses) -> Projection:
        projection = self._renderer.project(_cameras(poses), self.size)
        return lambda canvas: Frame(
            projection(canvas[0]), projection.coverage, lambda: projection.normals
        )

    def exhibit(self, change: Tensor) -> MeshExhibit:
        change = pad(change[0].cpu(), self.free[0, 0].cpu())[None]
        # Renderers will filter the texture again; this mix is sharper by just that much.
        soft, sharp = (
            functional.interpolate(change, self._texture.shape[1:], mode=mode)[0]
            for mode in ("bilinear", "bicubic")
        )
        texture = to_bytes(soft.lerp_(sharp, self._reduction**2).add_(self._texture, alpha=1 / 255))
        material = dataclasses.replace(self._baked.materials[0], texture=self.printable(texture))
        adversarial = dataclasses.replace(self._baked, materials=(material,))
        return MeshExhibit(self._mesh, adversarial, self.canvas.device)
