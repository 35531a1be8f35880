"""The conditions of one photograph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

HAND_HELD_ELEVATION = (15.0, 65.0)


@dataclass(frozen=True)
class Shoot:
    """Angles are in degrees. `seed` decides the details: pose, furniture, inks and noise."""

    seed: int
    elevation: float
    azimuth: float
    roll: float
    field_of_view: float
    span: float  # of the frame's height that the bounding sphere fills
    lamp_bearing: float  # round the table from the camera
    lamp_elevation: float
    lamp_share: float  # of the light on the table; the rest comes off the ceiling
    lamp_kelvin: float
    roughness: float
    ink_bleed: float  # the share of each ink that muddies the others
    exposure_stops: float
    defocus: float  # in pixels

    @classmethod
    def draw(cls, seed: int, elevation: tuple[float, float] = HAND_HELD_ELEVATION) -> Self:
        random = np.random.default_rng(seed)
        return cls(
            seed=seed,
            elevation=random.uniform(*elevation),
            azimuth=random.uniform(-180, 180),
            roll=random.normal(0, 4),
            field_of_view=random.uniform(35, 60),
            span=random.uniform(0.6, 0.95),
            lamp_bearing=random.triangular(-170, 0, 170),
            lamp_elevation=random.uniform(25, 75),
            lamp_share=random.uniform(0.3, 0.8),
            lamp_kelvin=random.uniform(2900, 6800),
            roughness=random.uniform(0.35, 0.6),
            ink_bleed=random.uniform(0.05, 0.3),
            exposure_stops=random.normal(0, 0.3),
            defocus=random.uniform(0.3, 0.8),
        )

    def random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])


def direction(azimuth: float, elevation: float) -> np.ndarray:
    around, above = np.radians([azimuth, elevation])
    return np.array([np.sin(around) * np.cos(above), np.sin(above), np.cos(around) * np.cos(above)])


def light_colour(kelvin: float) -> np.ndarray:
    """A black body against 6500 K, at the peaks of a sensor's three filters, with a mean of 1."""
    exponents = 1.4388e7 / np.array([600, 540, 465])
    colour = np.expm1(exponents / 6500) / np.expm1(exponents / kelvin)
    return colour / colour.mean()
