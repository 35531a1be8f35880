"""From the data's labels to the models' classes."""

import re
from collections.abc import Sequence

from anyview.classifier.labels import IMAGENET_CLASSES, Labels, has_names
from anyview.errors import InputError
from anyview.files.datasets import Dataset

_WORDNET_ID = re.compile(r"n\d{8}")


def true_classes(data: Dataset, labels: Labels, notes: list[str]) -> list[int]:
    if not data.class_names:
        return find_each(data.labels, data, labels)
    classes = _match_class_list(data, labels, notes)
    return [classes[int(label)] for label in data.labels]


def find_each(given: Sequence[int | str], data: Dataset, labels: Labels) -> list[int]:
    found: dict[int | str, int] = {}
    for index, label in enumerate(given):
        if label not in found:
            found[label] = _find(label, labels, data.where(index))
    return [found[label] for label in given]


def _match_class_list(data: Dataset, labels: Labels, notes: list[str]) -> list[int]:
    """Names decide, since folders sort in an order that the model may not share."""
    names = data.class_names
    if all(name in labels.names for name in names):
        return [labels.names.index(name) for name in names]
    if not has_names(labels) and not all(name.isdecimal() for name in names):
        if len(names) != len(labels):
            raise InputError(
                f"{data.name} has {len(names)} named classes, and the model has {len(labels)} "
                "with no names. Give --labels, or name the folders by class index."
            )
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        notes.append(
            f"The model's classes have no names, so the data's order is assumed ({listed}). "
            "--labels gives another."
        )
        return list(range(len(names)))
    return [_find(name, labels, f"{data.name}, class {name}") for name in names]


def _find(label: int | str, labels: Labels, where: str) -> int:
    background = len(labels) - IMAGENET_CLASSES
    if _WORDNET_ID.fullmatch(str(label)) and background in (0, 1) and label not in labels.names:
        from timm.data import ImageNetInfo

        if label in (ids := ImageNetInfo("imagenet-1k").label_names()):
            return ids.index(label) + background
    return labels.find(label, where)
