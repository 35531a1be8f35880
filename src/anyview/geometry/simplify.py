"""A coarser stand-in for a dense mesh, which shows the same texture in the same places."""

import math

import torch
from torch import Tensor

from anyview.geometry.surface import connected, weld

_UV_STEPS = 2**16 - 1
_SEAM_WEIGHT = 1e4
_MOST_TEXTURE_LOST = 0.05


def simplify(
    vertices: Tensor, faces: Tensor, uv: Tensor, about: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalised vertices [V, 3], faces [F, 3] and UVs [F, 3, 2], reduced to `about` so many faces.

    Vertices that share a cell of a grid and are joined within it become one, so that the two sides
    of a thin part stay apart. Where charts or bodies are so small that this would lose them, the
    grid is made finer, and in the end the mesh is returned as it is.
    """
    points, corners = weld(vertices, faces)
    a, b, c = points[corners].unbind(1)
    area = float(torch.linalg.cross(b - a, c - a).norm(dim=1).sum()) / 2
    # A wedge is a vertex with one of its UVs: a vertex on a seam has several.
    u, v = (uv.clamp(0, 1) * _UV_STEPS).round().long().unbind(2)
    keys, wedges = (corners << 32 | u << 16 | v).unique(return_inverse=True)
    wedge_point = keys >> 32
    wedge_uv = uv.new_empty(len(keys), 2).index_put_((wedges.flatten(),), uv.reshape(-1, 2))
    # Seams outweigh the rest, so that they stay where they are both in space and in the texture.
    weight = torch.where(torch.bincount(wedge_point, minlength=len(points)) > 1, _SEAM_WEIGHT, 1.0)
    sides = torch.stack([wedges.flatten(), wedges.roll(1, 1).flatten()])
    texture_area = _texture_area(uv)

    while area > 0 and about < len(faces):
        # A surface crosses about 1.5 cells for each cell's face of area, and a vertex has 2 faces.
        x, y, z = ((points + 1) / math.sqrt(3 * area / about)).long().unbind(1)
        cell = (x << 42 | y << 21 | z)[wedge_point]
        within = sides[:, cell[sides[0]] == cell[sides[1]]]
        cluster, patch = connected(wedge_point[within], len(points)), connected(within, len(keys))
        merged = cluster[corners]
        kept = (merged != merged.roll(1, 1)).all(1)
        new_uv = _means(wedge_uv, patch, weight[wedge_point])[patch[wedges[kept]]]
        if _texture_area(new_uv) > (1 - _MOST_TEXTURE_LOST) * texture_area:
            return _means(points, cluster, weight), merged[kept], new_uv
        about *= 3
    return vertices, faces, uv


def _means(values: Tensor, group: Tensor, weight: Tensor) -> Tensor:
    totals = [torch.bincount(group, column.double() * weight) for column in values.T]
    return (torch.stack(totals, 1) / torch.bincount(group, weight.double())[:, None]).float()


def _texture_area(uv: Tensor) -> float:
    first, second = (uv[:, 1:] - uv[:, :1]).unbind(1)
    return float((first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]).abs().sum()) / 2
