"""Show unseen views of the original and the adversarial to the unmodified classifier."""

from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Sightings:
    """The first axis of each tensor is ORIGINAL, ADVERSARIAL."""

    predictions: Tensor  # [2, views]
    probabilities: Tensor  # [2, views], of those predictions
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
    poses = PoseStream(scene, *stream)
    batch_size = min(
        32, views_per_batch(classifier.size[0] * classifier.size[1], classifier.device)
    )
    tops = []
    samples: list[Tensor] = []
    with seeds.seeded(seeds.derive(*stream), classifier.device):
        for batch in poses.batches(views, batch_size):
            pair = exhibit.views(batch, classifier.size)
            tops.append(torch.stack([classifier.logits(p).softmax(1) for p in pair]).max(2))
            if (wanted := SAMPLE_VIEWS - len(samples) * batch_size) > 0:
                samples.append(torch.stack([resize(p[:wanted], SAMPLE_SIZE) for p in pair]))
            advance(len(batch))
    return Sightings(
        predictions=torch.cat([top.indices for top in tops], 1).cpu(),
        probabilities=torch.cat([top.values for top in tops], 1).cpu(),
        samples=to_bytes(torch.cat(samples, 1)).cpu(),
        parameters=exhibit.parameters(poses[range(views)]),
    )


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
