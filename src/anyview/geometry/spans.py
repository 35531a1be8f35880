"""Scan conversion: triangles to rows, rows to samples, and the nearest triangle at each sample.

Arrays keep the triangle on their last axis, so that every operation runs over contiguous memory.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

# Depth slopes are taken over at least this many pixels, so that slivers cannot poke through.
_THINNEST = 1e-3


def batch_size(device: torch.device) -> int:
    """How many rows or samples to work on at once: a CPU wants them in cache, a GPU wants many."""
    return 1 << 17 if device.type == "cpu" else 1 << 24


@functools.cache
def sample_offsets(samples: int, device: torch.device) -> Tensor:
    """Where the sample of each of a pixel's `samples` rows lies across the pixel, in (0, 1).

    They form the lattice with the widest spacing in which no two share a row or a column.
    """

    def spacing(stride: int) -> float:
        return min(
            math.hypot(row, min(row * stride % samples, -row * stride % samples))
            for row in range(1, samples + 1)
        )

    strides = (stride for stride in range(1, samples + 1) if math.gcd(stride, samples) == 1)
    stride = max(strides, key=spacing)
    columns = (torch.arange(samples) * stride + (stride - 1) // 2) % samples
    return ((columns + 0.5) / samples).to(device)


def nearest_triangles(
    corners: Tensor, picture: Tensor, shape: tuple[int, int, int], samples: int = 1
) -> Tensor:
    """The nearest triangle at each sample, or -1: int32 [n, H, samples, W] for `shape` (n, H, W).

    `corners` [3, 3, T] holds x, y (in pixels) and nearness, for three corners, for T triangles;
    `picture` [T] says in which picture each lies. Nearness varies linearly across a triangle, and
    the later triangle wins a tie. A sample on a shared edge belongs to exactly one side.
    """
    pictures, height, width = shape
    device, rows = corners.device, height * samples
    nearest = torch.full((pictures * rows * width,), -1, dtype=torch.int32, device=device)
    nearness = torch.full(nearest.shape, -math.inf, device=device)
    offsets = sample_offsets(samples, device).repeat(height)
    step = batch_size(device)
    for first in range(0, corners.shape[-1], step):
        part = slice(first, first + step)
        for triangle, row, left, length, near, slope in _spans(corners[..., part], offsets, shape):
            start = (picture[part].index_select(0, triangle) * rows + row) * width + left
            triangle = triangle + (first + 1)
            for span, along in _expand(length):
                sample = start.index_select(0, span).add_(along).long()
                here = near.index_select(0, span).addcmul_(slope.index_select(0, span), along)
                # Two 32-bit passes, since MPS cannot reduce depth and index packed in 64 bits.
                # Batches come in order, so a later winner always has the larger index.
                nearness.scatter_reduce_(0, sample, here, "amax")
                won = here >= nearness.index_select(0, sample)
                winner = triangle.index_select(0, span).mul_(won).sub_(1)
                nearest.scatter_reduce_(0, sample, winner, "amax")
    return nearest.view(pictures, height, samples, width)


def _spans(
    corners: Tensor, offsets: Tensor, shape: tuple[int, int, int]
) -> Iterator[tuple[Tensor, ...]]:
    """Batches of triangle, row, first column, length, nearness at the start, and its slope."""
    _, height, width = shape
    rows = len(offsets)
    top, middle, bottom = _from_top_to_bottom(corners)
    for corner in (top, middle, bottom):
        corner[1].mul_(rows // height).sub_(0.5)  # row r now lies at y = r
    first, split, last = (corner[1].ceil().clamp_(0, rows) for corner in (top, middle, bottom))
    long, upper, lower = _per_row(top, bottom), _per_row(top, middle), _per_row(middle, bottom)
    across = middle - top - long * (middle[1] - top[1])
    slope = across[2] / across[0].abs().clamp_(min=_THINNEST).copysign_(across[0])
    usable = (top + middle + bottom + long).sum(0).mul_(0) == 0  # neither infinite nor NaN

    # Each triangle is an upper and a lower half, between its long edge and one short edge.
    def halves(upper: Tensor, lower: Tensor) -> Tensor:
        return torch.stack([upper, lower], 1).view(-1)

    first_row = halves(first, split)
    counts = halves(torch.where(usable, split - first, 0), torch.where(usable, last - split, 0))
    short = halves(top[0], middle[0]), halves(top[1], middle[1]), halves(upper[0], lower[0])
    for half, down in _expand(counts.int()):
        triangle = half >> 1
        y = first_row.index_select(0, half).add_(down)
        row = y.int()
        offset = offsets.index_select(0, row)
        # Both triangles at an edge do the very same arithmetic on it, which leaves no cracks.
        long_x, drop = _crossing(top[0], top[1], long[0], triangle, y)
        short_x, _ = _crossing(*short, half, y)
        long_x, short_x = long_x.sub_(offset), short_x.sub_(offset)
        left = torch.minimum(long_x, short_x).ceil_().clamp_(0, width)
        right = torch.maximum(long_x, short_x).ceil_().clamp_(0, width)
        span_slope = slope.index_select(0, triangle)
        near = top[2].index_select(0, triangle).addcmul_(long[2].index_select(0, triangle), drop)
        near.addcmul_(span_slope, left - long_x)
        yield triangle, row, left.int(), right.sub_(left).int(), near, span_slope


def _from_top_to_bottom(corners: Tensor) -> tuple[Tensor, ...]:
    a, b, c = corners[1]
    # Each corner's rank, with ties broken by position. Far faster than a sort along so short an axis.
    ab, ac, bc = (a > b).long(), (a > c).long(), (b > c).long()
    rank = torch.stack([ab + ac, 1 - ab + bc, 2 - ac - bc])
    return corners.clone().scatter_(1, rank.expand(3, -1, -1), corners).unbind(1)


def _per_row(start: Tensor, end: Tensor) -> Tensor:
    change = end - start
    return change / change[1].clamp(min=1e-12)


def _crossing(
    x: Tensor, y: Tensor, slope: Tensor, edge: Tensor, row: Tensor
) -> tuple[Tensor, Tensor]:
    drop = row - y.index_select(0, edge)
    return slope.index_select(0, edge).mul_(drop).add_(x.index_select(0, edge)), drop


def _expand(counts: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of (i, j) for every j below `counts[i]`, in order."""
    device = counts.device
    ends = counts.cumsum(0)
    total, step = int(ends[-1]), batch_size(device)
    cuts = [(0, 0), (len(counts), total)]
    if total > step:
        items = torch.searchsorted(ends, torch.arange(step, total, step, device=device))
        cuts[1:1] = zip(items.tolist(), (ends[items] - counts[items]).tolist(), strict=True)
    for (first, done), (last, until) in itertools.pairwise(cuts):
        if until == done:
            continue
        stops = (ends[first:last] - done).int()
        # Marking where each item stops and summing the marks beats repeat_interleave on short runs.
        marks = torch.zeros(until - done + 1, dtype=torch.int32, device=device)
        marks.index_add_(0, stops, torch.ones_like(stops))
        item = marks[:-1].cumsum(0, dtype=torch.int32)
        starts = (stops - counts[first:last]).index_select(0, item)
        yield item.add_(first), torch.arange(len(item), dtype=torch.int32, device=device) - starts
