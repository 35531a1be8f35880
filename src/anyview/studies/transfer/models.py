"""The models of a study, with their classes brought into one order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from anyview.classifier.classifier import Classifier
from anyview.classifier.defences import defend
from anyview.classifier.labels import Labels, has_names
from anyview.classifier.network import Network
from anyview.classifier.surrogate import Surrogate
from anyview.errors import InputError
from anyview.files.models import load_classifier
from anyview.scene.flat import resize
from anyview.studies.transfer.titles import titles_of


@dataclass(eq=False)
class Model:
    name: str  # as typed
    title: str
    classifier: Classifier
    columns: Tensor  # its own output for each class of the study, or -1 where it has none
    is_source: bool

    @cached_property
    def surrogate(self) -> Surrogate:
        return Surrogate([self.classifier])

    @property
    def rescaled(self) -> bool:
        layers = self.classifier.module.modules()
        return any(isinstance(layer, Network) and layer.scale != 1 for layer in layers)

    @cached_property
    def _order(self) -> list[int]:
        shared = self.columns.tolist()
        return shared + sorted(set(range(len(self.classifier.labels))) - set(shared))

    def logits(self, images: Tensor) -> Tensor:
        """For 8-bit images, in the study's order, and then any classes that only it has."""
        own = self.classifier.logits(resize(images / 255, self.classifier.size))
        return functional.pad(own, (0, 1), value=-torch.inf)[:, self._order]

    def class_name(self, index: int, labels: Labels) -> str:
        if index < len(labels):
            return labels.names[index]
        return self.classifier.labels.names[self._order[index]]

    def mask(self, classes: Tensor) -> Tensor:
        """The study's classes as rows of a goal over its own outputs."""
        return functional.one_hot(self.columns[classes], len(self.classifier.labels)).bool()


def load_models(
    sources: Any, others: Any, defence: str, **loading: Any
) -> tuple[list[Model], Labels]:
    """The models, and the study's classes: the first model's."""
    loaded: list[tuple[str, Classifier, bool]] = []
    seen: list[Any] = []
    for given, is_source in ((sources, True), (others, False)):
        for name, model in named(given):
            if (name, model) in seen:
                continue
            seen.append((name, model))
            classifier = load_classifier(model, **loading)
            name = name or classifier.name
            if name in (earlier for earlier, _, _ in loaded):
                name = f"{name} {len(loaded) + 1}"
            loaded.append((name, defend(classifier, defence) if defence else classifier, is_source))
        if not loaded:
            raise InputError("--model is empty. Give at least one model.")
    first = loaded[0][1].labels
    alike = (c.labels for _, c, _ in loaded if len(c.labels) == len(first) and has_names(c.labels))
    labels = next(alike, first)
    titles = titles_of(name for name, _, _ in loaded)
    return [Model(n, titles[n], c, _columns(n, c, labels), s) for n, c, s in loaded], labels


def named(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), model) for name, model in given.items()]
    models: Sequence = given if isinstance(given, list | tuple) else [given]
    return [(str(model) if isinstance(model, str | Path) else "", model) for model in models]


def _columns(name: str, classifier: Classifier, labels: Labels) -> Tensor:
    own = classifier.labels
    if own.names[1:] == labels.names and has_names(own):  # a background class comes first
        columns = list(range(1, len(own)))
    elif own.names == labels.names[1:]:
        columns = list(range(-1, len(own)))
    elif len(own) != len(labels):
        raise InputError(
            f"--model {name} has {len(own)} classes, and the first model has {len(labels)}. "
            "Compare models that share their classes."
        )
    else:
        index_of = {text.casefold(): index for index, text in enumerate(own.names)}
        columns = [index_of.get(text.casefold(), -1) for text in labels.names]
        if sorted(columns) != list(range(len(own))):  # other spellings, or no names at all
            columns = list(range(len(own)))
    return torch.tensor(columns, device=classifier.device)
