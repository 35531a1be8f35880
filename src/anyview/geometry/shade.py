"""The unlit colour that a mesh's file describes, at points on its faces."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from anyview.colour import linear_to_srgb, srgb_to_linear
from anyview.geometry.mesh import Material, Mesh
from anyview.geometry.raster import by_corner, interpolate, look_up


class Shader:
    def __init__(self, mesh: Mesh, device: torch.device | str) -> None:
        self._uv = by_corner(mesh.uv).to(device)
        self._colours = None if mesh.colours is None else by_corner(mesh.colours).to(device)
        self._face_materials = mesh.face_materials.int().to(device)
        self._materials = mesh.materials
        self._textures: dict[tuple[object, ...], Tensor] = {}

    def __call__(self, face: Tensor, barycentric: Tensor) -> Tensor:
        """sRGB [3, N] at the points `barycentric` [3, N] of the faces `face` [N]."""
        if len(self._materials) == 1:
            return self._colour(self._materials[0], face, barycentric)
        which = look_up(self._face_materials, face)
        groups = which.argsort(stable=True).split(which.bincount(minlength=1).tolist())
        colour = barycentric.new_empty(3, len(face))
        for material, group in zip(self._materials, groups, strict=False):
            if len(group):
                part = self._colour(material, look_up(face, group), look_up(barycentric, group))
                colour.scatter_(1, group.expand(3, -1), part)
        return colour

    def _colour(self, material: Material, face: Tensor, barycentric: Tensor) -> Tensor:
        if material.texture is None:
            colour = barycentric.new_ones(3, 1)
        else:
            uv = interpolate(self._uv, face, barycentric)
            colour = self._sample(material.texture, material, uv)
        if self._colours is not None or material.factor != (1, 1, 1):
            tint = barycentric.new_tensor(material.factor)[:, None]
            if self._colours is not None:
                tint = tint * interpolate(self._colours, face, barycentric)
            colour = linear_to_srgb(srgb_to_linear(colour) * tint).clamp_(0, 1)
        return colour.expand(3, len(face))

    def _sample(self, texture: Tensor, material: Material, uv: Tensor) -> Tensor:
        key = (id(texture), material.wrap)  # materials often share one picture
        if key not in self._textures:
            self._textures[key] = _with_wrapped_edges(texture.to(uv.device), material) / 255
        height, width = texture.shape[1:]
        for along, wrap, texels in zip(uv, material.wrap, (width, height), strict=True):
            if wrap == "repeat":
                along.sub_(along.floor()).mul_(texels / (texels + 2)).add_(1 / (texels + 2))
            elif wrap == "mirror":
                along.sub_((along / 2).round_(), alpha=2).abs_()
        grid = uv.mul_(2).sub_(1).T[None, None]
        mode = "nearest" if material.nearest else "bilinear"
        return grid_sample(self._textures[key][None], grid, mode, "border", False)[0, :, 0]


def _with_wrapped_edges(texture: Tensor, material: Material) -> Tensor:
    for axis, wrap in zip((2, 1), material.wrap, strict=True):
        if wrap == "repeat":
            first, last = texture.narrow(axis, 0, 1), texture.narrow(axis, -1, 1)
            texture = torch.cat([last, texture, first], axis)
    return texture.contiguous()
