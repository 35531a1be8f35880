"""Modules and callables, handed over directly or built by `file.py:function`."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from anyview.classifier.prepare import Source
from anyview.classifier.private import unwrapped
from anyview.classifier.probes import describe
from anyview.errors import InputError
from anyview.files.models import from_hub, from_timm
from anyview.files.models.weights import class_count, load_weights, read_weights

_UNCHANGED = "which leave them in [0, 1], because the model carries no metadata"


def from_object(model: Any) -> Source:
    """A bare library model gets its library's normalisation; anything else takes [0, 1]."""
    if not callable(model) or isinstance(model, type):
        raise InputError(
            f"--model must be a name, a module or a function of images, not {model!r:.80}."
        )
    model = unwrapped(model)
    name = getattr(model, "__name__", type(model).__name__)
    library = type(model).__module__.partition(".")[0] if isinstance(model, nn.Module) else ""
    if library == "timm" and "mean" in getattr(model, "pretrained_cfg", {}):
        source = from_timm.describe_model(name, model)
    elif library == "transformers" and hasattr(model, "config"):
        source = from_hub.describe_model(name, model, model.name_or_path)
        if source.normalisation_unknown:
            source.normalisation_unknown, source.assumed = False, _UNCHANGED
    elif library == "torchvision":
        source = _bare_torchvision(name, model)
    else:
        return Source(name, model)
    source.assumed = source.assumed or f"the usual ones for this {library} model"
    return source


def _bare_torchvision(name: str, model: Any) -> Source:
    """These carry no metadata, but all of torchvision's ImageNet classifiers normalise alike."""
    if class_count(model.state_dict(), model) == 1000:
        return Source(name, model, mean=IMAGENET_DEFAULT_MEAN, std=IMAGENET_DEFAULT_STD)
    return Source(name, model, assumed=_UNCHANGED)


def from_file(text: str, weights: Path | None) -> Source:
    filename, colon, function_name = text.rpartition(":")
    if not colon or not filename.endswith(".py") or not function_name:
        raise InputError(f"--model {text} names no function. Write it as file.py:function.")
    path = Path(filename).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"--model {text}: there is no file {filename}. Check the path.")
    with _neighbours_importable(path.parent):
        model = _build(path, function_name, text)
    if weights is not None:
        if not isinstance(model, nn.Module):
            raise InputError(f"--weights needs {text} to return a torch module.")
        load_weights(model, read_weights(weights), weights, text)
    source = from_object(model)
    source.code = path.read_bytes().hex()
    if source.assumed:  # a library's model, but the function promises one that takes [0, 1]
        source.assumed = (
            f"which leave them in [0, 1], as file.py:function promises; yet it returned a bare "
            f"{type(model).__name__}, which usually needs its images normalised"
        )
        source.mean, source.std = (0.0,), (1.0,)
    return source


def _build(path: Path, function_name: str, text: str) -> Any:
    with _failures_explained(path, text):
        namespace = _execute(path)
    if not callable(model := namespace.get(function_name)):
        offered = [
            key
            for key, v in namespace.items()
            if getattr(v, "__module__", 0) == namespace["__name__"]
        ]
        raise InputError(
            f"--model {text}: {path.name} has no function '{function_name}'. "
            f"It defines: {', '.join(offered) or 'none'}."
        )
    if not isinstance(model, nn.Module):
        with _failures_explained(path, text):
            model = model()
    if not callable(model):
        raise InputError(
            f"--model {text} returned a {type(model).__name__}. It must return a torch module."
        )
    return model


def _execute(path: Path) -> dict[str, Any]:
    name = f"_anyview_model_{abs(hash(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return vars(module)


@contextmanager
def _neighbours_importable(folder: Path) -> Iterator[None]:
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        # Forget them, or the next model's own `layers.py` would be mistaken for this one's.
        for name in set(sys.modules) - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or top)
            if file == top.with_suffix(".py") or (top.is_dir() and file.is_relative_to(top)):
                del sys.modules[name]


@contextmanager
def _failures_explained(path: Path, text: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(
            f"--model {text} failed{where} with {describe(error)}. "
            "It must take no arguments and return a torch module."
        ) from error
