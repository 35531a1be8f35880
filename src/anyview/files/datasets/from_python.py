"""Torch data sets, loaders, and pairs of tensors or arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset

from anyview.errors import InputError
from anyview.files.datasets.dataset import Dataset, as_image, as_labels
from anyview.files.images import read_image

_ADVICE = "Give a path, a pair (images, labels), or a torch data set of (image, label) items."


def open_object(data: Any) -> Dataset:
    if isinstance(data, DataLoader):
        data = data.dataset
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], tuple):
        return _open_pair(*data)
    streamed = isinstance(data, IterableDataset)
    if not streamed and not (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        raise InputError(f"data is a {type(data).__name__}, which is not a data set. {_ADVICE}")
    name = type(data).__name__
    items: Iterable = data if streamed else (data[index] for index in range(len(data)))
    found = [_array(_image_and_label(item)[1]).tolist() for item in items]
    labels = as_labels(found, len(found), name)

    def read(indices: Sequence[int]) -> Iterator[Tensor]:
        chosen = _pick(data, indices) if streamed else (data[index] for index in indices)
        for index, item in zip(indices, chosen, strict=False):
            image, label = _image_and_label(item)
            if _array(label).tolist() != found[index]:
                raise InputError(f"{name} changes its order when read again. Do not shuffle it.")
            yield _image(image, f"{name}, image {index}")

    return Dataset(name, labels, read, class_names=_class_names(data, labels))


def _open_pair(images: Any, labels: Any) -> Dataset:
    return Dataset(
        "images",
        as_labels(_array(labels), len(images), "data"),
        lambda indices: (_image(images[index], f"data, image {index}") for index in indices),
    )


def _pick(stream: Iterable, indices: Sequence[int]) -> Iterator[Any]:
    numbered = enumerate(stream)
    for index in indices:
        item = next((item for position, item in numbered if position == index), None)
        if item is None:
            raise InputError("data can be read only once. Give a data set that starts afresh.")
        yield item


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and "label" in item:
        for key in ("image", "img"):
            if key in item:
                return item[key], item["label"]
    if isinstance(item, tuple | list) and len(item) >= 2:
        return item[0], item[1]
    raise InputError(f"An item of data is a {type(item).__name__} with no label. {_ADVICE}")


def _class_names(data: Any, labels: Sequence[int | str]) -> Sequence[str]:
    """As torchvision's data sets list them, unless the labels have been mapped since."""
    while isinstance(data, Subset):
        data = data.dataset
    names = list(getattr(data, "classes", None) or ())
    usable = all(isinstance(name, str) for name in names) and set(labels) <= set(range(len(names)))
    return names if usable and getattr(data, "target_transform", None) is None else ()


def _image(image: Any, where: str) -> Tensor:
    return read_image(image) if isinstance(image, Image.Image) else as_image(_array(image), where)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)
