"""CIEDE2000 and SSIM, pixel by pixel, for [views, 3, H, W] pictures."""

import torch
from torch import Tensor
from torch.nn import functional

_SSIM_WINDOW = 7


def _vividness(chroma: Tensor) -> Tensor:
    power = (chroma / 25) ** 7
    return (power / (power + 1)).sqrt()


def ciede2000(lab: Tensor, other: Tensor) -> Tensor:
    """[views, H, W], by the formulae of Sharma, Wu and Dalal (2005)."""
    lightness, a, b = torch.stack([lab, other]).unbind(2)
    a = a * (1.5 - 0.5 * _vividness(a.hypot(b).mean(0)))
    chroma, hue = a.hypot(b), b.atan2(a).rad2deg() % 360
    turn = (hue[1] - hue[0] + 180) % 360 - 180
    mean_hue = (hue[0] + turn / 2) % 360
    mean_chroma, from_grey = chroma.mean(0), (lightness.mean(0) - 50).square()

    waves = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    hue_weight = 1 + sum(size * (n * mean_hue + lead).deg2rad().cos() for size, n, lead in waves)
    lighter = (lightness[1] - lightness[0]) / (1 + 0.015 * from_grey / (20 + from_grey).sqrt())
    stronger = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    turned = 2 * chroma.prod(0).sqrt() * (turn / 2).deg2rad().sin()
    turned = turned / (1 + 0.015 * mean_chroma * hue_weight)
    blue = (60 * (-((mean_hue - 275) / 25).square()).clamp(min=-60).exp()).deg2rad().sin()
    coupling = 2 * _vividness(mean_chroma) * blue * stronger * turned
    return (lighter.square() + stronger.square() + turned.square() - coupling).clamp(min=0).sqrt()


def ssim(image: Tensor, other: Tensor) -> Tensor:
    """[views, H, W], averaged over channels: Wang et al. (2004) with a flat 7-pixel window."""

    def local_mean(values: Tensor) -> Tensor:
        for window in (_SSIM_WINDOW, 1), (1, _SSIM_WINDOW):
            margin = window[0] // 2, window[1] // 2
            values = functional.avg_pool2d(values, window, 1, margin, count_include_pad=False)
        return values

    products = torch.cat([image, other, image.square() + other.square(), image * other], 1)
    means = local_mean(products.contiguous(memory_format=torch.channels_last))
    mean, other_mean, squares, cross = means.chunk(4, 1)
    mean_squares, mean_cross = mean.square() + other_mean.square(), mean * other_mean
    unbiased = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    brightness = (2 * mean_cross + 0.01**2) / (mean_squares + 0.01**2)
    structure = (2 * unbiased * (cross - mean_cross) + 0.03**2) / (
        unbiased * (squares - mean_squares) + 0.03**2
    )
    return (brightness * structure).mean(1)
