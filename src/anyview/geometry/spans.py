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

    They form the most widely spaced lattice in which no two share a row or a column, shifted so
    that it leans along neither diagonal.
    """
    steps = torch.arange(samples)
    centred = steps - (samples - 1) / 2

    def spacing(stride: int) -> float:
        return min(
            math.hypot(row, min(row * stride % samples, -row * stride % samples))
            for row in range(1, samples + 1)
        )

    strides = (stride for stride in range(1, samples + 1) if math.gcd(stride, samples) == 1)
    shifted = (steps * max(strides, key=spacing) + steps[:, None]) % samples
    columns = shifted[(shifted * centred).sum(1).abs().argmin()]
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
        for triangle, line, left, length, near, slope in _spans(
            corners[..., part], picture[part] * rows, offsets, samples, width
        ):
            start = line.long().mul_(width).add_(left)
            triangle.add_(first + 1)
            for span, along in expand(length):
                sample = start.index_select(0, span).add_(along)
                here = near.index_select(0, span).addcmul_(slope.index_select(0, span), along)
                # Two 32-bit passes, since MPS cannot reduce depth and index packed in 64 bits.
                # Batches come in order, so a later winner always has the larger index.
                nearness.scatter_reduce_(0, sample, here, "amax")
                won = here.ge_(nearness.index_select(0, sample)).int()
                winner = triangle.index_select(0, span).mul_(won).sub_(1)
                nearest.scatter_reduce_(0, sample, winner, "amax")
    return nearest.view(pictures, height, samples, width)


def _spans(
    corners: Tensor, first_line: Tensor, offsets: Tensor, samples: int, width: int
) -> Iterator[tuple[Tensor, ...]]:
    """Batches of triangle, line, first column, length, nearness at the start, and its slope."""
    corners = _from_top_to_bottom(corners)
    corners[1].mul_(samples).sub_(0.5)  # row r now lies at y = r
    top, middle, bottom = corners.unbind(1)
    first, split, last = corners[1].ceil().clamp_(0, len(offsets))
    long, upper, lower = _per_row(top, bottom), _per_row(top, middle), _per_row(middle, bottom)
    across = middle - top - long * (middle[1] - top[1])
    slope = across[2] / across[0].abs().clamp_(min=_THINNEST).copysign_(across[0])
    spoilt = (across + upper + lower).sum(0).mul_(0)  # NaN unless everything is finite
    short = corners[0, :2].reshape(-1), corners[1, :2].reshape(-1), torch.cat([upper[0], lower[0]])

    for triangle, down in expand((last - first + spoilt).nan_to_num_(0).int()):
        y = first.index_select(0, triangle).add_(down)
        in_lower_half = split.index_select(0, triangle).le_(y).int()
        # Both triangles at an edge do the very same arithmetic on it, which leaves no cracks.
        long_x, drop = _crossing(top[0], top[1], long[0], triangle, y)
        short_x, _ = _crossing(*short, triangle.add(in_lower_half, alpha=len(first)), y)
        row = y.int()
        offset = offsets.index_select(0, row)
        long_x, short_x = long_x.sub_(offset), short_x.sub_(offset)
        left = torch.minimum(long_x, short_x).ceil_().clamp_(0, width)
        right = torch.maximum(long_x, short_x).ceil_().clamp_(0, width)
        span_slope = slope.index_select(0, triangle)
        near = top[2].index_select(0, triangle).addcmul_(long[2].index_select(0, triangle), drop)
        near.addcmul_(span_slope, long_x.sub_(left), value=-1)
        line = row.add_(first_line.index_select(0, triangle))
        yield triangle, line, left.long(), right.sub_(left).int(), near, span_slope


def _from_top_to_bottom(corners: Tensor) -> Tensor:
    # Three comparisons are many times faster than a sort along so short an axis.
    a, b, c = corners[1]
    ab, ac, bc = (a > b).int(), (a > c).int(), (b > c).int()
    top, bottom = ab * (1 - bc) + 2 * ac * bc, (1 - ab) * bc + 2 * (1 - ac) * (1 - bc)
    order = torch.stack([top, 3 - top - bottom, bottom]).clamp_(0, 2)  # NaNs have no order
    index = order.mul_(len(a)).add_(torch.arange(len(a), dtype=torch.int32, device=a.device))
    return corners.reshape(3, -1).index_select(1, index.view(-1)).view(3, 3, -1)


def _per_row(start: Tensor, end: Tensor) -> Tensor:
    change = end - start
    return change / change[1].clamp(min=1e-12)


def _crossing(
    x: Tensor, y: Tensor, slope: Tensor, edge: Tensor, row: Tensor
) -> tuple[Tensor, Tensor]:
    drop = row - y.index_select(0, edge)
    return slope.index_select(0, edge).mul_(drop).add_(x.index_select(0, edge)), drop


def expand(counts: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of (i, j) in int32 for every j below `counts[i]`, in order."""
    device = counts.device
    ends = counts.cumsum(0)
    total, step = int(ends[-1:].sum()), batch_size(device)
    cuts = [(0, 0), (len(counts), total)]
    if total > 2 * step:
        items = torch.searchsorted(ends, torch.arange(step, total, step, device=device))
        cuts[1:1] = zip(items.tolist(), (ends[items] - counts[items]).tolist(), strict=True)
    for (first, done), (last, until) in itertools.pairwise(cuts):
        if until == done:
            continue
        stops = ends[first:last] - done
        # Marking where each item stops and summing the marks beats repeat_interleave on short runs.
        marks = counts.new_zeros(until - done + 1)
        marks.scatter_add_(0, stops, counts.new_ones(1).expand(len(stops)))
        item = marks[:-1].cumsum_(0)
        starts = stops.int().sub_(counts[first:last]).index_select(0, item)
        place = torch.arange(len(item), dtype=torch.int32, device=device).sub_(starts)
        yield item.add_(first), place
