"""Probe a model, and make a Classifier that allows for what the probes show."""

import inspect
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from anyview import seeds
from anyview.classifier.classifier import Classifier, checksum, plain_float32
from anyview.classifier.labels import IMAGENET_CLASSES, Labels
from anyview.classifier.masks import in_play, switched_off
from anyview.classifier.network import Network
from anyview.classifier.outputs import LEAST_PROBABILITY, Output, candidates, two_sided
from anyview.classifier.private import PrivateCall, freeze, reachable, unwrapped
from anyview.classifier.probes import (
    describe,
    gradient_fault,
    probe_pictures,
    random_state,
)
from anyview.classifier.straight_through import repairs
from anyview.errors import InputError

# How far the top logit stands above the median one. Trained networks lie well inside the range.
USUAL_LEAD = 6.0
LEAD_RANGE = (0.04, 50.0)


@dataclass
class Source:
    """A model, and what is known about it before it runs."""

    name: str
    model: Callable
    size: tuple[int, int] | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    assumed: str = ""  # where mean and std come from, if they are only a good guess
    normalisation_unknown: bool = False
    labels: Labels | None = None
    crop_fraction: float | None = None
    from_library: bool = False  # built here, so there is no need to copy or repair it
    code: str = ""
    notes: list[str] = field(default_factory=list)


def prepare(source: Source, size: tuple[int, int], device: torch.device) -> Classifier:
    notes = list(source.notes)
    with torch.inference_mode(False), torch.no_grad(), seeds.seeded(0, device):
        pictures = probe_pictures(2 if size[0] * size[1] > 128**2 else 8, size).to(device)
        network = Network(_private_model(source, device, notes), source.mean, source.std)
        network.to(device).eval()
        with plain_float32(device):
            untouched = random_state(device)
            scores, logits = _first_run(network, pictures, source, notes)
            draws = random_state(device) != untouched
            stochastic = _probe_repeats(network, pictures, scores, draws)
            _read_output(network, pictures, scores, logits, notes)
        logits = scores if logits is None else logits
        if network.output is Output.PROBABILITIES:
            logits = (logits + LEAST_PROBABILITY).log()
        _rescale(network, logits, notes)
        masked = switched_off(two_sided(logits))
        if not source.from_library:
            _check_inner_normalisation(network, pictures, source, notes)
            _restore_gradient(network, pictures, notes)
    if stochastic:
        notes.append("The model is random: it gives different outputs for the same image.")
    if masked:
        notes.append(
            f"The model seems to switch off {len(masked)} of its {scores.shape[1]} classes, so no "
            "attack can reach them. They are never drawn as targets."
        )
    return Classifier(
        name=source.name,
        module=network,
        labels=_labels(source, max(2, scores.shape[1]), notes),
        size=size,
        device=device,
        crop_fraction=source.crop_fraction,
        notes=notes,
        stochastic=stochastic,
        switched_off=masked,
        channels_last=not network.needs_contiguous,
        definition=source.code + _describe_function(source.model),
    )


def _private_model(source: Source, device: torch.device, notes: list[str]) -> nn.Module:
    if source.from_library and isinstance(source.model, nn.Module):
        return freeze(source.model, device)
    model = unwrapped(source.model)
    modules = [value for value in reachable(model) if isinstance(value, nn.Module)]
    layers = [layer for module in modules for layer in module.modules()]
    if any(layer.training and _depends_on_mode(layer) for layer in layers):
        notes.append("The model was in training mode; a copy in evaluation mode is used.")
    types = {weight.dtype for module in modules for weight in module.parameters()}
    if types & {torch.float16, torch.bfloat16}:
        notes.append("The model was in half precision; a float32 copy is used.")
    try:
        return PrivateCall(model, device)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"--model {source.name} cannot be copied ({describe(error)}). "
            "Remove whatever copy.deepcopy cannot copy from the module, such as a lock or a file."
        ) from error


def _depends_on_mode(layer: nn.Module) -> bool:
    return any(word in type(layer).__name__ for word in ("BatchNorm", "Drop"))


def _first_run(
    network: Network, pictures: Tensor, source: Source, notes: list[str]
) -> tuple[Tensor, Tensor | None]:
    """Run the model on colour pictures or, if it refuses those, on grey ones."""
    model, name, errors = network.model, source.name, []
    for network.grey in (False, True):
        try:
            with model.discovering(network) if isinstance(model, PrivateCall) else nullcontext():
                if not source.from_library:
                    _choose_output(network, pictures, source.labels, notes)
                scores, logits = network.scores_and_logits(pictures)
            break
        except Exception as error:
            errors.append(error)
    else:
        height, width = pictures.shape[2:]
        elsewhere = " If it makes tensors of its own on the CPU, give --device cpu."
        raise InputError(
            f"--model {name} fails on {height}x{width} images ({describe(errors[0])}). Check "
            "--input-size, and that it takes [N, 3, H, W] images and returns [N, classes] scores."
            + elsewhere
            * (pictures.device.type != "cpu")
        ) from errors[0]
    if network.grey:
        notes.append("The model takes one channel, so images are turned grey for it.")
    if logits is not None and (scores.gather(1, logits.argmax(1, True)) < scores).any():
        logits = None  # its softmax runs along some other axis than the classes
    if scores.isnan().any() or scores.isposinf().any():
        raise InputError(
            f"--model {name} gives NaN or infinite outputs. Check its weights, --mean and --std."
        )
    return scores, logits


def _choose_output(
    network: Network, pictures: Tensor, labels: Labels | None, notes: list[str]
) -> None:
    """Tell class scores from the features that many models return with them, in either order."""
    found = candidates(network.run(pictures))
    rows = [scores for scores in found if scores.shape[:1] == pictures.shape[:1]]
    widths = list(dict.fromkeys(scores[0].numel() for scores in rows))
    if len(widths) < 2:
        return
    weights = [weight for weight in network.model.parameters() if weight.ndim == 2]
    features = {weight.shape[1] for weight in weights}  # what some linear layer takes in
    named = len(labels or ())
    network.width = min(widths, key=lambda width: (width != named, width in features))
    notes.append(
        f"The model returns outputs {' and '.join(map(str, widths))} wide; the one {network.width} "
        "wide is taken for its class scores. To choose another, give --labels of that length."
    )


def _probe_repeats(network: Network, pictures: Tensor, scores: Tensor, draws: bool) -> bool:
    """Settle whether the model takes channels-last input, and return whether it is random."""
    try:
        again = network.scores(pictures.contiguous(memory_format=torch.channels_last))
    except Exception:
        again = None
    agrees = again is not None and _close(again, scores, 1e-4)
    # A model that draws random numbers may still repeat itself by chance, as a coin does.
    repeats = 12 if draws else 0 if agrees else 1
    stochastic = any(not _close(network.scores(pictures), scores, 1e-6) for _ in range(repeats))
    network.needs_contiguous = again is None or not (agrees or stochastic)
    return stochastic


def _close(first: Tensor, second: Tensor, tolerance: float) -> bool:
    counted = in_play(second) if second.shape[1] > 1 else second.isfinite()
    largest = float(second[counted].nan_to_num(neginf=0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=tolerance * largest)


def _read_output(
    network: Network, pictures: Tensor, scores: Tensor, logits: Tensor | None, notes: list[str]
) -> None:
    single = scores.shape[1] == 1
    if logits is not None:
        network.output = Output.SQUASHED
        notes.append("The model ends in a softmax or sigmoid; the logits before it are used.")
    elif _are_probabilities(network, pictures, scores):
        network.output = Output.PROBABILITIES
        notes.append("The model returns probabilities; their logarithms are used as logits.")
        if (scores < LEAST_PROBABILITY).any() or (single and (scores == 1).any()):
            notes.append(
                "Some of those probabilities are rounded to 0 or 1 and have no gradient, so the "
                "model may look more robust than it is. Make it return logits."
            )
    if single:
        threshold = "logit is above 0" if network.output is Output.LOGITS else "output is above 0.5"
        notes.append(f"The model has one output, read as class 1 where the {threshold}, else 0.")


def _are_probabilities(network: Network, pictures: Tensor, scores: Tensor) -> bool:
    if scores.shape[1] > 1:
        return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-2).all())
    # One logit can lie in [0, 1] by chance, but would not stay there for wild input.
    wild = network.scores(torch.cat([pictures, -pictures]) * 1000)
    return not any(((values < 0) | (values > 1)).any() for values in (scores, wild))


def _rescale(network: Network, logits: Tensor, notes: list[str]) -> None:
    if logits.shape[1] == 1:
        leads = logits.abs().flatten()
    else:
        playing = logits.where(in_play(logits) & logits.isfinite(), torch.nan)
        leads = logits.amax(1) - playing.cpu().nanmedian(1).values.to(logits.device)
    typical, largest = float(leads.mean()), float(leads.max())
    if typical > LEAD_RANGE[1] or 0 < largest < LEAD_RANGE[0]:
        power = round(math.log2(USUAL_LEAD / typical))
        network.scale = 2.0**power  # a power of two is exact, so no top class can change
        change = f"large, so they are divided by {2**-power:,}"
        if power > 0:
            change = f"small, so they are multiplied by {2**power:,}"
        notes.append(f"The model's logits are very {change} (rescaled; no prediction changes).")


def _check_inner_normalisation(
    network: Network, pictures: Tensor, source: Source, notes: list[str]
) -> None:
    """Notice a library's model that is wrapped in the user's code and handed raw pixels."""
    inner = next((layer for layer in network.modules() if _expects_normalisation(layer)), None)
    if inner is None or source.assumed or isinstance(inner, torch.jit.ScriptModule):
        return
    received: list[Any] = []
    with inner.register_forward_pre_hook(
        lambda _, args, kwargs: received.extend((*args, *kwargs.values())), with_kwargs=True
    ):
        network.scores(pictures[:1])
    if any(isinstance(x, Tensor) and torch.equal(x, pictures[:1]) for x in received):
        notes.append(
            f"The {type(inner).__name__} in the model receives images in [0, 1] with no "
            "normalisation. If it was trained with one, give --mean and --std."
        )


def _expects_normalisation(layer: nn.Module) -> bool:
    origin = type(layer).__module__
    return hasattr(layer, "pretrained_cfg") or origin.startswith(
        ("torchvision.models", "transformers.models")
    )


def _restore_gradient(network: Network, pictures: Tensor, notes: list[str]) -> None:
    if gradient_fault(network, pictures) is None:
        return
    model = network.model
    for repair in repairs(model, network.model_inputs(pictures)):
        network.model = repair.eval()
        if gradient_fault(network, pictures) is None:
            notes.append(repair.note)
            return
    network.model = model  # it can still be evaluated; require_gradient reports the fault


def _labels(source: Source, count: int, notes: list[str]) -> Labels:
    if source.labels is not None:
        if len(source.labels) == IMAGENET_CLASSES == count - 1:
            notes.append("The model has 1001 outputs for 1000 labels; class 0 is the background.")
            return Labels(["background", *source.labels.descriptions])
        if len(source.labels) != count:
            raise InputError(
                f"--labels has {len(source.labels)} names, but --model {source.name} has {count} "
                "classes. Give one name for each class, in the order of its outputs."
            )
        return source.labels
    if count in (IMAGENET_CLASSES, IMAGENET_CLASSES + 1):
        background = count > IMAGENET_CLASSES
        notes.append(
            f"The model has {count} outputs, so its classes are assumed to be ImageNet's"
            f"{', after a background class at 0' if background else ''}; --labels gives others."
        )
        return Labels.imagenet(background=background)
    return Labels.numbered(count)


def _describe_function(model: Callable) -> str:
    """The code and loose numbers that a plain callable's answers depend on."""
    parts = []
    for value in reachable(model):
        if isinstance(value, Tensor):
            parts.append(checksum(value))
        elif isinstance(value, float):
            parts.append(repr(value))
        elif inspect.isfunction(value):
            code = value.__code__
            numbers = [constant for constant in code.co_consts if isinstance(constant, int | float)]
            parts.append(f"{code.co_code.hex()}{numbers}")
    return "".join(parts)
