"""The classifiers of a run, with the options that load them again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, Unpack

import torch

from anyview.classifier.classifier import Classifier
from anyview.classifier.labels import Labels, has_names
from anyview.classifier.surrogate import Surrogate, largest_size
from anyview.errors import InputError
from anyview.files.models import DEFAULT_MODEL, load_classifier
from anyview.scene import Size

Model = str | Path | Callable[..., Any] | Classifier


class ModelOptions(TypedDict, total=False):
    model: Model | Sequence[Model] | None  # several make an ensemble
    input_size: int | Size | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    labels: str | Path | Sequence[str] | None
    weights: str | Path | None
    device: str | torch.device | None


@dataclass
class Models:
    classifiers: list[Classifier]
    sources: dict[str, Any] | None  # options that load them again; None for Python objects

    @classmethod
    def load(cls, fallback_size: Size | None = None, **options: Unpack[ModelOptions]) -> Models:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        model = given.pop("model", DEFAULT_MODEL)
        models = list(model) if isinstance(model, list | tuple) else [model]
        if not models:
            raise InputError("--model names no model. Give at least one.")
        classifiers = [load_classifier(m, fallback_size=fallback_size, **given) for m in models]
        _require_same_classes(classifiers)
        if fallback_size and classifiers[0].size == fallback_size:
            given.setdefault("input_size", fallback_size)
        return cls(classifiers, model_sources(models, given))

    @property
    def labels(self) -> Labels:
        every = [classifier.labels for classifier in self.classifiers]
        return next(filter(has_names, every), every[0])

    @property
    def size(self) -> Size:
        return largest_size(self.classifiers)

    @property
    def device(self) -> torch.device:
        return self.classifiers[0].device

    @property
    def names(self) -> list[str]:
        return [classifier.name for classifier in self.classifiers]

    @property
    def fingerprints(self) -> list[str]:
        return [classifier.fingerprint for classifier in self.classifiers]

    @cached_property
    def surrogate(self) -> Surrogate:
        return Surrogate(self.classifiers)


def model_sources(models: Sequence[Model], options: Mapping[str, Any]) -> dict[str, Any] | None:
    """What loads these models again from any folder; None if one is a Python object."""
    if not all(isinstance(m, str | Path) for m in models):
        return None
    kept = {key: value for key, value in options.items() if value is not None and key != "device"}
    return {key: _portable(value) for key, value in {"model": list(models), **kept}.items()}


def _require_same_classes(classifiers: Sequence[Classifier]) -> None:
    first = classifiers[0]
    for other in classifiers[1:]:
        if len(other.labels) != len(first.labels) or _reordered(first.labels, other.labels):
            raise InputError(
                f"--model {first.name} ({len(first.labels)} classes) and {other.name} "
                f"({len(other.labels)}) do not have the same classes in the same order, so they "
                "cannot form an ensemble. Optimise against one, and evaluate on the other."
            )


def _reordered(labels: Labels, other: Labels) -> bool:
    """Libraries spell a few names differently, so only wholesale disagreement counts."""
    same = sum(a.lower() == b.lower() for a, b in zip(labels.names, other.names, strict=True))
    return has_names(labels) and has_names(other) and same < 0.9 * len(labels)


def _portable(value: Any) -> Any:
    """A value that JSON can hold, with any path in it made to work from another folder."""
    if not isinstance(value, str | Path):
        value = value.tolist() if hasattr(value, "tolist") else value
        return [_portable(item) for item in value] if isinstance(value, list | tuple) else value
    text = str(value)
    if text and Path(text).exists():
        return str(Path(text).resolve())
    if ".py:" in text:
        file, _, function = text.partition(".py:")
        return f"{Path(file + '.py').expanduser().resolve()}:{_portable_weights(function)}"
    return _portable_weights(text)


def _portable_weights(name: str) -> str:
    name, at, weights = name.partition("@")
    return name + at + (weights and str(Path(weights).expanduser().resolve()))
