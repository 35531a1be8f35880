"""Cut a surface into charts that each face along one axis, flatten them and pack them.

Projection needs no solver, so the time is linear in the faces whatever their topology.
"""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from anyview.geometry.coverage import flat_areas, overlaps
from anyview.geometry.packing import pack
from anyview.geometry.surface import connected

_AXES = torch.cat([torch.eye(3), -torch.eye(3)])
_LEAST_FACING = 0.3  # the cosine below which a face would be too foreshortened in a chart
_SMALL_CHART = 400  # cells; a smaller chart would spend more on its gap than on itself
_ABSORB_ROUNDS = 6
_UNFOLD_ROUNDS = 8
_HARMLESS_BLUR = 0.25
_MOST_SCALE = 4
_MOST_GROWTH = 2  # of the charts' total area
_MOST_ENLARGED = 0.45  # of the surface; under a half, so that the median density stays put
_NEGLIGIBLE_OVERLAP = 2e-5


def unwrap(corners: Tensor, piece: Tensor, blur: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """Lay `corners` [F, 3, 3], measured in cells, on a sheet: [F, 3, 2] and the sheet's (H, W).

    No chart spans two values of `piece` [F]. Charts with a large `blur` [F], the squared error
    that baking would leave, are drawn larger.
    """
    normals = torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
    pairs = neighbours(label_rows(corners.reshape(-1, 3)).view(-1, 3), piece)
    axis = _choose_axes(normals, pairs)
    depth = (corners.mean(1) * _AXES[axis]).sum(1)
    chart = components(pairs, axis)
    for rounds_left in reversed(range(_UNFOLD_ROUNDS)):
        scale = _detail_scale(blur, normals.norm(dim=1), chart)[:, None, None]
        triangles, (height, width) = pack(_flatten(corners, normals, axis, chart) * scale, chart)
        zoom = min(2, 2048 / max(height, width))
        covering, share = overlaps(triangles * zoom, (int(height * zoom), int(width * zoom)))
        if share <= _NEGLIGIBLE_OVERLAP:
            break
        part = _separate(chart, depth, covering, flat_areas(triangles) * zoom**2)
        if rounds_left == 1:  # a single triangle cannot overlap itself
            part = torch.where(torch.isin(chart, chart[covering]), torch.arange(len(chart)), 0)
        chart = components(pairs, chart * (len(chart) + 3) + part)
    return triangles, (height, width)


def label_rows(rows: Tensor) -> Tensor:
    """One integer for each row of `rows` [N, D], the same where the rows are equal."""
    label = np.zeros(len(rows), np.int64)
    for column in rows.numpy().T:  # many times faster than unique over whole rows
        values, rank = np.unique(column, return_inverse=True)
        label = np.unique(label * len(values) + rank, return_inverse=True)[1]
    return torch.from_numpy(label)


def neighbours(faces: Tensor, piece: Tensor) -> Tensor:
    """Pairs [2, N] of faces in one piece that run along an edge in opposite directions.

    Each pair comes in both orders. Where an edge is doubled, so is the surface, and the k-th
    face on one side goes with the k-th on the other.
    """
    start = label_rows((faces * (piece.max() + 1) + piece[:, None]).view(-1, 1)).view(-1, 3)
    start, end = start.flatten(), start.roll(-1, 1).flatten()
    edges, order = (start * len(start) + end).sort(stable=True)
    opposite = (end * len(start) + start)[order]
    repeat = torch.arange(len(edges)) - torch.searchsorted(edges, edges)
    match = torch.searchsorted(edges, opposite) + repeat
    found = (match < len(edges)) & (edges[match.clamp(max=len(edges) - 1)] == opposite)
    found &= (start != end)[order]
    return torch.stack([order[found], order[match[found]]]) // 3


def components(pairs: Tensor, label: Tensor) -> Tensor:
    """Number the connected groups of faces that share a `label` [F]."""
    return connected(pairs[:, label[pairs[0]] == label[pairs[1]]], len(label))


def _graph(pairs: Tensor, faces: int) -> sparse.csr_array:
    ones = np.ones(pairs.shape[1], np.float32)
    return sparse.csr_array((ones, tuple(pairs.numpy())), shape=(faces, faces))


def _chart_sums(values: Tensor, chart: Tensor) -> Tensor:
    """For each face, the sum of `values` over its chart."""
    totals = values.new_zeros(int(chart.max()) + 1, *values.shape[1:], dtype=torch.float64)
    return totals.index_add_(0, chart, values.double()).to(values.dtype)[chart]


def _choose_axes(normals: Tensor, pairs: Tensor) -> Tensor:
    areas = normals.norm(dim=1)
    allowed = normals @ _AXES.T >= _LEAST_FACING * areas[:, None]
    # A scan's normals are noisy; following the smoothed ones keeps its charts whole.
    graph, smooth = _graph(pairs, len(normals)), normals.numpy()
    for _ in range(int(math.sqrt(len(normals)) / 30)):
        smooth = (smooth + graph @ smooth) / 4
    axis = (torch.from_numpy(smooth) @ _AXES.T).masked_fill(~allowed, -math.inf).argmax(1)

    face, other = pairs
    for _ in range(_ABSORB_ROUNDS):
        size = _chart_sums(areas, components(pairs, axis))
        joins = (size[face] < _SMALL_CHART) & (size[other] > size[face])
        joins &= allowed[face, axis[other]]
        if not joins.any():
            break
        offer = size[other[joins]].long() * len(_AXES) + axis[other[joins]]  # the largest wins
        axis = axis.scatter_reduce(0, face[joins], offer, "amax", include_self=False) % len(_AXES)
    return axis


def _flatten(corners: Tensor, normals: Tensor, axis: Tensor, chart: Tensor) -> Tensor:
    """Project along the axis, then undo the foreshortening that the whole chart shares."""
    across = (axis[:, None] + torch.tensor([1, 2])) % 3
    flat = corners.gather(2, across[:, None].expand(-1, 3, -1))
    total = _chart_sums(normals, chart)
    length = total.norm(dim=1).clamp(min=1e-20)
    tilt = total.gather(1, across) / length[:, None]
    facing = ((total * _AXES[axis]).sum(1) / length).clamp(min=_LEAST_FACING)
    stretch = tilt / (facing * (1 + facing))[:, None]
    flat = flat + (flat * tilt[:, None]).sum(2, keepdim=True) * stretch[:, None]
    curvature = (_chart_sums(normals.norm(dim=1), chart) / length).clamp(min=1)
    return flat * curvature.sqrt()[:, None, None]


def _detail_scale(blur: Tensor, areas: Tensor, chart: Tensor) -> Tensor:
    """Error falls as scale^-2 and cost grows as scale^2, so the best scale is blur^(1/4)."""
    chart_blur = _chart_sums(blur * areas, chart) / _chart_sums(areas, chart).clamp(min=1e-20)
    total, harmless = areas.sum(), _HARMLESS_BLUR
    while True:
        scale = (chart_blur / harmless).pow(1 / 4).clamp(1, _MOST_SCALE)
        too_large = (areas * scale**2).sum() > _MOST_GROWTH * total
        if not (too_large or areas[scale > 1].sum() > _MOST_ENLARGED * total):
            return scale
        harmless *= 1.5


def _separate(chart: Tensor, depth: Tensor, covering: Tensor, areas: Tensor) -> Tensor:
    """Parts that overlap less: a stray flap comes off, and a spiral is halved along its axis."""
    covered = torch.bincount(covering, minlength=len(chart)).float()
    is_spiral = _chart_sums(covered, chart) > 0.02 * _chart_sums(areas, chart)
    middle = _chart_sums(depth, chart) / _chart_sums(torch.ones_like(depth), chart)
    return torch.where(is_spiral, depth > middle, covered > 0).long()
