"""The colour chart, and reading a printer's colours from a photograph of it.

Every patch has bare paper at its four corners. Dividing by that takes out the light's colour, the
exposure and any shading across the sheet. The camera is taken to record sRGB.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from anyview.colour import linear_to_srgb, srgb_to_linear, to_bytes
from anyview.gamut import rgb_grid
from anyview.printing.markers import CHART, UnusableError, cut_out, find_markers

LEVELS = 8
_BLOCKS = 3  # each block has one level of red; the ninth is left blank
_CELL, _GUTTER = 12, 4  # pixels
_BURNT_OUT, _MOST_BURNT_OUT = 253 / 255, 0.05
_TOO_DARK = 0.3


def chart() -> Tensor:
    """uint8 [3, side, side]."""
    blocks = torch.ones(3, _BLOCKS**2, LEVELS, LEVELS)
    blocks[:, :LEVELS] = rgb_grid(LEVELS)
    side = _BLOCKS * LEVELS
    patches = blocks.unflatten(1, (_BLOCKS, _BLOCKS)).transpose(2, 3).reshape(3, side, 1, side, 1)
    cells = torch.ones(3, side, _CELL, side, _CELL)
    cells[:, :, _GUTTER:, :, _GUTTER:] = patches
    return to_bytes(functional.pad(cells.view(3, side * _CELL, -1), (0, _GUTTER) * 2, value=1))


def read_chart(photo: np.ndarray) -> Tensor:
    """How each colour of `rgb_grid(LEVELS)` came out, as sRGB relative to the paper."""
    drawn, found = chart(), find_markers(photo)
    if CHART not in found:
        raise UnusableError("the chart's markers cannot be read")
    crop = cut_out(photo, found[CHART], drawn) / 255
    if crop.shape != drawn.shape:
        raise UnusableError("the chart is too small in it: move closer")
    # Only the middles of patches and crossings, which blur and small misalignments do not reach.
    paper = functional.avg_pool2d(crop[:, 1:, 1:], _GUTTER - 2, _CELL)
    patches = functional.avg_pool2d(crop[:, _GUTTER + 2 :, _GUTTER + 2 :], 4, _CELL)
    if (paper.amax(0) > _BURNT_OUT).float().mean() > _MOST_BURNT_OUT:
        raise UnusableError("the paper is burnt out to pure white: lower the exposure")
    if paper.min() < _TOO_DARK:
        raise UnusableError("part of the chart is covered or too dark: light it evenly")
    white = functional.avg_pool2d(srgb_to_linear(paper), 2, 1)
    relative = linear_to_srgb((srgb_to_linear(patches) / white).clamp(max=1))
    blocks = relative.view(3, _BLOCKS, LEVELS, _BLOCKS, LEVELS).transpose(2, 3).flatten(1, 2)
    return blocks[:, :LEVELS]
