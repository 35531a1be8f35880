"""timm's architectures, with their published weights or the user's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import infer_imagenet_subset
from torch import nn
from torch.overrides import TorchFunctionMode

from anyview.classifier import cifar
from anyview.classifier.labels import Labels, imagenet_descriptions
from anyview.classifier.prepare import Source
from anyview.classifier.probes import describe
from anyview.errors import InputError
from anyview.files.models.downloads import (
    cached_file,
    download_error,
    has_cached_weights,
    hub_file,
    require_reachable,
)
from anyview.files.models.weights import class_count, load_weights, read_weights, without_prefixes

_RANDOM_FILLS = {"uniform_", "normal_", "kaiming_uniform_", "erfinv_"}


class _ZeroInitialised(TorchFunctionMode):
    """Skips drawing random weights that are about to be overwritten."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        target = args[0] if args else (kwargs or {}).get("tensor")
        if getattr(func, "__name__", "") in _RANDOM_FILLS and isinstance(target, nn.Parameter):
            target.data.zero_()
            return target
        return func(*args, **(kwargs or {}))


def load(name: str, weights: Path | None, size: tuple[int, int] | None) -> Source:
    architecture = name.partition(".")[0]
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        tags = timm.list_pretrained(f"{architecture}.*")
        raise InputError(
            f"--model: timm has no weights called '{name}'. "
            f"Choose from: {', '.join(tags) or architecture + '@FILE'}."
        ) from None
    options: dict[str, Any] = (
        {"img_size": size} if size and config and config.fixed_input_size else {}
    )
    if weights is not None:
        return _with_own_weights(name, weights, options)
    if config is None or not config.has_weights:
        raise InputError(f"--model {name} has no published weights. Give yours as {name}@FILE.")
    if config.hf_hub_id and (path := cached_file(config.hf_hub_id, "model.safetensors")):
        options["pretrained_cfg_overlay"] = {"file": str(path), "custom_load": False}
    elif config.hf_hub_id and not has_cached_weights(config.hf_hub_id):
        require_reachable(config.hf_hub_id, "model.safetensors")
    return pretrained(name, options)


def pretrained(name: str, options: dict[str, Any]) -> Source:
    try:
        with _ZeroInitialised():
            model = timm.create_model(name, pretrained=True, **options)
    except Exception as error:
        if name.startswith("local-dir:"):
            raise InputError(
                f"--model {name.removeprefix('local-dir:')} cannot be loaded ({describe(error)}). "
                "The folder needs timm's config.json and model.safetensors."
            ) from error
        raise download_error(name, error) from error
    if not model.num_classes:
        raise InputError(f"--model {name} has no classification head. Choose a fine-tuned one.")
    source = describe_model(name, model)
    source.labels = source.labels or _imagenet_labels(model)
    source.from_library = True
    return source


def describe_model(name: str, model: Any) -> Source:
    """What a timm model's own metadata says."""
    config = model.pretrained_cfg
    return Source(
        name,
        model,
        size=tuple(config["input_size"][1:]),
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        labels=_listed_labels(config, model.num_classes),
        crop_fraction=None if config.get("crop_mode") == "squash" else config.get("crop_pct"),
    )


def _listed_labels(config: dict[str, Any], count: int) -> Labels | None:
    names, descriptions = config.get("label_names"), config.get("label_descriptions")
    if not names or len(names) != count:
        return None
    return Labels([descriptions[n] if isinstance(descriptions, dict) else str(n) for n in names])


def _imagenet_labels(model: nn.Module) -> Labels | None:
    subset = infer_imagenet_subset(model)
    return Labels(imagenet_descriptions(subset)) if subset else None


def _with_own_weights(name: str, path: Path, options: dict[str, Any]) -> Source:
    state = read_weights(path)
    with torch.device("meta"):
        template: Any = timm.create_model(name, num_classes=2, **options)
    first = template.pretrained_cfg.get("first_conv")
    stem = without_prefixes(state, template).get(f"{first}.weight")
    grey = stem is not None and stem.shape[1:2] == (1,)
    with _ZeroInitialised():
        model = timm.create_model(
            name, num_classes=class_count(state, template), in_chans=1 if grey else None, **options
        )
    load_weights(model, state, path, name)
    source = describe_model(name, model)
    if grey:
        source.mean, source.std = ((sum(v) / len(v),) for v in (source.mean, source.std))
    source.from_library = True
    source.assumed = f"the usual ones for {name}"
    return source


def cifar_model(name: str, weights: Path | None) -> Source:
    path = weights or hub_file(f"edadaltocg/{name}", "pytorch_model.bin")
    state = read_weights(path)
    with _ZeroInitialised():
        model = cifar.ARCHITECTURES[name]()
    load_weights(model, state, path, name)
    source = describe_model(name, model)
    source.from_library = True
    return source
