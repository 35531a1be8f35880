"""What a user brings, read and checked, ready to become a subject."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from anyview.api.models import Models
from anyview.colour import to_bytes
from anyview.errors import InputError
from anyview.files.images import encode_jpeg, read_image, read_mask
from anyview.files.meshes import read_mesh
from anyview.geometry.mesh import Mesh
from anyview.scene import Scene
from anyview.subject.base import Subject
from anyview.subject.picture import Picture
from anyview.subject.solid import Solid

ImageLike = str | Path | PIL.Image.Image | Tensor | np.ndarray
JPEG_QUALITY = 97


@dataclass(frozen=True)
class Input:
    name: str
    kind: str
    identity: dict[str, Any]  # what makes it the same input, whatever its name
    subject: Callable[[Scene, Models], Subject] = field(repr=False)
    own_size: tuple[int, int] | None = None  # of a tensor, for a model that states no size


def image_input(image: ImageLike, mask: ImageLike | None = None, format: str = "png") -> Input:
    format = str(format).lower().replace("jpg", "jpeg")
    if format not in ("png", "jpeg"):
        raise InputError(f"--format is {format!r}: choose png or jpeg.")
    is_array = isinstance(image, Tensor | np.ndarray)
    pixels = to_pixels(image, "The image")
    allowed = None if mask is None else _mask(mask, pixels)

    def subject(scene: Scene, models: Models) -> Picture:
        return Picture(
            pixels,
            scene,
            models.size,
            models.device,
            mask=allowed,
            codec=_through_jpeg if format == "jpeg" else None,
            squashed_too=any(c.crop_fraction is None for c in models.classifiers),
        )

    return Input(
        name=Path(image).name if isinstance(image, str | Path) else "image",
        kind=Picture.kind,
        identity={"input": digest(pixels), "mask": digest(allowed), "file_format": format},
        subject=subject,
        own_size=(pixels.shape[1], pixels.shape[2]) if is_array else None,
    )


def mesh_input(source: str | Path | Mesh, name: str = "mesh") -> Input:
    if not isinstance(source, str | Path | Mesh):
        raise InputError(f"Give the mesh as a file's path, not as {type(source).__name__}.")
    mesh = source if isinstance(source, Mesh) else read_mesh(source)
    parts = [mesh.vertices, mesh.faces, mesh.uv, mesh.face_materials, mesh.colours]
    parts += [value for material in mesh.materials for value in vars(material).values()]
    return Input(
        name=name if isinstance(source, Mesh) else Path(source).name,
        kind=Solid.kind,
        identity={"input": digest(*parts)},
        subject=lambda scene, models: Solid(mesh, scene, models.size, models.device),
    )


def digest(*parts: Any) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            total.update(part.contiguous().numpy().data)
            part = tuple(part.shape)
        total.update(repr(part).encode())
    return total.hexdigest()[:16]


def to_pixels(image: ImageLike, what: str) -> Tensor:
    """uint8 [3, H, W] from a file, a Pillow image or an array."""
    if isinstance(image, str | Path | PIL.Image.Image):
        return read_image(image)
    if not isinstance(image, Tensor | np.ndarray):
        raise InputError(f"{what} must be a path, a Pillow image or a tensor, not {type(image)}.")
    array = torch.from_numpy(image.copy()) if isinstance(image, np.ndarray) else image.detach()
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    array = array[None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[0] not in (1, 3):
        array = array.permute(2, 0, 1)
    if array.ndim != 3 or array.shape[0] not in (1, 3) or not array.numel():
        raise InputError(f"{what} has shape {list(image.shape)}. Give one picture as [3, H, W].")
    if array.dtype != torch.uint8:
        array = array.cpu().float()
        if not (array.min() >= -1e-3 and array.max() <= 1 + 1e-3):
            raise InputError(
                f"{what} has values from {array.min():.3g} to {array.max():.3g}. Give floats in "
                "[0, 1] or uint8, without the model's normalisation."
            )
        array = to_bytes(array)
    return array.cpu().expand(3, -1, -1).clone(memory_format=torch.contiguous_format)


def _mask(source: ImageLike, pixels: Tensor) -> Tensor:
    is_array = isinstance(source, Tensor | np.ndarray)
    if isinstance(source, str | Path | PIL.Image.Image):
        mask = read_mask(source)
    else:
        mask = to_pixels(source, "The mask")[:1].float()
    if mask.shape[1:] != pixels.shape[1:]:
        raise InputError(
            f"--mask {'' if is_array else source} is {mask.shape[2]}x{mask.shape[1]} pixels and "
            f"the photo is {pixels.shape[2]}x{pixels.shape[1]}. Make them the same size."
        )
    return mask > mask.max() / 2  # masks of zeros and ones are as common as black and white


def _through_jpeg(pixels: Tensor) -> tuple[bytes, Tensor]:
    file = encode_jpeg(pixels, JPEG_QUALITY)
    return file, read_image(file)
