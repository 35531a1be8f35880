"""Arrange flat charts on one roughly square sheet of cells, with a gap around each."""

import math

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from torch import Tensor

from anyview.geometry.coverage import edge_points

GAP = 2  # cells between any two charts
_MOST_NESTED = 10_000  # the smaller charts beyond this many go in rows, which needs no loop
_TURNS = 12
_SMALLEST = 0.9  # specks are enlarged to fill the one cell that they take up anyway


def pack(triangles: Tensor, chart: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """Turn and move each chart of `triangles` [F, 3, 2], in cells. Also the sheet's (H, W)."""
    triangles, extent = _upright(triangles, chart)
    widths, heights = (extent.long() + 1).numpy().T
    order = np.argsort(-(heights * 2**20 + widths), kind="stable")
    nested, in_rows = order[:_MOST_NESTED], order[_MOST_NESTED:]

    starts = np.concatenate([[0], np.cumsum(widths + GAP)])
    lower, upper = _outlines(triangles, chart, starts)
    sheet_width = max(math.ceil(math.sqrt(1.15 * (upper - lower).sum())), widths.max() + GAP)
    corner = np.zeros((len(widths), 2), np.int64)
    skyline = np.zeros(sheet_width, np.int32)
    for index in nested:
        columns = slice(starts[index], starts[index + 1])
        corner[index] = _drop(skyline, lower[columns], upper[columns])
    if len(in_rows):
        corner[in_rows] = _rows(widths[in_rows] + GAP, heights[in_rows] + GAP, sheet_width)
        corner[in_rows, 1] += skyline.max()

    size = int((corner[:, 1] + heights).max()) + GAP, int((corner[:, 0] + widths).max()) + GAP
    return triangles + (torch.from_numpy(corner)[chart, None] + GAP / 2), size


def _bounds(triangles: Tensor, chart: Tensor) -> tuple[Tensor, Tensor]:
    index = chart[:, None].expand(-1, 2)
    blank = triangles.new_zeros(int(chart.max()) + 1, 2)
    first, second, third = triangles.unbind(1)
    least, most = first.minimum(second).minimum(third), first.maximum(second).maximum(third)
    low = blank.scatter_reduce(0, index, least, "amin", include_self=False)
    return low, blank.scatter_reduce(0, index, most, "amax", include_self=False) - low


def _upright(triangles: Tensor, chart: Tensor) -> tuple[Tensor, Tensor]:
    """Each chart turned to its smallest bounding box, tall, at the origin; and that box's size."""
    points = torch.view_as_complex(triangles.contiguous())
    turns = torch.polar(torch.ones(_TURNS), torch.arange(_TURNS) * (math.pi / 2 / _TURNS))
    extents = torch.stack([_bounds(torch.view_as_real(points * turn), chart)[1] for turn in turns])
    best = (extents + GAP).prod(2).argmin(0)
    width, height = extents[best, torch.arange(len(best))].unbind(1)
    turn = torch.where(width > height, turns[best] * 1j, turns[best])
    triangles = torch.view_as_real(points * turn[chart, None])
    low, extent = _bounds(triangles, chart)
    enlarge = (_SMALLEST / extent.amax(1, keepdim=True).clamp(min=1e-12)).clamp(min=1)
    return (triangles - low[chart, None]) * enlarge[chart, None], extent * enlarge


def _outlines(
    triangles: Tensor, chart: Tensor, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For every column of every chart, the rows [lower, upper) that it and its gap take up."""
    first_column = torch.from_numpy(starts)
    lower = torch.full((starts[-1],), 2**20)
    upper = torch.zeros_like(lower)
    for face, _, positions in edge_points(triangles, spacing=0.5):
        columns, rows = positions.long().unbind(1)
        columns = columns + first_column[chart[face]] + GAP // 2
        lower.scatter_reduce_(0, columns, rows, "amin")
        upper.scatter_reduce_(0, columns, rows + 1 + GAP, "amax")
    tops = maximum_filter1d(upper.numpy().astype(np.int32), GAP + 1)
    return np.minimum(minimum_filter1d(lower.numpy().astype(np.int32), GAP + 1), tops), tops


def _drop(skyline: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[int, int]:
    """Let an outline fall where it rests lowest, and raise the skyline over it."""
    rests = (sliding_window_view(skyline, len(skyline) - len(lower) + 1) - lower[:, None]).max(0)
    column = int(rests.argmin())
    row = max(int(rests[column]), 0)
    skyline[column : column + len(upper)] = row + upper
    return column, row


def _rows(widths: np.ndarray, heights: np.ndarray, sheet_width: int) -> np.ndarray:
    """Corners for boxes that come tallest first, written like words on lines."""
    line, column = np.divmod(np.cumsum(widths) - widths, max(sheet_width - widths.max(), 1))
    _, first, line = np.unique(line, return_index=True, return_inverse=True)
    return np.stack([column, (np.cumsum(heights[first]) - heights[first])[line]], 1)
