"""What every kind of data set is read as."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anyview.errors import InputError

_CHANNEL_COUNTS = (1, 3)


@dataclass(frozen=True)
class Dataset:
    name: str
    labels: Sequence[int | str]  # indices or names, as the data gives them
    read: Callable[[Sequence[int]], Iterator[Tensor]]  # ascending indices to uint8 [3, H, W]
    class_names: Sequence[str] = ()  # where `labels` index a list of the data's own
    targets: Sequence[int | str] = ()
    lines: Sequence[int] = ()

    def where(self, index: int) -> str:
        return f"{self.name}, " + (f"line {self.lines[index]}" if self.lines else f"image {index}")


def as_image(values: np.ndarray, where: str) -> Tensor:
    """uint8 [3, H, W], from grey or RGB, channels first or last, in 0 to 255 or [0, 1]."""
    if values.ndim == 2:
        values = values[None]
    elif values.ndim == 3 and values.shape[0] not in _CHANNEL_COUNTS:
        values = values.transpose(2, 0, 1)
    if values.ndim != 3 or values.shape[0] not in _CHANNEL_COUNTS or not values.size:
        raise InputError(
            f"{where} is not a grey or RGB picture. Give images of shape [H, W, 3], [3, H, W] "
            "or [H, W]."
        )
    if values.dtype != np.uint8:
        white = 255 if values.dtype.kind in "iu" else 1
        if values.dtype.kind not in "iuf" or not (
            values.min() >= -1e-3 and values.max() <= white + 1e-3
        ):
            raise InputError(
                f"{where} has {values.dtype} values outside 0 to {white}. Give uint8 images, or "
                "floats in [0, 1] that are not normalised: that belongs in --mean and --std."
            )
        values = (values.astype(np.float32) * (255 / white)).round().astype(np.uint8)
    return torch.from_numpy(np.array(values, order="C")).expand(3, -1, -1)


def as_labels(labels: Any, count: int, name: str) -> list[int | str]:
    """Whole numbers or names, from those, a column of them or one-hot rows."""
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.ndim != 1:
        raise InputError(f"{name}: the labels have shape {values.shape}. Give one for each image.")
    if len(values) != count:
        raise InputError(
            f"{name} has {count} images but {len(values)} labels. Give one label for each image."
        )
    if count == 0:
        raise InputError(f"{name} has no images. Give at least one.")
    if values.dtype.kind in "US":
        return values.astype(str).tolist()
    if values.dtype.kind not in "biuf" or (values % 1 != 0).any():
        raise InputError(f"{name}: the labels must be whole numbers or class names.")
    return values.astype(np.int64).tolist()
