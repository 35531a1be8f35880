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

_LONGEST = 1.9  # texels: the longest footprint left to one window
_FURTHEST = 2.0  # texels between windows at most, since charts have only so much padding
_WIDEST = 2.0  # texels: the widest box that a window's weights can imitate


class TextureFilter:
    """A linear map from a texture [C, h, w] to pixels [C, `pixels`], zero where none is listed."""

    def __init__(
        self, pixel: Tensor, uv: Tensor, footprint: Tensor, pixels: int, size: tuple[int, int]
    ) -> None:
        """`uv` [2, P] is at each `pixel` [P]; `footprint` [2, 2, P] is d(u, v) / d(x, y) there."""
        height, width = size
        scale = uv.new_tensor([width, height])[:, None]
        centre = (uv * scale).sub_(0.5)  # texel centres at whole numbers
        footprint = (footprint * scale[..., None]).nan_to_num_(0).clamp_(-1e3, 1e3)
        (ux, uy), (vx, vy) = footprint
        # Twelve times the covariance (uu, vv, uv): for a box along an axis, its width squared.
        spread = torch.stack(
            [(ux * ux).addcmul_(uy, uy), (vx * vx).addcmul_(vy, vy), (ux * vx).addcmul_(uy, vy)]
        )
        self._pixel, centre, spread, share = _cut_long_footprints(pixel, centre, spread)

        self._pixels, self._size = pixels, (max(height, 3), max(width, 3))
        middle = centre.round()
        middle[0].clamp_(1, self._size[1] - 2)
        middle[1].clamp_(1, self._size[0] - 2)
        column, row = middle.long()
        self._corner = row.sub_(1).mul_(self._size[1]).add_(column).sub_(1)
        self._weights = _weights(centre.sub_(middle).clamp_(-1, 1), spread, share).view(9, -1)
        self._offsets = [down * self._size[1] + right for down in range(3) for right in range(3)]

    def __call__(self, texture: Tensor) -> Tensor:
        if texture.shape[1:] != self._size:  # smaller than a window
            rows, columns = self._size[0] - texture.shape[1], self._size[1] - texture.shape[2]
            texture = pad(texture, (0, columns, 0, rows), "replicate")
        return _Filtered.apply(texture.flatten(1), self)

    def gather(self, texels: Tensor) -> Tensor:
        corner = self._corner.expand(len(texels), -1)
        total = texels.new_zeros(corner.shape)
        for offset, weight in zip(self._offsets, self._weights, strict=True):
            total.addcmul_(texels[:, offset:].gather(1, corner), weight)
        picture = texels.new_zeros(len(texels), self._pixels)
        return picture.scatter_add_(1, self._pixel.expand_as(total), total)

    def scatter(self, picture: Tensor) -> Tensor:
        """The transpose of `gather`."""
        values = picture.gather(1, self._pixel.expand(len(picture), -1))
        corner = self._corner.expand_as(values)
        texels = picture.new_zeros(len(picture), self._size[0] * self._size[1])
        for offset, weight in zip(self._offsets, self._weights, strict=True):
            texels[:, offset:].scatter_add_(1, corner, values * weight)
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


def _cut_long_footprints(
    pixel: Tensor, centre: Tensor, spread: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pixel, centre, spread and share of each window."""
    uu, vv, both = spread
    gap = (uu - vv).square_().addcmul_(both, both, value=4).sqrt_()  # between the eigenvalues
    long = (gap.add_(uu).add_(vv) > 2 * _LONGEST**2).nonzero()[:, 0]

    uu, vv, both = whole = look_up(spread, long)
    angle = torch.atan2(2 * both, uu - vv) / 2
    u, v = angle.cos(), angle.sin()
    axis_spread = torch.stack([u * u, v * v, u * v])
    length_squared = uu * u * u + vv * v * v + 2 * both * u * v
    part = whole.sub_(axis_spread * length_squared, alpha=8 / 9)
    step = torch.stack([u, v]) * (length_squared.sqrt() / 3).clamp_(max=_FURTHEST)

    middle, again = look_up(centre, long), look_up(pixel, long)
    share = centre.new_full((len(pixel) + 2 * len(long),), 1 / 3)
    share[: len(pixel)].fill_(1).index_fill_(0, long, 1 / 3)
    return (
        torch.cat([pixel, again, again]),
        torch.cat([centre, middle - step, middle + step], 1),
        torch.cat([spread.scatter_(1, long.expand(3, -1), part), part, part], 1),
        share,
    )


def _weights(offset: Tensor, spread: Tensor, share: Tensor) -> Tensor:
    """[3, 3, N] by row and column, for footprints `offset` [2, N] from their windows' middles."""
    squared = spread[:2].clamp(1e-6, _WIDEST**2)
    width, distance = squared.clamp(max=1).sqrt_(), offset.abs()
    # The weight off the middle texel: exact for a box up to a texel wide, and beyond that whatever
    # gives the right variance.
    overlap = torch.add(distance, width, alpha=-0.5).clamp_(max=0)
    outer = distance.addcdiv_(overlap.square_(), width)
    outer.add_(squared.sub(1).clamp_(min=0), alpha=1 / 12).clamp_(max=1)
    after = (outer + offset).mul_(0.5)
    columns, rows = torch.stack([after - offset, 1 - outer, after], 1)
    weights = rows.mul_(share)[:, None] * columns

    # A slanted footprint moves weight from two corners to the other two.
    limit = (squared[0] * squared[1]).sqrt_()
    slant = spread[2].clamp(-limit, limit).mul_(share).mul_(1 / 48)
    weights[0, 0].add_(slant), weights[2, 2].add_(slant)
    weights[0, 2].sub_(slant), weights[2, 0].sub_(slant)
    return weights
