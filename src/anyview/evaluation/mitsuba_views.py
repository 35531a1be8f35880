"""A second opinion: the reference renderer's unlit pictures, traced by Mitsuba instead.

Colours go to Mitsuba as raw sRGB values, so that it filters and averages the same numbers.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import trimesh
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from anyview.colour import linear_to_srgb, srgb_to_linear
from anyview.errors import InputError
from anyview.evaluation.mitsuba_setup import ready_mitsuba
from anyview.geometry.camera import Cameras, normalised
from anyview.geometry.mesh import Material, Mesh
from anyview.geometry.raster import NEAR
from anyview.geometry.render import Rendering
from anyview.geometry.surface import CREASE
from anyview.limits import MAX_PIXELS

_VERTEX_COLOUR_ZOOM = 3


class MitsubaRenderer:
    def __init__(self, meshes: Sequence[Mesh], device: torch.device | str = "cpu") -> None:
        self._mi = ready_mitsuba()
        self._first, self._device = meshes[0], device
        self._scenes = [(self._textured(mesh), self._vertex_coloured(mesh)) for mesh in meshes]

    def render(self, cameras: Cameras, size: tuple[int, int], samples: int = 9) -> Rendering:
        """Every mesh is traced along the same rays, at least `samples` in each pixel."""
        ready_mitsuba()
        cameras = cameras.to("cpu")
        # Mitsuba has no product of two textures, so vertex colours are traced by themselves and
        # multiplied in afterwards, on a grid fine enough for neither to vary much within a cell.
        zoom = _VERTEX_COLOUR_ZOOM if any(tints for _, tints in self._scenes) else 1
        fine = (size[0] * zoom, size[1] * zoom)
        rays = math.ceil(samples / zoom**2)
        colours = []
        for textured, tints in self._scenes:
            colour, covered = self._trace(textured, "albedo", cameras, fine, rays)
            if tints:
                tint, _ = self._trace(tints, "albedo", cameras, fine, rays)
                colour = linear_to_srgb(srgb_to_linear(colour) * tint)
            coverage = avg_pool2d(covered, zoom)
            colour = avg_pool2d(colour * covered, zoom) / coverage.clamp(min=1e-6)
            colours.append(colour.to(self._device))
        return Rendering(
            colours, coverage.to(self._device), lambda: self._normals(cameras, size, samples)
        )

    def _trace(
        self, scene: Any, quantity: str, cameras: Cameras, size: tuple[int, int], samples: int
    ) -> tuple[Tensor, Tensor]:
        """The mean of a quantity over the rays that hit [n, 3, H, W], and their share."""
        # The inner integrator is there only for its alpha channel.
        integrator = self._mi.load_dict(
            {"type": "aov", "aovs": f"value:{quantity}", "hit": {"type": "depth"}}
        )
        pictures = []
        for view in range(len(cameras)):
            sensor = self._sensor(cameras, view, size, samples)
            picture = self._mi.render(scene, sensor=sensor, integrator=integrator)
            pictures.append(torch.from_numpy(np.array(picture)).permute(2, 0, 1))
        channels = torch.stack(pictures)
        coverage = channels[:, 3:4].clamp(0, 1)
        return channels[:, -3:] / coverage.clamp(min=1e-6), coverage

    def _sensor(self, cameras: Cameras, view: int, size: tuple[int, int], samples: int) -> Any:
        rotation = cameras.rotation[view]
        eye = -cameras.translation[view] @ rotation
        _, up, backwards = rotation
        to_world = self._mi.ScalarTransform4f().look_at(
            eye.tolist(), (eye - backwards).tolist(), up.tolist()
        )
        film = {"type": "hdrfilm", "height": size[0], "width": size[1], "pixel_format": "rgba"}
        return self._mi.load_dict(
            {
                "type": "perspective",
                "fov": float(cameras.field_of_view[view]),
                "fov_axis": "y",
                "near_clip": NEAR,
                "to_world": to_world,
                "film": film | {"rfilter": {"type": "box"}},
                "sampler": {"type": "multijitter", "sample_count": math.ceil(samples**0.5) ** 2},
            }
        )

    def _normals(self, cameras: Cameras, size: tuple[int, int], samples: int) -> Tensor:
        normals, _ = self._trace(self._smooth, "sh_normal", cameras, size, samples)
        normals = normalize(torch.einsum("nij,njhw->nihw", cameras.rotation, normals), dim=1)
        down, across = (torch.arange(side) - (side - 1) / 2 for side in size)
        focal = cameras.focal_length(size[0])[:, None, None]
        towards_eye = normals[:, 2] * focal - normals[:, 0] * across + normals[:, 1] * down[:, None]
        return torch.where(towards_eye[:, None] < 0, -normals, normals).to(self._device)

    @functools.cached_property
    def _smooth(self) -> Any:
        welded = trimesh.Trimesh(
            normalised(self._first.vertices).numpy(), self._first.faces.numpy()
        )
        smooth = trimesh.graph.smooth_shade(welded, angle=CREASE, facet_minarea=None)
        corners = torch.tensor(smooth.vertices[smooth.faces])
        normals = torch.tensor(smooth.vertex_normals[smooth.faces])
        return self._scene([self._shape(corners, {"type": "rgb", "value": 1.0}, normals=normals)])

    def _textured(self, mesh: Mesh) -> Any:
        corners, shapes = normalised(mesh.vertices)[mesh.faces], []
        for index in mesh.face_materials.unique().tolist():
            chosen = mesh.face_materials == index
            reflectance, uv = self._reflectance(mesh.materials[index], mesh.uv[chosen])
            shapes.append(self._shape(corners[chosen], reflectance, uv=uv))
        return self._scene(shapes)

    def _vertex_coloured(self, mesh: Mesh) -> Any:
        if mesh.colours is None:
            return None
        reflectance = {"type": "mesh_attribute", "name": "vertex_color"}
        shape = self._shape(normalised(mesh.vertices)[mesh.faces], reflectance)
        shape.add_attribute("vertex_color", _per_corner(mesh.colours))
        return self._scene([shape])

    def _reflectance(self, material: Material, uv: Tensor) -> tuple[dict[str, Any], Tensor]:
        factor = torch.tensor(material.factor).float()[:, None, None]
        if material.texture is None:
            value = linear_to_srgb(factor).clamp(0, 1).flatten().tolist()
            return {"type": "rgb", "value": value}, uv
        texture, wrap = material.texture, material.wrap[0]
        if material.wrap[1] != wrap:
            texture, uv = _as_repeating(texture, material, uv)
            wrap = "repeat"
        # Mitsuba wants two texels each way, and doubling a lone one changes nothing.
        texture = texture.expand(3, *(max(side, 2) for side in texture.shape[1:])) / 255
        if (factor != 1).any():
            texture = linear_to_srgb(srgb_to_linear(texture) * factor).clamp(0, 1)
        bitmap = self._mi.Bitmap(texture.permute(1, 2, 0).contiguous().numpy())
        return {
            "type": "bitmap",
            "bitmap": bitmap,
            "raw": True,
            "wrap_mode": wrap,
            "filter_type": "nearest" if material.nearest else "bilinear",
        }, uv

    def _shape(
        self,
        corners: Tensor,
        reflectance: dict[str, Any],
        uv: Tensor | None = None,
        normals: Tensor | None = None,
    ) -> Any:
        mi = self._mi
        faces = np.arange(3 * len(corners), dtype=np.uint32).reshape(-1, 3)
        fields = {"positions": corners, "normals": normals, "texcoords": uv}
        given = {name: _per_corner(values) for name, values in fields.items() if values is not None}
        shape = mi.Mesh("mesh", faces, **given, face_normals=normals is None)
        paint = {"type": "diffuse", "reflectance": reflectance}
        shape.set_bsdf(mi.load_dict({"type": "twosided", "side": paint}))
        return shape

    def _scene(self, shapes: list[Any]) -> Any:
        named = {f"shape{index}": shape for index, shape in enumerate(shapes)}
        return self._mi.load_dict({"type": "scene"} | named)


def _per_corner(values: Tensor) -> np.ndarray:
    return values.float().flatten(0, 1).numpy()


def _as_repeating(texture: Tensor, material: Material, uv: Tensor) -> tuple[Tensor, Tensor]:
    """A texture and UVs that look the same when repeated: Mitsuba wraps both axes alike."""
    uv = uv.clone()
    for axis, along, wrap in zip((2, 1), uv.unbind(2), material.wrap, strict=True):
        texels = texture.shape[axis]
        if wrap == "mirror":
            texture = torch.cat([texture, texture.flip(axis)], axis)
            along /= 2
        elif wrap == "clamp":
            low, high = math.floor(along.min() * texels) - 1, math.ceil(along.max() * texels) + 1
            if (high - low) * texture.shape[3 - axis] > MAX_PIXELS:
                raise InputError(
                    "The mesh's UVs run too far past a clamped texture for Mitsuba to show it. "
                    "Leave out --renderer."
                )
            texture = texture.index_select(axis, torch.arange(low, high).clamp(0, texels - 1))
            along.mul_(texels).sub_(low).div_(high - low)
    return texture, uv
