"""What the optimiser sees in place of the classifiers: their fast copies, side by side."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from anyview.classifier.classifier import Classifier
from anyview.classifier.fast import has_bfloat16, speed_up
from anyview.classifier.probes import probe_pictures
from anyview.classifier.smoothing import SmoothedBackward
from anyview.scene.flat import resize

_CPU_BATCH_PIXELS = 400_000  # larger batches fall out of the cache
_BACKWARD_BYTES_PER_PIXEL = 3000  # generous for a ResNet-50 or a ViT-B


def largest_size(classifiers: Sequence[Classifier]) -> tuple[int, int]:
    return max((classifier.size for classifier in classifiers), key=math.prod)


def views_per_batch(pixels: int, device: torch.device) -> int:
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return min(1024, max(2, free_bytes // (2 * _BACKWARD_BYTES_PER_PIXEL * pixels)))
    return min(128, max(2, _CPU_BATCH_PIXELS * (1 if device.type == "cpu" else 4) // pixels))


class Surrogate:
    def __init__(self, classifiers: Sequence[Classifier]) -> None:
        self.size = largest_size(classifiers)
        self.device = classifiers[0].device
        self._members = []
        for classifier in classifiers:
            classifier.require_gradient()
            example = probe_pictures(1, classifier.size).to(self.device)
            network = speed_up(classifier.module, example, has_bfloat16(self.device))
            self._members.append((network, classifier.size))
        self.rewrites = [str(network.rewrite) for network, _ in self._members]
        pixels = sum(math.prod(size) for _, size in self._members)
        self.batch_size = views_per_batch(pixels, self.device)

    def __call__(self, images: Tensor, softness: Sequence[float] = ()) -> Tensor:
        """[models, views, classes]. Models stay apart: a mean of logits is not E[log P]."""
        smooth = any(softness)
        with SmoothedBackward(images.new_tensor(softness)) if smooth else nullcontext():
            return torch.stack([network(resize(images, size)) for network, size in self._members])
