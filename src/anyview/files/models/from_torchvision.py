"""torchvision's classifiers."""

import difflib
from pathlib import Path
from typing import Any

import torch
from torchvision import models

from anyview.classifier.labels import Labels
from anyview.classifier.prepare import Source
from anyview.errors import InputError
from anyview.files.models.downloads import download_error
from anyview.files.models.weights import class_count, load_weights, read_weights


def names() -> list[str]:
    return models.list_models(module=models)


def load(text: str, weights: Path | None) -> Source:
    """`text` is a name such as resnet50, or resnet50.IMAGENET1K_V1 to choose the weights."""
    name, _, tag = text.partition(".")
    if name not in names():
        near = ", ".join(difflib.get_close_matches(name, names(), n=5, cutoff=0.3))
        raise InputError(f"--model: torchvision has no classifier '{name}'. Near names: {near}.")
    choices = models.get_model_weights(name).__members__
    published = choices.get(tag.upper() or "DEFAULT")
    if published is None:
        raise InputError(
            f"--model: {name} has no weights '{tag}'. Choose from: {', '.join(choices)}."
        )
    model = _published(name, published) if weights is None else _with_own_weights(name, weights)
    transform = published.transforms()
    side = transform.crop_size[0]
    return Source(
        name,
        model,
        size=(side, side),
        mean=tuple(transform.mean),
        std=tuple(transform.std),
        labels=Labels.imagenet() if weights is None else None,
        crop_fraction=side / transform.resize_size[0],
        from_library=True,
        assumed="" if weights is None else f"the usual ones for {name}",
    )


def _published(name: str, published: Any) -> torch.nn.Module:
    try:
        # Fills the cache first, because torchvision itself would unpickle the file unguarded.
        published.get_state_dict(progress=False, check_hash=True, weights_only=True)
        return models.get_model(name, weights=published)
    except Exception as error:
        raise download_error(f"torchvision:{name}", error) from error


def _with_own_weights(name: str, path: Path) -> torch.nn.Module:
    state = read_weights(path)
    options = {}
    if name in ("inception_v3", "googlenet"):  # as torchvision sets them up for fine-tuning
        options = {"aux_logits": False, "transform_input": True, "init_weights": False}
    model = models.get_model(name, **options)
    if (count := class_count(state, model)) not in (None, 1000):
        model = models.get_model(name, num_classes=count, **options)
    load_weights(model, state, path, name)
    return model
