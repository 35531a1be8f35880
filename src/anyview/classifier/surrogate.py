"""What the optimiser sees in place of the classifiers: their fast copies, side by side."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property

import torch
from torch import Tensor
from torch.autograd.graph import disable_saved_tensors_hooks

from anyview.classifier.classifier import Classifier
from anyview.classifier.fast import FastNetwork, has_bfloat16, respond, speed_up
from anyview.classifier.heap import keep_freed_memory
from anyview.classifier.probes import probe_pictures
from anyview.classifier.replay import Replay
from anyview.classifier.smoothing import SmoothedBackward
from anyview.scene.flat import resize

_CPU_BATCH_PIXELS = 400_000  # larger batches fall out of the cache
_BACKWARD_BYTES_PER_PIXEL = 3000  # generous for a ResNet-50 or a ViT-B
_PROBE_SOFTNESS = 0.3
_MOST_REPLAYED_VIEWS = 128  # larger batches keep a GPU busy as they are


def largest_size(classifiers: Sequence[Classifier]) -> tuple[int, int]:
    return max((classifier.size for classifier in classifiers), key=math.prod)


def views_per_batch(pixels: int, device: torch.device) -> int:
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        # A third for recordings, which keep their memory, and a third for plain passes.
        fitting = min(1024, max(2, free_bytes // (3 * _BACKWARD_BYTES_PER_PIXEL * pixels)))
        return 2 ** int(math.log2(fitting))
    return min(128, max(2, _CPU_BATCH_PIXELS * (1 if device.type == "cpu" else 4) // pixels))


class Surrogate:
    def __init__(self, classifiers: Sequence[Classifier]) -> None:
        self.device = classifiers[0].device
        keep_freed_memory()
        self._members = []
        for classifier in classifiers:
            classifier.require_gradient()
            example = probe_pictures(1, classifier.size).to(self.device)
            network = speed_up(classifier.module, example, has_bfloat16(self.device))
            self._members.append((network, classifier.size))
        self.rewrites = [str(network.rewrite) for network, _ in self._members]
        pixels = sum(math.prod(size) for _, size in self._members)
        self.batch_size = views_per_batch(pixels, self.device)
        # A recording would freeze whatever a stochastic model draws in Python.
        replayable = self.device.type == "cuda" and not any(c.stochastic for c in classifiers)
        self.replay = Replay(_MOST_REPLAYED_VIEWS if replayable else 0)

    def __call__(
        self, images: Tensor, softness: Tensor | None = None, some_exact: bool = True
    ) -> Tensor:
        """[models, views, classes]. Models stay apart: a mean of logits is not E[log P]."""
        logits = []
        for index, (network, size) in enumerate(self._members):
            own = softness if softness is not None and self._smoothable[index] else None
            with nullcontext() if own is None else SmoothedBackward(own, some_exact):
                logits.append(network(resize(images, size)))
        return torch.stack(logits)

    @cached_property
    def _smoothable(self) -> list[bool]:
        return [
            _can_be_smoothed(network, probe_pictures(1, size).to(self.device))
            for network, size in self._members
        ]


def _can_be_smoothed(network: FastNetwork, example: Tensor) -> bool:
    """Those that cannot, such as networks with checkpointing, keep their exact gradient."""

    def smoothed(images: Tensor) -> Tensor:
        with SmoothedBackward(images.new_tensor([_PROBE_SOFTNESS])):
            return network(images)

    try:
        # Checkpointing works through these hooks. It would recompute without the smoothing, and
        # might then give a wrong gradient with no error.
        with disable_saved_tensors_hooks("checkpointing"):
            _, gradient = respond(smoothed, example)
    except Exception:  # a user's model may fail in any way
        return False
    return bool(gradient.isfinite().all())
