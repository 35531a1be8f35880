"""Hugging Face ids and local folders, in timm's format or Transformers'."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from anyview.classifier.labels import Labels
from anyview.classifier.prepare import Source
from anyview.classifier.probes import describe
from anyview.errors import InputError, import_extra
from anyview.files.models import from_timm
from anyview.files.models.downloads import has_cached_weights, hub_file, require_reachable


def load(name: str, weights: Path | None, size: tuple[int, int] | None) -> Source:
    if weights is not None:
        raise InputError(
            f"--weights goes with a timm or torchvision architecture, not with {name}. "
            "Save your model with save_pretrained, and give that folder as --model."
        )
    folder = Path(name).expanduser()
    local = folder.is_dir()
    if not local and (name.count("/") > 1 or name.startswith((".", "/", "~"))):
        raise InputError(f"--model {name}: there is no such file or folder. Check the path.")
    location = str(folder) if local else name
    config = _read_json(location, "config.json")
    if not local and not has_cached_weights(name):
        require_reachable(name, "model.safetensors")
    if "architecture" in config:
        fixed = size and config.get("pretrained_cfg", config).get("fixed_input_size")
        prefix = "local-dir:" if local else "hf-hub:"
        return from_timm.pretrained(prefix + location, {"img_size": size} if fixed else {})
    model = _transformers_model(location, local)
    source = describe_model(name, model, location)
    source.from_library = True
    return source


def _read_json(location: str, filename: str) -> dict[str, Any]:
    path = Path(location, filename) if Path(location).is_dir() else hub_file(location, filename)
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--model {location}: {filename} cannot be read ({describe(error)}). "
            "Save the model and its image processor there with save_pretrained."
        ) from error


def _transformers_model(location: str, local: bool) -> Any:
    transformers = import_extra("transformers", "transformers")
    try:
        with _quiet(transformers.logging):
            model, loading = transformers.AutoModelForImageClassification.from_pretrained(
                location,
                trust_remote_code=False,
                weights_only=True,
                local_files_only=local or has_cached_weights(location),
                output_loading_info=True,
            )
    except Exception as error:
        raise InputError(
            f"--model {location} cannot be loaded as an image classifier ({describe(error)}). "
            "A model that needs its own code goes in file.py:function."
        ) from error
    if missing := sorted(key for key in loading["missing_keys"] if "num_batches" not in key):
        raise InputError(
            f"--model {location} has no trained weights for {missing[0]}, so its answers would be "
            "random. Choose a model that is fine-tuned for image classification."
        )
    return model


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def describe_model(name: str, model: Any, location: str) -> Source:
    """What a Transformers model's configuration and image processor say."""
    names = [model.config.id2label[index] for index in range(model.config.num_labels)]
    unnamed = len(names) == 1 or names[0] == "LABEL_0"
    source = Source(name, model, labels=None if unnamed else Labels(names))
    if not _has_processor(location):
        source.normalisation_unknown = True
        if isinstance(side := getattr(model.config, "image_size", None), int):
            source.size = (side, side)
        return source
    processor = import_extra("transformers", "transformers").AutoImageProcessor.from_pretrained(
        location, trust_remote_code=False, local_files_only=True
    )
    source.size, source.crop_fraction = _geometry(processor)
    source.mean, source.std = _normalisation(processor, name)
    return source


def _has_processor(location: str) -> bool:
    try:
        return bool(location and _read_json(location, "preprocessor_config.json"))
    except InputError:
        return False


def _geometry(processor: Any) -> tuple[tuple[int, int] | None, float | None]:
    size = dict(getattr(processor, "size", None) or {})
    crop = dict(getattr(processor, "crop_size", None) or {})
    short, fraction = size.get("shortest_edge"), getattr(processor, "crop_pct", None)
    if crop and getattr(processor, "do_center_crop", False):
        side = short or size.get("height") or crop["height"]
        return (crop["height"], crop["width"]), fraction or min(1.0, crop["height"] / side)
    if short:  # ConvNeXt's processor, which ResNets share, squashes from 384 pixels up
        return (short, short), fraction if short < 384 else None
    return ((size["height"], size["width"]) if size.get("height") else None), None


def _normalisation(processor: Any, name: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Processors differ in how they scale, shift and normalise, so measure the net effect."""
    pictures = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    try:
        values = processor(pictures, return_tensors="pt")["pixel_values"].double()
    except Exception as error:
        raise InputError(
            f"--model {name}: its image processor fails ({describe(error)}). Use file.py:function."
        ) from error
    black, white, red = values[:, :, values.shape[2] // 2, values.shape[3] // 2]
    std = 1 / (white - black)
    if ((red - black) * std)[0] < 0.5:
        raise InputError(
            f"--model {name} does not take RGB images. Reorder the channels in file.py:function."
        )
    return tuple(round(v, 6) for v in (-black * std).tolist()), tuple(
        round(v, 9) for v in std.tolist()
    )
