"""Fill the texels between charts, so that filtering at a chart's edge meets no foreign colour."""

import torch
from torch import Tensor
from torch.nn import functional

_RINGS = 2


def pad(values: Tensor, known: Tensor) -> Tensor:
    """Keep `values` [C, H, W] where `known` [H, W], and fill the rest from the nearest of those.

    A texel that touches known ones takes their mean and nothing else, so charts two texels
    apart stay unmixed. With nothing known the result is zero.
    """
    values = torch.where(known, values, 0)
    for _ in range(_RINGS):
        neighbours = _sum_3x3(known.to(values.dtype))
        values = torch.where(known, values, _sum_3x3(values) / neighbours.clamp(min=1))
        known = neighbours > 0
    return _fill_from_coarser(values, known)


def grow(known: Tensor) -> Tensor:
    """`known` [H, W] and every texel that touches it."""
    return _sum_3x3(known)


def _sum_3x3(values: Tensor) -> Tensor:
    rows = values.clone()
    rows[..., 1:, :] += values[..., :-1, :]
    rows[..., :-1, :] += values[..., 1:, :]
    total = rows.clone()
    total[..., 1:] += rows[..., :-1]
    total[..., :-1] += rows[..., 1:]
    return total


def _fill_from_coarser(values: Tensor, known: Tensor) -> Tensor:
    """Pull-push: average into ever coarser copies until no hole is left. Holes arrive as zero."""
    if known.all() or not known.any():
        return values
    share = functional.avg_pool2d(known[None].to(values.dtype), 2, ceil_mode=True)[0]
    coarse = functional.avg_pool2d(values, 2, ceil_mode=True) / share.clamp(min=0.25)
    coarse = _fill_from_coarser(coarse, share > 0)
    smooth = functional.interpolate(coarse[None], scale_factor=2, mode="bilinear")[0]
    return torch.where(known, values, smooth[:, : known.shape[0], : known.shape[1]])
