"""From `--model` and its options to a Classifier."""

import copy
import dataclasses
import difflib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision

from anyview import seeds
from anyview.classifier import cifar
from anyview.classifier.classifier import Classifier
from anyview.classifier.devices import choose_device
from anyview.classifier.prepare import Source, prepare
from anyview.errors import InputError
from anyview.files.models import from_hub, from_python, from_timm, from_torchvision
from anyview.files.models.label_files import read_labels

DEFAULT_MODEL = "inception_v3.tv_in1k"
LARGEST_INPUT_SIDE = 4096


def load_classifier(
    model: str | Path | Callable | Classifier = DEFAULT_MODEL,
    *,
    input_size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    labels: str | Path | Sequence[str] | None = None,
    weights: str | Path | None = None,
    device: str | torch.device | None = None,
    fallback_size: tuple[int, int] | None = None,
) -> Classifier:
    """Load and probe a model. The options override its metadata; docs/models.md lists the sources.

    `fallback_size` is used when neither the metadata nor `input_size` gives a size.
    """
    size = None if input_size is None else _size(input_size)
    names = None if labels is None else read_labels(labels)
    overrides: dict[str, Any] = {} if names is None else {"labels": names}
    overrides |= _normalisation(mean, std)
    if isinstance(model, Classifier):
        if overrides or weights is not None or size not in (None, model.size):
            raise InputError(
                f"{model.name} is already loaded. Give --input-size, --mean, --std, --labels and "
                "--weights to the load_classifier call that loads it."
            )
        return model if device is None else _moved(model, choose_device(device))
    chosen = choose_device(device)
    with torch.inference_mode(False), seeds.seeded(0, chosen):
        if isinstance(model, str | Path):
            source = _named_source(str(model), weights, size)
        elif weights is not None:
            raise InputError("--weights goes with a model's name. Load them into your module.")
        else:
            source = from_python.from_object(model)
    if "mean" not in overrides:
        _state_normalisation(source)
    size = size or source.size or fallback_size
    if size is None:
        raise InputError(
            f"--model {source.name} does not say what size of image it takes. "
            "Give --input-size, such as --input-size 224."
        )
    source = dataclasses.replace(source, **overrides)
    try:
        return prepare(source, size, chosen)
    except InputError:
        if device is not None or chosen.type == "cpu" or source.from_library:
            raise
    # The user's code may hold tensors of its own on the CPU, or go through NumPy.
    source.notes.append(f"The model does not run on {chosen}, so the CPU is used.")
    return prepare(source, size, torch.device("cpu"))


def _named_source(text: str, weights: str | Path | None, size: tuple[int, int] | None) -> Source:
    name = text.strip()
    if "@" in name and not Path(name).is_dir() and ".py:" not in name.partition("@")[2]:
        if weights is not None:
            raise InputError(f"--model {text} already names its weights. Leave out --weights.")
        name, _, weights = name.partition("@")
    path = None if weights is None else Path(weights).expanduser()
    source = _find(name, path, size)
    return dataclasses.replace(source, name=text)


def _find(name: str, weights: Path | None, size: tuple[int, int] | None) -> Source:
    if ".py:" in name or name.endswith(".py"):
        return from_python.from_file(name, weights)
    if name in cifar.ARCHITECTURES:
        return from_timm.cifar_model(name, weights)
    if name.startswith("torchvision:"):
        return from_torchvision.load(name.removeprefix("torchvision:"), weights)
    bare = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if timm.is_model(bare.removeprefix("timm/")):
        return from_timm.load(bare.removeprefix("timm/"), weights, size)
    if name in from_torchvision.names():
        return from_torchvision.load(name, weights)
    if Path(name).is_file():
        raise InputError(
            f"--model {name} is a file, and weights alone do not say what network they fit. "
            f"Name the architecture too, as in resnet50@{name}, or use file.py:function."
        )
    if "/" in bare or (bare and Path(bare).is_dir()):
        return from_hub.load(bare, weights, size)
    known = [*timm.list_models(), *torchvision.models.list_models(), *cifar.ARCHITECTURES]
    near = difflib.get_close_matches(name.lower().partition(".")[0], set(known), n=5)
    raise InputError(
        f"--model: there is no model called '{name}'. "
        + (f"Near names: {', '.join(near)}. " if near else "")
        + "Give a timm or torchvision name, a Hugging Face id or file.py:function."
    )


def _state_normalisation(source: Source) -> None:
    """Wrong normalisation only makes a model look weak, so a guess is never made in silence."""
    if source.normalisation_unknown:
        raise InputError(
            f"--model {source.name} has no preprocessor_config.json to say how its images are "
            "normalised. Save its image processor beside it, or give --mean and --std."
        )
    if source.assumed:
        mean, std = (" ".join(f"{v:.4g}" for v in values) for values in (source.mean, source.std))
        source.notes.append(
            f"Images are normalised with mean {mean} and std {std}, {source.assumed}. "
            "If it was trained with others, give --mean and --std."
        )


def _moved(classifier: Classifier, device: torch.device) -> Classifier:
    if device == classifier.device:
        return classifier
    module = copy.deepcopy(classifier.module).to(device)
    return dataclasses.replace(classifier, module=module, device=device)


def _size(value: int | Sequence[int]) -> tuple[int, int]:
    sides = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(sides) != 2 or not all(side in range(1, LARGEST_INPUT_SIDE + 1) for side in sides):
        raise InputError(
            f"--input-size {value} is not a size. Give one whole number, or a height and a width, "
            f"from 1 to {LARGEST_INPUT_SIDE}."
        )
    return int(sides[0]), int(sides[1])


def _normalisation(mean: Any, std: Any) -> dict[str, tuple[float, ...]]:
    if mean is None and std is None:
        return {}
    if mean is None or std is None:
        raise InputError("--mean and --std go together. Give both, or neither.")
    found = {"mean": _channel_values(mean, "--mean"), "std": _channel_values(std, "--std")}
    if min(found["std"]) <= 0:
        raise InputError(f"--std {std} must be above zero.")
    if max(found["std"]) > 2 or max(found["mean"]) > 2:
        raise InputError(
            "--mean and --std apply to images in [0, 1], but these look like values for 0 to 255. "
            "Divide them by 255."
        )
    return found


def _channel_values(value: Any, option: str) -> tuple[float, ...]:
    try:
        values = tuple(torch.as_tensor(value, dtype=torch.float64).flatten().tolist())
    except TypeError, ValueError:
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise InputError(f"{option} {value} must be one number, or three for red, green and blue.")
    return values[:1] if len(set(values)) == 1 else values
