"""The room round the object, as Mitsuba's descriptions."""

import colorsys
from typing import Any

import mitsuba as mi
import numpy as np
from scipy.ndimage import gaussian_filter

from anyview.evaluation.room.shoot import Shoot, direction, light_colour

_WALL_DISTANCE = 30
_CEILING = 35
_FLOOR = -15
_LAMP_DISTANCE = 24
_TEXELS = 384


def room(shoot: Shoot) -> dict[str, Any]:
    random = shoot.random("room")
    turned = mi.ScalarTransform4f().rotate([0, 1, 0], shoot.azimuth + random.uniform(-40, 40))
    reach = random.uniform(5, 12)
    table = turned.rotate([1, 0, 0], -90).scale(reach)
    parts = {"table": {"type": "rectangle", "to_world": table, "bsdf": _table_top(random)}}

    paint = _matte(_colour(random, saturation=0.3, value=(0.55, 0.9)))
    against_wall = random.random() < 0.5
    for side in range(4):
        distance = reach if side == 0 and against_wall else _WALL_DISTANCE
        wall = turned.rotate([0, 1, 0], 90 * side).translate([0, 0, -distance]).scale(60)
        parts[f"wall{side}"] = {"type": "rectangle", "to_world": wall, "bsdf": paint}
    floor = turned.translate([0, _FLOOR, 0]).rotate([1, 0, 0], -90).scale(_WALL_DISTANCE)
    carpet = _matte(_colour(random, saturation=0.5, value=(0.25, 0.6)))
    parts["floor"] = {"type": "rectangle", "to_world": floor, "bsdf": carpet}

    for index in range(random.integers(0, 6)):
        parts[f"thing{index}"] = _thing(random, shoot, reach)
    return parts | _lights(random, shoot, turned, reach if against_wall else _WALL_DISTANCE)


def _lights(random: np.random.Generator, shoot: Shoot, turned: Any, depth: float) -> dict[str, Any]:
    """A bulb or a window, and a glowing ceiling. Together they put about 1 on the table."""
    towards = direction(shoot.azimuth + shoot.lamp_bearing, shoot.lamp_elevation)
    to_wall = towards @ np.array(turned @ mi.ScalarVector3f(0, 0, -1))
    distance = min(_LAMP_DISTANCE, 0.6 * depth / max(to_wall, 1e-6))  # in front of the back wall
    half_angle = random.uniform(0.04, 0.3)
    lamp = mi.ScalarTransform4f().look_at((distance * towards).tolist(), [0, 0, 0], [0, 1, 0])
    lamp_radiance = shoot.lamp_share / (4 * half_angle**2 * max(towards[1], 0.6))
    ceiling = turned.translate([0, _CEILING, (_WALL_DISTANCE - depth) / 2]).rotate([1, 0, 0], 90)
    ceiling = ceiling.scale([_WALL_DISTANCE, (_WALL_DISTANCE + depth) / 2, 1])
    glow = light_colour(shoot.lamp_kelvin * random.uniform(0.9, 1.25))
    return {
        "lamp": _panel(
            lamp.scale(float(distance * half_angle)),
            lamp_radiance * light_colour(shoot.lamp_kelvin),
        ),
        "ceiling": _panel(ceiling, (1 - shoot.lamp_share) / 1.8 * glow),
    }


def _panel(place: Any, radiance: np.ndarray) -> dict[str, Any]:
    emitter = {"type": "area", "radiance": {"type": "rgb", "value": radiance.tolist()}}
    return {"type": "rectangle", "to_world": place, "emitter": emitter}


def _thing(random: np.random.Generator, shoot: Shoot, reach: float) -> dict[str, Any]:
    """A book, a box or a tube, beside or behind the object so that it hides nothing."""
    bearing = shoot.azimuth + random.uniform(95, 265)
    foot = direction(bearing, 0) * random.uniform(2.6, 0.85 * reach)
    width, length, height = random.uniform([0.3, 0.3, 0.1], [1, 1, 1.1])
    paint = _matte(_colour(random, saturation=0.85, value=(0.2, 0.95)))
    place = mi.ScalarTransform4f().translate(foot.tolist()).rotate([0, 1, 0], random.uniform(0, 90))
    if random.random() < 0.6:
        box = place.scale([width, height, length]).translate([0, 1, 0])
        return {"type": "cube", "to_world": box, "bsdf": paint}
    tube = {"p0": [0, 0, 0], "p1": [0, 1 + 2 * height, 0], "radius": 0.7 * width}
    return {"type": "cylinder", **tube, "to_world": place, "bsdf": paint}


def _table_top(random: np.random.Generator) -> dict[str, Any]:
    """Wood half the time, and otherwise laminate or cloth."""

    def noise(*blur: float) -> np.ndarray:
        field = gaussian_filter(random.standard_normal((_TEXELS, _TEXELS), np.float32), blur)
        return field / field.std()

    kind = random.choice(["wood", "laminate", "cloth"], p=[0.5, 0.3, 0.2])
    if kind == "wood":
        tone = random.uniform([0.06, 0.3, 0.35], [0.1, 0.6, 0.85])
        colour = np.array(colorsys.hsv_to_rgb(*tone)) ** 2.2
        rings = np.linspace(0, random.uniform(120, 300), _TEXELS) + 2.5 * noise(20, 6)
        pattern = 0.12 * np.sin(rings) + 0.1 * noise(10, 0.5)
    elif kind == "laminate":
        colour = _colour(random, saturation=0.12, value=(0.3, 0.92))
        pattern = 0.025 * noise(1, 1)
    else:
        colour = _colour(random, saturation=0.6, value=(0.3, 0.85))
        stripes = np.arange(_TEXELS) // random.integers(6, 24) % 2 - 0.5
        pattern = 0.08 * noise(0.4, 0.4) + random.uniform(0, 0.35) * (stripes + stripes[:, None])
    texels = (colour * (1 + pattern[..., None])).clip(0, 0.9).astype(np.float32)
    bitmap = {"type": "bitmap", "bitmap": mi.Bitmap(texels), "raw": True}
    return {"type": "diffuse", "reflectance": bitmap}


def _colour(
    random: np.random.Generator, saturation: float, value: tuple[float, float]
) -> np.ndarray:
    tone = random.uniform([0, 0, value[0]], [1, saturation, value[1]])
    return np.array(colorsys.hsv_to_rgb(*tone)) ** 2.2


def _matte(colour: np.ndarray) -> dict[str, Any]:
    paint = {"type": "diffuse", "reflectance": {"type": "rgb", "value": colour.tolist()}}
    return {"type": "twosided", "paint": paint}
