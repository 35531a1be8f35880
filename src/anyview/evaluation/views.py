"""Show unseen views of the original and the adversarial to the unmodified classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from anyview import seeds
from anyview.classifier.classifier import Classifier
from anyview.classifier.surrogate import views_per_batch
from anyview.colour import to_bytes
from anyview.scene import PoseStream, Scene
from anyview.scene.flat import resize
from anyview.subject.base import Exhibit
from anyview.subject.picture import centre

SAMPLE_VIEWS = 12
SAMPLE_SIZE = (224, 224)
ORIGINAL, ADVERSARIAL = 0, 1
# The original's figures are only context, and each of its views costs as much as one that counts.
MOST_ORIGINAL_VIEWS = 200


@dataclass(frozen=True)
class Sightings:
    """The first index is ORIGINAL or ADVERSARIAL. The original may have only the first views."""

    predictions: list[Tensor]  # [views] each
    probabilities: list[Tensor]  # of those predictions
    samples: Tensor  # uint8 [2, first few views, 3, *SAMPLE_SIZE]
    parameters: dict[str, Tensor]


@torch.no_grad()
def look(
    exhibit: Exhibit,
    classifier: Classifier,
    scene: Scene,
    stream: tuple[int, str],
    views: int,
    advance: Callable[[int], None] = lambda views: None,
) -> Sightings:
    """`stream` is the seed and the purpose that choose the views."""
    poses, batch_size = PoseStream(scene, *stream), _batch_size(classifier)
    tops: list[list[Any]] = [[], []]
    samples: list[Tensor] = []
    with seeds.seeded(seeds.derive(*stream), classifier.device):
        for index, batch in enumerate(poses.batches(views, batch_size)):
            pair, done = exhibit.views(batch, classifier.size), index * batch_size
            shown = pair[ORIGINAL][: max(0, MOST_ORIGINAL_VIEWS - done)], pair[ADVERSARIAL]
            for side, images in zip(tops, shown, strict=True):
                side.append(classifier.logits(images).softmax(1).max(1))
            if (wanted := SAMPLE_VIEWS - done) > 0:
                samples.append(torch.stack([resize(p[:wanted], SAMPLE_SIZE) for p in pair]))
            advance(len(batch))
    return Sightings(
        predictions=[torch.cat([top.indices for top in side]).cpu() for side in tops],
        probabilities=[torch.cat([top.values for top in side]).cpu() for side in tops],
        samples=to_bytes(torch.cat(samples, 1)).cpu(),
        parameters=exhibit.parameters(poses[range(views)]),
    )


@torch.no_grad()
def original_predictions(
    exhibit: Exhibit, classifier: Classifier, scene: Scene, seed: int, views: int
) -> Tensor:
    """From which a true class can be assumed before optimising."""
    batches = PoseStream(scene, seed, "true class").batches(views, _batch_size(classifier))
    with seeds.seeded(seeds.derive(seed, "true class"), classifier.device):
        shown = (exhibit.views(batch, classifier.size)[ORIGINAL] for batch in batches)
        return torch.cat([classifier.logits(images).argmax(1) for images in shown]).cpu()


def _batch_size(classifier: Classifier) -> int:
    return min(32, views_per_batch(classifier.size[0] * classifier.size[1], classifier.device))


def ordinary_prediction(pixels: Tensor, classifier: Classifier) -> int:
    """The top class for a uint8 picture under the model's everyday resize and crop."""
    size, crop = classifier.size, classifier.crop_fraction
    outer = (int(size[0] / (crop or 1)), int(size[1] / (crop or 1)))
    framed = pixels if crop is None else centre(pixels, size)
    resized = functional.interpolate(framed[None], outer, mode="bicubic", antialias=True)
    top, left = ((outer[axis] - size[axis]) // 2 for axis in (0, 1))
    with seeds.seeded(0, classifier.device):
        logits = classifier.logits(resized[..., top : top + size[0], left : left + size[1]] / 255)
    return int(logits.argmax())
