"""Reading weight files without running any code in them."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from anyview.errors import InputError

_WRAPPERS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model", "net")
_PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


def read_weights(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"--weights {path} is not a file. Check the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):  # timm saves its options
                content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"--weights {path} is damaged, or holds pickled Python objects, which are never run. "
            "Save tensors alone: torch.save(model.state_dict(), path), or a .safetensors file."
        ) from error
    state = _state_dict(content)
    if not state:
        raise InputError(f"--weights {path} holds no weights. Save model.state_dict() in it.")
    return state


def _state_dict(content: Any) -> dict[str, Tensor]:
    if not isinstance(content, Mapping):
        return {}
    for key in _WRAPPERS:
        if state := _state_dict(content.get(key)):
            return state
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}


def without_prefixes(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Drop what DataParallel, torch.compile and training wrappers put before every name."""
    if state.keys() & model.state_dict().keys():
        return state
    for prefix in _PREFIXES:
        if inner := {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}:
            return without_prefixes(inner, model)
    return state


def class_count(state: dict[str, Tensor], template: nn.Module) -> int | None:
    """The rows in the weights of the template's final layer."""
    layers = [n for n, m in template.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    head = without_prefixes(state, template).get(f"{layers[-1]}.weight")
    return len(head) if head is not None and head.ndim else None


def load_weights(model: nn.Module, state: dict[str, Tensor], path: Path, name: str) -> None:
    """Load every weight, or say which one does not fit."""
    state, wanted = without_prefixes(state, model), model.state_dict()
    faults = [
        f"{key} has shape {list(state[key].shape)}, not {list(value.shape)}"
        if key in state
        else f"{key} is missing"
        for key, value in wanted.items()
        if not key.endswith("num_batches_tracked")
        and (key not in state or state[key].shape != value.shape)
    ]
    spare = [key for key in state if key not in wanted and not key.lower().startswith("aux")]
    faults += [f"{key} is left over" for key in spare]
    if faults:
        more = f", and {len(faults) - 1} more differ" if len(faults) > 1 else ""
        raise InputError(
            f"--weights {path} does not fit {name}: {faults[0]}{more}. "
            "Name the architecture they were trained with, or build it in file.py:function."
        )
    model.load_state_dict(state, strict=False)
