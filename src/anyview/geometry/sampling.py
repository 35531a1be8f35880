"""A pixel's average of a bilinear texture, as a fixed weighted sum over nearby texels.

Each pixel reads a window of 3 x 3 texels, weighted to match the mean and covariance of its
footprint. A footprint too long for that, as at a grazing angle, is cut into three windows.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from anyview.geometry.raster import look_up

_LONGEST = 2.6  # texels: the longest footprint left to one window
_FURTHEST = 2.0  # texels between windows at most, since charts have only so much padding
_WIDEST = 1.8  # texels: the widest box that a window's weights can imitate


class TextureFilter:
    """A linear map from a texture [C, h, w] to pixels [C, `pixels`], zero where none is listed."""

    def __init__(
        self, pixel: Tensor, uv: Tensor, footprint: Tensor, pixels: int, size: tuple[int, int]
    ) -> None:
        """`uv` [2, P] is at each `pixel` [P]; `footprint` [2, 2, P] is d(u, v) / d(x, y) there."""
        height, width = size
        scale = uv.new_tensor([width, height])[:, None]
        shape = uv.new_empty(5, len(pixel))
        centre, spread = shape[:2], shape[2:]
        torch.mul(uv, scale, out=centre).sub_(0.5)  # texel centres at whole numbers
        # Twelve times the covariance (uu, vv, uv): for a box along an axis, its width squared.
        along_x, along_y = (footprint * scale[..., None]).nan_to_num_(0).clamp_(-1e3, 1e3).unbind(1)
        torch.mul(along_x, along_x, out=spread[:2]).addcmul_(along_y, along_y)
        torch.mul(*along_x, out=spread[2]).addcmul_(*along_y)
        long, shape = _cut_long_footprints(shape)
        again = look_up(pixel, long)
        self._pixel, self._pixels = torch.cat([pixel, again, again]), pixels
        self._share = uv.new_ones(pixels).index_fill_(0, again, 1 / 3)

        self._size = rows, columns = max(height, 3), max(width, 3)
        middle = shape[:2].round()
        middle[0].clamp_(1, columns - 2)
        middle[1].clamp_(1, rows - 2)
        column, row = middle.int()
        self._corner = column.add_(row, alpha=columns).sub_(columns + 1).long()
        self._weights = _weights(shape[:2].sub_(middle), shape[2:])
        self._offsets = [down * columns + right for down in range(3) for right in range(3)]

    def __call__(self, texture: Tensor) -> Tensor:
        if texture.shape[1:] != self._size:  # smaller than a window
            rows, columns = self._size[0] - texture.shape[1], self._size[1] - texture.shape[2]
            texture = pad(texture, (0, columns, 0, rows), "replicate")
        return _Filtered.apply(texture.flatten(1), self)

    def gather(self, texels: Tensor) -> Tensor:
        corner = self._corner.expand(len(texels), -1)
        total = texels.new_zeros(corner.shape)
        values = torch.empty_like(total)
        for offset, weight in zip(self._offsets, self._weights, strict=True):
            total.addcmul_(torch.gather(texels[:, offset:], 1, corner, out=values), weight)
        picture = texels.new_zeros(len(texels), self._pixels)
        return picture.scatter_add_(1, self._pixel.expand_as(total), total).mul_(self._share)

    def scatter(self, picture: Tensor) -> Tensor:
        """The transpose of `gather`."""
        values = (picture * self._share).gather(1, self._pixel.expand(len(picture), -1))
        corner, part = self._corner.expand_as(values), torch.empty_like(values)
        texels = picture.new_zeros(len(picture), self._size[0] * self._size[1])
        for offset, weight in zip(self._offsets, self._weights, strict=True):
            texels[:, offset:].scatter_add_(1, corner, torch.mul(values, weight, out=part))
        return texels


class _Filtered(torch.autograd.Function):
    # Left to itself, autograd would fill and add one texture-sized gradient for each weight.
    @staticmethod
    def forward(ctx: Any, texels: Tensor, weights: TextureFilter) -> Tensor:
        ctx.weights = weights
        return weights.gather(texels)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.weights.scatter(gradient), None


def _cut_long_footprints(shape: Tensor) -> tuple[Tensor, Tensor]:
    """Which footprints are long, and all centres and spreads [5, N] with their ends appended."""
    uu, vv, both = shape[2:]
    longest = (uu - vv).square_().addcmul_(both, both, value=4).sqrt_().add_(uu).add_(vv).div_(2)
    long = (longest > _LONGEST**2).nonzero()[:, 0]

    part, length_squared = look_up(shape, long), look_up(longest, long)
    uu, vv, both = part[2:]
    angle = torch.atan2(2 * both, uu - vv) / 2
    u, v = angle.cos(), angle.sin()
    part[2:] -= torch.stack([u * u, v * v, u * v]) * (length_squared * (1 - 1 / 3**2))
    step = torch.zeros_like(part)
    step[:2] = torch.stack([u, v]) * (length_squared.sqrt() / 3).clamp_(max=_FURTHEST)
    return long, torch.cat(
        [shape.scatter_(1, long.expand(5, -1), part), part - step, part + step], 1
    )


def _weights(offset: Tensor, spread: Tensor) -> list[Tensor]:
    """Nine weights [N], row by row, for footprints `offset` [2, N] from their windows' middles."""
    squared = spread[:2].clamp_(1e-6, _WIDEST**2)
    limit = torch.mul(*squared).sqrt_()
    slant = spread[2].clamp_(-limit, limit)

    # The weight off the middle texel, along each axis: exact for a box up to a texel wide, and
    # beyond that whatever gives the right variance.
    width, outer = squared.clamp(max=1).sqrt_(), offset.abs()
    if outer.numel() and outer.max() > 0.5:
        # At the texture's border a window cannot centre itself, and whatever overhangs it counts
        # as its last texel.
        inset = 1 - width / 2
        overhang = (outer - inset).clamp_(min=0).minimum(width)
        outer = outer.minimum(inset).add_(overhang).addcdiv_(overhang.square(), width, value=-0.5)
        offset = outer.copysign(offset)
    outer.addcdiv_(torch.add(outer, width, alpha=-0.5).clamp_(max=0).square_(), width)
    outer.add_(squared.sub_(1).clamp_(min=0), alpha=1 / 12).clamp_(max=1)
    after = torch.lerp(outer, offset, 0.5, out=width)
    before, middle = torch.sub(after, offset, out=offset), outer.neg_().add_(1)
    columns, rows = zip(before, middle, after, strict=True)
    weights = [row * column for row in rows for column in columns]

    # A slanted footprint moves weight from two corners to the other two.
    for corner, sign in ((0, 1), (2, -1), (6, -1), (8, 1)):
        weights[corner].add_(slant, alpha=sign / 48)
    return weights
