"""A mesh's shape as the renderers need it: welded, with its edges, normals and closed bodies."""

import functools
import math

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize

from anyview.geometry.raster import by_corner

_WELD_STEPS = 2**20 - 1  # per unit, so that three coordinates in [-1, 1] fill one int64
CREASE = math.radians(35)  # a face further than this from its vertex's normal keeps its own


class Surface:
    """`vertices` [3, V] and `faces` [3, F] on a device. The rest is worked out when first used."""

    def __init__(self, vertices: Tensor, faces: Tensor, device: torch.device | str) -> None:
        """From normalised vertices [V, 3] and faces [F, 3]."""
        self._points, self._faces = weld(vertices.cpu(), faces.cpu())
        self.device = torch.device(device)
        self.vertices = self._points.T.contiguous().to(device)
        self.faces = self._faces.T.int().contiguous().to(device)

    @functools.cached_property
    def normals(self) -> Tensor:
        """Unit normals at each corner [3, 3, F], smooth except across creases."""
        corners = self._points[self._faces]
        sides = corners.roll(-1, 1) - corners
        areas = torch.linalg.cross(sides[:, :1], sides[:, 1:2])
        flat, sides = normalize(areas, dim=2), normalize(sides, dim=2)
        angles = (sides * -sides.roll(1, 1)).sum(2, keepdim=True).clamp(-1, 1).acos()
        totals = torch.zeros_like(self._points)
        # Weighting by area keeps a large face flat beside its bevel.
        totals.index_add_(0, self._faces.flatten(), (areas * angles).view(-1, 3))
        smooth = normalize(totals, dim=1)[self._faces]
        creased = (smooth * flat).sum(2, keepdim=True) < math.cos(CREASE)
        return by_corner(torch.where(creased, flat, smooth)).to(self.device)

    @functools.cached_property
    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge's two vertices [2, E], two of its faces [2, E], and their `agreement` [E].

        The surface carries on past an edge wherever the product of its faces' facings equals
        `agreement`: 1 if they are wound alike, -1 if not, and 2, so never, at a border.
        """
        ends, edge, direction = self._sides
        proper = direction.view(-1, 3).all(1)  # faces with three different vertices
        side = proper.repeat_interleave(3).nonzero()[:, 0]
        edge = edge[side]
        first, last = (
            edge.new_zeros(ends.shape[1]).scatter_reduce_(0, edge, side, end, include_self=False)
            for end in ("amin", "amax")
        )
        agreement = torch.where(first == last, 2.0, -direction[first] * direction[last])
        faces = torch.stack([first, last]) // 3
        return ends.to(self.device), faces.to(self.device), agreement.to(self.device)

    @functools.cached_property
    def enclosed(self) -> Tensor | None:
        """[F]: the side that faces into a closed body (1 front, -1 back, 0 neither), if any do."""
        ends, edge, direction = self._sides
        body = connected(ends, len(self._points))
        unmatched = torch.bincount(edge, direction) != 0
        a, b, c = self._points[self._faces].double().unbind(1)
        face_body = body[self._faces[:, 0]]
        volume = torch.bincount(face_body, (a * torch.linalg.cross(b, c)).sum(1), len(body))
        volume[body[ends[0, unmatched]]] = 0
        enclosed = -volume.sign()[face_body].float()
        return enclosed.to(self.device) if enclosed.any() else None

    @functools.cached_property
    def _sides(self) -> tuple[Tensor, Tensor, Tensor]:
        """The edges' vertices [2, E]; for each side of each face, its edge and its direction."""
        start, end = self._faces.flatten(), self._faces.roll(-1, 1).flatten()
        count = len(self._points)
        key = torch.minimum(start, end) * count + torch.maximum(start, end)
        keys, edge = key.unique(return_inverse=True)
        return torch.stack([keys // count, keys % count]), edge, (end - start).sign().float()


def weld(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The same faces over one copy of each normalised vertex."""
    x, y, z = ((vertices.double() + 1) * _WELD_STEPS).round().long().unbind(1)
    keys, welded = (x << 42 | y << 21 | z).unique(return_inverse=True)
    copy = torch.zeros_like(keys).scatter_reduce_(0, welded, torch.arange(len(welded)), "amax")
    return vertices[copy], welded[faces]


def connected(links: Tensor, count: int) -> Tensor:
    """A label [count] shared by the items that `links` [2, L] join."""
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links.numpy())), shape=(count, count))
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()
