"""How different the artefact looks from the original, and holding that within a budget."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from anyview.budget import frame_distances
from anyview.colour import srgb_to_lab
from anyview.evaluation.perceptual import ciede2000, ssim
from anyview.scene import Frame, PoseStream, Scene, Size
from anyview.subject.base import Exhibit, Subject

# Distance varies little between views, so these few of a Sobol sequence pin it down.
DISTANCE_VIEWS = 64
_PERCEPTUAL_VIEWS = 8
_SHRINK_ATTEMPTS = 12


def _frames(
    exhibit: Exhibit, scene: Scene, size: Size, seed: int, views: int
) -> Iterator[tuple[Frame, Frame]]:
    return (exhibit.frames(p, size) for p in PoseStream(scene, seed, "distance").batches(views, 2))


def delta_e(
    exhibit: Exhibit, scene: Scene, size: Size, seed: int, views: int = DISTANCE_VIEWS
) -> float:
    each = [frame_distances(*pair) for pair in _frames(exhibit, scene, size, seed, views)]
    return round(torch.cat(each).mean().item(), 4)


def perceptual(exhibit: Exhibit, scene: Scene, size: Size, seed: int) -> dict[str, float]:
    """Mean CIEDE2000 and SSIM, over the same pixels as delta_e."""
    differences, similarities = [], []
    for pair in _frames(exhibit, scene, size, seed, _PERCEPTUAL_VIEWS):
        coverage = pair[0].coverage
        labs = (srgb_to_lab(frame.colour) for frame in pair)
        on_grey = (frame.over(frame.colour.new_tensor(0.5)).colour for frame in pair)
        differences.append(_covered_mean(ciede2000(*labs), coverage))
        similarities.append(_covered_mean(ssim(*on_grey), coverage))
    return {
        "ciede2000": torch.cat(differences).nanmean().nan_to_num(0).item(),
        "ssim": torch.cat(similarities).nanmean().nan_to_num(1).item(),
    }


def _covered_mean(values: Tensor, coverage: Tensor | None) -> Tensor:
    if coverage is None:
        return values.mean((1, 2))
    return (values * coverage[:, 0]).sum((1, 2)) / coverage.sum((1, 2, 3))


def room_left(distance: float, floor: float) -> float:
    """Baking and compression errors are unrelated to the change, so the two add as squares."""
    return math.sqrt(max(distance**2 - floor**2, 0))


def exhibit_within(
    subject: Subject, row: Tensor, budget: float, floor: float, seed: int
) -> tuple[Exhibit, float]:
    """The artefact and its delta_e, with the change scaled down if that is over the budget."""
    change = subject.unpack(row) - subject.canvas
    for attempt in range(_SHRINK_ATTEMPTS + 1):
        exhibit = subject.exhibit(change * (attempt < _SHRINK_ATTEMPTS))
        distance = delta_e(exhibit, subject.scene, subject.size, seed)
        if distance <= budget:
            break
        # Rounding to 8 bits keeps the distance from falling in proportion, so aim ever lower.
        shrink = room_left(budget, floor) / room_left(distance, floor)
        change = change * shrink * 0.995 ** (1 + attempt**2)
    return exhibit, distance
