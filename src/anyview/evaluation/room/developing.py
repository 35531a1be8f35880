"""From the light at the sensor to a camera's JPEG."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from anyview.evaluation.room.shoot import Shoot, light_colour

_METERED_GREY = 0.25
_SHOULDER = 0.7


def metered_gain(radiance: np.ndarray, shoot: Shoot) -> np.ndarray:
    """Centre-weighted automatic exposure, and a white balance that leaves part of the cast."""
    balance = light_colour(shoot.lamp_kelvin) ** -shoot.random("balance").uniform(0.7, 1)
    down, across = (np.hanning(side + 2)[1:-1] + 0.3 for side in radiance.shape[:2])
    brightness = np.average(radiance @ balance / 3, weights=np.outer(down, across))
    return balance * 2**shoot.exposure_stops * _METERED_GREY / max(brightness, 1e-6)


def develop(exposed: np.ndarray, shoot: Shoot) -> np.ndarray:
    """uint8 sRGB [H, W, 3]."""
    random = shoot.random("sensor")
    light = gaussian_filter(exposed, (shoot.defocus, shoot.defocus, 0))
    electrons = random.uniform(1500, 12000)  # that a white pixel collects
    light = (light + np.sqrt(light / electrons) * random.standard_normal(light.shape)).clip(min=0)
    headroom = 1 - _SHOULDER
    light = light.clip(max=_SHOULDER) + headroom * np.tanh((light - _SHOULDER).clip(0) / headroom)
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    file = io.BytesIO()
    picture = Image.fromarray((255 * encoded).round().astype(np.uint8))
    picture.save(file, "JPEG", quality=int(random.integers(85, 96)))
    return np.asarray(Image.open(file))
