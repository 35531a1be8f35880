"""Anti-alias the silhouette in a raster of one sample a pixel, from the edges that form it."""

import torch
from torch import Tensor

from anyview.geometry.raster import NEAR, Raster, look_up
from anyview.geometry.spans import expand
from anyview.geometry.surface import Surface


def soften_outline(raster: Raster, surface: Surface) -> Tensor:
    """The covered share of each pixel [n, 1, H, W].

    Where the outline passes between a covered pixel's centre and an empty neighbour's, its place
    gives both their shares. A neighbour that gains a share is given the covered pixel's triangle
    in `raster`.
    """
    views, height, _, width = raster.nearest.shape
    nearest = raster.nearest.view(-1)
    view, ends = _contour(raster, surface)
    x, y, depth = ends
    x, y = x / depth + (width - 1) / 2, y / depth + (height - 1) / 2  # centres at whole numbers

    # Steep edges are followed down the rows and shallow ones along the columns.
    steep = (y[1] - y[0]).abs() > (x[1] - x[0]).abs()
    along, across = torch.where(steep, y, x), torch.where(steep, x, y)
    lines, places = torch.where(steep, height, width), torch.where(steep, width, height)
    first, last = (end.ceil().clamp(min=0).minimum(lines) for end in along.aminmax(dim=0))
    slope = (across[1] - across[0]) / (along[1] - along[0])
    counts = ((last - first) * (depth.amin(0) >= NEAR)).nan_to_num_(0).int()

    coverage = (nearest + 1).clamp_(max=1).float()
    batches = list(expand(counts))
    if batches:
        edge, step = (torch.cat(parts).long() for parts in zip(*batches, strict=True))
        line = first[edge] + step
        place = across[0, edge] + (line - along[0, edge]) * slope[edge]
        before = place.floor()
        stride = torch.where(steep[edge], 1, width)
        pixel = view[edge] * (height * width) + line.long() * (width + 1 - stride)
        pixel += before.long() * stride
        inside = ((before >= 0) & (before < places[edge] - 1)).nonzero()[:, 0]
        _share(coverage, nearest, pixel[inside], stride[inside], (place - before)[inside])
    return coverage.view(views, 1, height, width)


def _contour(raster: Raster, surface: Surface) -> tuple[Tensor, Tensor]:
    """The view [C] and end points [3, 2, C] of edges where the surface ends or turns away."""
    vertices, faces, agreement = surface.edges
    one, other = look_up(raster.facing, faces).unbind(1)
    view, edge = (one * other - agreement).nonzero().unbind(1)
    return view, raster.points[:, view, vertices[:, edge]]


def _share(
    coverage: Tensor, nearest: Tensor, pixel: Tensor, stride: Tensor, fraction: Tensor
) -> None:
    """Account for edges `fraction` of the way from each `pixel` to the one `stride` further on."""
    covered = coverage[pixel]
    pair = (covered != coverage[pixel + stride]).nonzero()[:, 0]
    pixel, stride, fraction, forwards = pixel[pair], stride[pair], fraction[pair], covered[pair] > 0
    reach = torch.where(forwards, fraction, 1 - fraction)
    inner = torch.where(forwards, pixel, pixel + stride)
    outer = torch.where(forwards, pixel + stride, pixel)

    # Of several edges between the same two pixels, the outermost is the outline.
    keys, group = (pixel * 2 + (stride > 1)).unique(return_inverse=True)
    furthest = reach.new_zeros(len(keys)).scatter_reduce_(0, group, reach, "amax")
    outermost = (reach == furthest[group]).float()
    copies = torch.zeros_like(furthest).scatter_add_(0, group, outermost)
    excess = (reach - 0.5) * outermost / copies[group]

    coverage.scatter_add_(0, torch.where(excess > 0, outer, inner), excess).clamp_(0, 1)
    nearest.scatter_reduce_(0, outer, torch.where(excess > 0, nearest[inner], -1), "amax")
