"""The images of a study: which, at what size, and in batches."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from anyview.classifier.labels import Labels
from anyview.errors import InputError
from anyview.files.datasets import Dataset
from anyview.scene import Size
from anyview.scene.flat import resize
from anyview.studies.transfer.classes import find_each

_PEEKED_IMAGES = 16
_MOST_OVERSIZE = 4  # in pixels, over the model's input: larger pictures are shrunk first


@dataclass(frozen=True)
class Batch:
    start: int  # its place in the sample
    indices: list[int]  # in the data set
    images: Tensor  # uint8 [N, 3, H, W]
    labels: Tensor
    targets: Tensor | None


@dataclass(frozen=True)
class Sample:
    data: Dataset
    indices: list[int]
    labels: list[int]
    targets: list[int] | None
    size: Size
    fingerprint: str

    def __len__(self) -> int:
        return len(self.indices)

    def batches(self, first: int, count: int, device: torch.device) -> Iterator[Batch]:
        images = self.data.read(self.indices[first:])
        for start in range(first, len(self), count):
            rows = slice(start, start + count)
            fitted = [_fit(image, self.size) for image in itertools.islice(images, count)]
            yield Batch(
                start,
                self.indices[rows],
                torch.stack(fitted).to(device),
                torch.tensor(self.labels[rows], device=device),
                None if self.targets is None else torch.tensor(self.targets[rows], device=device),
            )


def own_size(data: Dataset) -> Size | None:
    """The size that the first images share, if they do."""
    first = data.read(range(min(_PEEKED_IMAGES, len(data.labels))))
    sizes = {(image.shape[1], image.shape[2]) for image in first}
    return sizes.pop() if len(sizes) == 1 else None


def choose(
    classes: Sequence[int], labels: Labels, per_class: int | None, limit: int | None, seed: int
) -> list[int]:
    """Ascending indices. A balanced sample is drawn as the CIFAR-10 transfer study drew its own."""
    if per_class is None:
        return list(range(len(classes))[:limit])
    if limit is not None:
        raise InputError("--per-class and --limit both set the size of the sample. Give one.")
    generator, values = np.random.RandomState(seed % 2**32), np.asarray(classes)
    chosen = []
    for label in np.unique(values):
        members = np.flatnonzero(values == label)
        if len(members) < per_class:
            raise InputError(
                f"--per-class {per_class}: the class {labels.names[label]} has only "
                f"{len(members)} images. Ask for fewer."
            )
        chosen += generator.choice(members, per_class, replace=False).tolist()
    return sorted(chosen)


def choose_targets(
    target: str | int,
    data: Dataset,
    classes: Sequence[int],
    labels: Labels,
    usable: Sequence[int],
    seed: int,
) -> list[int]:
    """A target for every image of the data set."""
    if target == "listed" and target not in labels.names:
        if not data.targets:
            raise InputError(f"--target listed: {data.name} has no target column. Give a class.")
        return find_each(data.targets, data, labels)
    if target == "random" and target not in labels.names:
        shifts = np.random.default_rng(seed % 2**32).integers(1, len(usable), len(classes))
        return np.take(usable, np.searchsorted(usable, classes) + shifts, mode="wrap").tolist()
    return [labels.find(target, "--target")] * len(classes)


def survey(
    data: Dataset, indices: Sequence[int], model_size: Size, notes: list[str]
) -> tuple[Size, str]:
    """Read every image once, so that a bad one stops no run half way. Gives the size at which
    to attack, and a hash of the pixels."""
    digest, sizes = hashlib.sha256(), set()
    for image in data.read(indices):
        sizes.add((image.shape[1], image.shape[2]))
        digest.update(repr(image.shape).encode())
        digest.update(image.contiguous().numpy().data)
    first = min(sizes)
    size, wanted = _centre_window(first, model_size), f"{model_size[1]} x {model_size[0]}"
    if len(sizes) > 1 or math.prod(size) > _MOST_OVERSIZE * math.prod(model_size):
        size = model_size
        notes.append(
            f"The images {'differ in size' if len(sizes) > 1 else 'are large'}, so the centre of "
            f"each is resized to {wanted} first, and eps applies at that size."
        )
    elif first != model_size:
        part = "" if size == first else "the centre "
        notes.append(
            f"An attack changes {part}{size[1]} x {size[0]} pixels of the data's own, and works "
            f"through the resize to the model's {wanted}."
        )
    return size, digest.hexdigest()[:16]


def _centre_window(size: Sequence[int], shape: Size) -> Size:
    """The largest window of the same proportions as `shape`."""
    scale = min(size[0] / shape[0], size[1] / shape[1])
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def _fit(image: Tensor, size: Size) -> Tensor:
    height, width = _centre_window(image.shape[1:], size)
    top, left = (image.shape[1] - height) // 2, (image.shape[2] - width) // 2
    window = image[None, :, top : top + height, left : left + width]
    return window[0] if (height, width) == size else resize(window.float(), size)[0].round().byte()
