"""The unlit colour that a mesh's file describes, at points on its faces."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from anyview.colour import linear_to_srgb, srgb_to_linear
from anyview.geometry.mesh import Material, Mesh, Wrap

_WHITE = (1.0, 1.0, 1.0)


def surface_colour(mesh: Mesh, face: Tensor, barycentric: Tensor) -> Tensor:
    """sRGB [N, 3] at the points `barycentric` [N, 3] of the faces `face` [N]."""
    uv = (mesh.uv[face] * barycentric[..., None]).sum(1)
    colour = torch.ones(3, len(face), device=face.device)
    which = mesh.face_materials[face]
    for index, material in enumerate(mesh.materials):
        if material.texture is not None:
            chosen = (which == index).nonzero()[:, 0]
            colour[:, chosen] = _texture_colour(material, uv[chosen])
    if mesh.colours is None and all(m.factor == _WHITE for m in mesh.materials):
        return colour.T
    tint = torch.tensor([m.factor for m in mesh.materials], device=face.device)[which]
    if mesh.colours is not None:
        tint = tint * (mesh.colours[face] * barycentric[..., None]).sum(1)
    return linear_to_srgb(srgb_to_linear(colour.T) * tint).clamp(0, 1)


def _texture_colour(material, uv):
    texture = material.texture
    _, h, w = texture.shape

    def wrapped(i, n, mode):
        if mode == "repeat":
            return i % n
        if mode == "clamp":
            return i.clamp(0, n - 1)
        i = i % (2 * n)
        return torch.minimum(i, 2 * n - 1 - i)

    def at(x, y):
        return (
            texture[
                :, wrapped(y.long(), h, material.wrap[1]), wrapped(x.long(), w, material.wrap[0])
            ]
            / 255
        )

    x, y = uv[:, 0] * w, uv[:, 1] * h
    if material.nearest:
        return at(x.floor(), y.floor())
    x, y = x - 0.5, y - 0.5
    i, j = x.floor(), y.floor()
    return (
        at(i, j).lerp(at(i + 1, j), x - i).lerp(at(i, j + 1).lerp(at(i + 1, j + 1), x - i), y - j)
    )
