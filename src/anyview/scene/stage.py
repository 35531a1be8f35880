"""What a scene is made of: stages, the numbers they draw, and the frame they pass along."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor

from anyview.errors import InputError

Range = tuple[float, float]
Size = tuple[int, int]
CHANNELS = ("red", "green", "blue")


class Phase(IntEnum):
    """Stages run in this order, and within a phase in the order given."""

    GEOMETRY = 0
    SURFACE = 1
    BACKGROUND = 2
    CAMERA = 3


@dataclass(frozen=True)
class Frame:
    """Views on their way to the classifier. Until a background is added, `coverage` says how much
    of each pixel the subject fills, and `colour` is the subject's own colour there."""

    colour: Tensor  # [views, 3, H, W] sRGB
    coverage: Tensor | None = None  # [views, 1, H, W]
    normals: Callable[[], Tensor] | None = None  # [views, 3, H, W] in camera space
    behind: Tensor | None = None  # a background that the geometry brings, in place of the scene's

    def recoloured(self, colour: Tensor) -> Frame:
        return dataclasses.replace(self, colour=colour)

    def over(self, background: Tensor) -> Frame:
        if self.coverage is None:
            return self
        background = background if self.behind is None else self.behind
        return Frame(torch.lerp(background, self.colour, self.coverage))


Projection = Callable[[Tensor], Frame]


@dataclass(frozen=True)
class Draw:
    """One stage's random numbers for some views: [views, axes] for each of its ranges."""

    values: dict[str, Tensor]
    seeds: list[int]

    def __getitem__(self, name: str) -> Tensor:
        """Shaped to broadcast over pictures: [views, axes, 1, 1]."""
        return self.values[name][..., None, None]

    def __len__(self) -> int:
        return len(self.seeds)

    def generators(self, device: torch.device) -> Iterator[torch.Generator]:
        """One for each view, for randomness that is too large to list, such as noise."""
        return (torch.Generator(device).manual_seed(seed) for seed in self.seeds)


def drawn(
    low: float, high: float, *, within: Range = (-math.inf, math.inf), axes: tuple[str, ...] = ()
) -> Any:
    """Declare a field as a range from which each view draws one number, or one for each axis."""
    return dataclasses.field(default=(low, high), metadata={"within": within, "axes": axes})


@dataclass(frozen=True)
class Stage:
    """Subclass this as a frozen dataclass, declare ranges with `drawn`, and write `apply`."""

    phase: ClassVar[Phase] = Phase.CAMERA

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if "within" in field.metadata:
                checked = self._checked_range(field.name, field.metadata["within"])
                object.__setattr__(self, field.name, checked)

    @classmethod
    def name(cls) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def ranges(self) -> dict[str, tuple[str, ...]]:
        """The name of each range, with the names of its axes."""
        fields = dataclasses.fields(self)
        return {f.name: f.metadata["axes"] or ("",) for f in fields if "within" in f.metadata}

    def quantile(self, name: str, share: Tensor) -> Tensor:
        """Turn uniform numbers in [0, 1] into values of the range `name`."""
        low, high = getattr(self, name)
        return low + (high - low) * share

    def apply(self, frame: Frame, draw: Draw) -> Frame:
        raise NotImplementedError

    def _checked_range(self, name: str, within: Range) -> Range:
        given = getattr(self, name)
        ends = given if isinstance(given, list | tuple) else (given, given)
        where = f"{self.name()}.{name} is {given!r}"
        if len(ends) != 2 or not all(_is_number(end) for end in ends):
            raise InputError(f"{where}: give a number, or a range such as [0.9, 1.4].")
        low, high = map(float, ends)
        if low > high:
            raise InputError(f"{where}: put the lower end first.")
        if low < within[0] or high > within[1]:
            raise InputError(f"{where}: keep it between {within[0]:g} and {within[1]:g}.")
        return low, high


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
