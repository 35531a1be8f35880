"""A coloured triangle mesh, as a file describes it or with one baked texture."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

Wrap = Literal["repeat", "clamp", "mirror"]


@dataclass(frozen=True)
class Material:
    """Base colour: `texture` times `factor` times the vertex colour, multiplied in linear RGB."""

    texture: Tensor | None = None  # [3, H, W] uint8 sRGB
    factor: tuple[float, float, float] = (1.0, 1.0, 1.0)  # linear RGB
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # along u, along v
    nearest: bool = False  # texels are sharp squares, as in pixel art


@dataclass(frozen=True)
class Mesh:
    vertices: Tensor  # [V, 3] float64, in the file's own coordinates
    faces: Tensor  # [F, 3] int64, anticlockwise from outside
    uv: Tensor  # [F, 3, 2] float32 at each corner; (0, 0) is the texture's top left corner
    materials: tuple[Material, ...]
    face_materials: Tensor  # [F] int64 indices into `materials`
    colours: Tensor | None = None  # [F, 3, 3] float32 linear RGB at each corner
