"""Input transformations that defend a classifier. The random ones draw afresh for each image."""

import dataclasses
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from anyview.classifier.classifier import Classifier
from anyview.classifier.straight_through import with_gradient_of
from anyview.errors import InputError
from anyview.scene.photography import jpeg_round_trip


class Jpeg(nn.Module):
    def __init__(self, quality: float = 75) -> None:
        super().__init__()
        _require(quality in range(1, 101), "the JPEG quality is a whole number from 1 to 100")
        self.quality = int(quality)

    def forward(self, images: Tensor) -> Tensor:
        return jpeg_round_trip(images, self.quality)


class BitDepth(nn.Module):
    def __init__(self, bits: float = 4) -> None:
        super().__init__()
        _require(bits in range(1, 9), "the bit depth is a whole number from 1 to 8")
        self.top_level = 2 ** int(bits) - 1

    def forward(self, images: Tensor) -> Tensor:
        return with_gradient_of((images * self.top_level).round() / self.top_level, images)


class RandomNoise(nn.Module):
    def __init__(self, deviation: float = 0.05) -> None:
        super().__init__()
        _require(0 < deviation <= 1, "the noise's standard deviation is above 0 and at most 1")
        self.deviation = deviation

    def forward(self, images: Tensor) -> Tensor:
        noise = torch.randn(images.shape, device=images.device)  # the same in any memory layout
        return (images + self.deviation * noise).clamp(0, 1)


class RandomResizePad(nn.Module):
    """Xie et al.'s defence, kept within the model's input size: shrink, then pad with black."""

    def __init__(self, smallest: float = 0.9) -> None:
        super().__init__()
        _require(0 < smallest < 1, "the smallest scale is between 0 and 1")
        self.smallest = smallest

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded = []
        for image in images.split(1):
            scale = self.smallest + (1 - self.smallest) * float(torch.rand(()))
            top, left, rows, columns = _random_window(height, width, scale)
            margins = (left, width - columns - left, top, height - rows - top)
            padded.append(functional.pad(_resize(image, rows, columns), margins))
        return torch.cat(padded)


class RandomCrop(nn.Module):
    """Keep a fraction of each side, and enlarge it to the full size."""

    def __init__(self, fraction: float = 0.9) -> None:
        super().__init__()
        _require(0 < fraction < 1, "the fraction kept is between 0 and 1")
        self.fraction = fraction

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        crops = []
        for image in images.split(1):
            top, left, rows, columns = _random_window(height, width, self.fraction)
            crops.append(
                _resize(image[..., top : top + rows, left : left + columns], height, width)
            )
        return torch.cat(crops)


DEFENCES: dict[str, Callable[..., nn.Module]] = {
    "jpeg": Jpeg,
    "bits": BitDepth,
    "noise": RandomNoise,
    "resize-pad": RandomResizePad,
    "crop": RandomCrop,
}


def defend(classifier: Classifier, spec: str, option: str = "--defence") -> Classifier:
    """The classifier behind "jpeg:75", "resize-pad" or a chain such as "bits:4,crop:0.9"."""
    steps = [_parse(part.strip(), option) for part in spec.split(",")]
    random = any(isinstance(step, RandomNoise | RandomResizePad | RandomCrop) for step in steps)
    notes = [f"Images go through {spec} before the model sees them."]
    if any(isinstance(step, Jpeg | BitDepth) for step in steps):
        notes.append("The defence has a step with no gradient; it is passed straight through.")
    return dataclasses.replace(
        classifier,
        name=f"{classifier.name}+{spec}",
        module=nn.Sequential(*steps, classifier.module).eval(),
        notes=[*classifier.notes, *notes],
        stochastic=classifier.stochastic or random,
        definition=classifier.definition + spec,
    )


def _parse(text: str, option: str) -> nn.Module:
    name, colon, strength = text.lower().partition(":")
    if name not in DEFENCES:
        raise InputError(f"{option} '{text}' is not a defence. Choose from: {', '.join(DEFENCES)}.")
    try:
        return DEFENCES[name](float(strength)) if colon else DEFENCES[name]()
    except InputError as error:
        raise InputError(f"{option} {text}: {error}") from None
    except ValueError:
        raise InputError(f"{option} {text}: put one number after the colon.") from None


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise InputError(f"{rule}.")


def _random_window(height: int, width: int, scale: float) -> tuple[int, int, int, int]:
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (int(torch.randint(slack + 1, ())) for slack in (height - rows, width - columns))
    return top, left, rows, columns


def _resize(image: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(image, (height, width), mode="bilinear")
