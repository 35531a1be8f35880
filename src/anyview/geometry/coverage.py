"""Which texels a layout of flat triangles [F, 3, 2], given in texels, reaches and shares."""

from collections.abc import Iterator

import torch
from torch import Tensor

from anyview.geometry.raster import rasterise_flat

_POINTS_AT_ONCE = 1_000_000
_INSIDE = 1e-3  # barycentric margin: neighbours that meet on a texel's centre do not overlap


def flat_areas(triangles: Tensor) -> Tensor:
    first, second = (triangles[:, 1:] - triangles[:, :1]).unbind(1)
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]).abs() / 2


def edge_points(triangles: Tensor, spacing: float) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Batches of (face, barycentric, position) along every edge, at most `spacing` apart.

    These find the slivers and specks that fall between texel centres.
    """
    starts = triangles.reshape(-1, 2)
    spans = triangles.roll(-1, 1).reshape(-1, 2) - starts
    counts = (spans.norm(dim=1) / spacing).long() + 1
    batch_sizes = (counts.cumsum(0) // _POINTS_AT_ONCE).unique_consecutive(return_counts=True)[1]
    corners = torch.eye(3)
    for edges in torch.arange(len(counts)).split(batch_sizes.tolist()):
        count = counts[edges]
        edge = edges.repeat_interleave(count)
        step = torch.arange(len(edge)) - (count.cumsum(0) - count).repeat_interleave(count)
        along = (step / counts[edge])[:, None]
        barycentric = corners[edge % 3].lerp(corners[(edge + 1) % 3], along)
        yield edge // 3, barycentric, starts[edge] + along * spans[edge]


def texel_index(positions: Tensor, size: tuple[int, int]) -> Tensor:
    """The row-major index of the texel under each position [N, 2]."""
    height, width = size
    columns, rows = positions.long().unbind(1)
    return rows.clamp(0, height - 1) * width + columns.clamp(0, width - 1)


def reached_texels(triangles: Tensor, size: tuple[int, int]) -> Tensor:
    reached = rasterise_flat(triangles, size)[0] >= 0
    for _, _, positions in edge_points(triangles, spacing=0.5):
        reached.view(-1)[texel_index(positions, size)] = True
    return reached


def overlaps(triangles: Tensor, size: tuple[int, int]) -> tuple[Tensor, float]:
    """For each texel under several faces, the last of them; and such texels' share of all used."""
    forwards, forwards_at = rasterise_flat(triangles, size)
    backwards, backwards_at = rasterise_flat(triangles.flip(0), size)
    used = (forwards >= 0) & (backwards >= 0)
    backwards = len(triangles) - 1 - backwards
    differ = used & (forwards != backwards)
    inside = torch.maximum(forwards_at[differ].amin(1), backwards_at[differ].amin(1)) > _INSIDE
    last = torch.maximum(forwards[differ], backwards[differ])[inside]
    return last, len(last) / max(int(used.sum()), 1)
