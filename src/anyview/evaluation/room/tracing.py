"""The light that reaches the camera."""

import itertools
import math
from typing import Any

import mitsuba as mi
import numpy as np

from anyview.evaluation.room.shoot import Shoot, direction

# For each pixel: paths find the light, and rays the colours.
_PATHS, _RAYS = 2, 4
_LEAST_SIDE = 128  # smaller pictures get more of both
_DEPTH = 3  # direct light and one bounce
_GAPS = (1, 2, 3)  # between the pixels that each pass of the denoiser averages
_AIM_ERROR = 0.06
_SHEEN = 0.03  # what the finish reflects even over black ink


def sensor(shoot: Shoot, lift: float, size: tuple[int, int]) -> Any:
    centre = np.array([0, lift, 0])
    half_span = shoot.span * np.tan(np.radians(shoot.field_of_view / 2))
    eye = centre + direction(shoot.azimuth, shoot.elevation) * np.hypot(1, 1 / half_span)
    aim = centre + shoot.random("aim").normal(0, _AIM_ERROR, 3)
    place = mi.ScalarTransform4f().look_at(eye.tolist(), aim.tolist(), [0, 1, 0])
    return mi.load_dict(
        {
            "type": "perspective",
            "fov": shoot.field_of_view,
            "fov_axis": "y",
            "to_world": place.rotate([0, 0, 1], shoot.roll),
            "film": {
                "type": "hdrfilm",
                "height": size[0],
                "width": size[1],
                "rfilter": {"type": "box"},
            },
            "sampler": {"type": "multijitter"},
        }
    )


def trace(parts: dict[str, Any], camera: Any, seed: Any) -> np.ndarray:
    """Linear radiance, [H, W, 3]."""
    # Optimising reorders the parts differently each time, and with them the noise.
    scene = mi.load_dict({"type": "scene", **parts}, optimize=False)
    columns, rows = camera.film().size()

    def render(samples: int, **settings: Any) -> np.ndarray:
        samples *= max(1, round(_LEAST_SIDE / (columns * rows) ** 0.5)) ** 2
        samples += -samples % math.isqrt(samples)  # the sampler would round up too, but noisily
        # A fixed block size, or the noise would depend on the number of cores.
        integrator = mi.load_dict({**settings, "block_size": 32})
        picture = mi.render(scene, sensor=camera, integrator=integrator, seed=seed, spp=samples)
        return np.nan_to_num(np.array(picture))

    radiance = render(_PATHS, type="path", max_depth=_DEPTH)
    surfaces = render(_RAYS, type="aov", aovs="albedo:albedo,normal:sh_normal,depth:depth")
    return denoised(radiance, *np.split(surfaces[..., -7:], [3, 6], axis=2))


def denoised(
    radiance: np.ndarray, albedo: np.ndarray, normal: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Smooth the light along each surface, and leave the surface's own colours sharp."""
    reflectance = albedo + _SHEEN
    planes = np.concatenate([radiance, reflectance], 2).transpose(2, 0, 1).copy()
    surface = np.concatenate([3 * normal, 10 * np.log(depth + 1e-3)], 2).transpose(2, 0, 1).copy()
    height, width = planes.shape[1:]
    for gap in _GAPS:
        margins = (0, 0), (gap, gap), (gap, gap)
        padded, surfaces = np.pad(planes, margins, "edge"), np.pad(surface, margins, "edge")
        total, weights = np.zeros_like(planes), np.zeros_like(planes[0])
        for row, column in itertools.product((0, gap, 2 * gap), repeat=2):
            window = np.s_[:, row : row + height, column : column + width]
            weight = np.exp(-np.square(surfaces[window] - surface).sum(0).clip(max=30))
            total += weight * padded[window]
            weights += weight
        planes = total / weights
    return (planes[:3] / planes[3:]).transpose(1, 2, 0) * reflectance
