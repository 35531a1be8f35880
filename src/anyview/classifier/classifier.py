"""A classifier: [0, 1] images to logits, with its preprocessing and labels inside."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from anyview import seeds
from anyview.classifier.labels import Labels
from anyview.classifier.probes import gradient_fault, probe_pictures
from anyview.errors import InputError

PIXELS_PER_CHUNK = {"cpu": 2**19, "cuda": 2**22, "mps": 2**21}


@dataclass(eq=False)
class Classifier:
    """`module` is a private, frozen float32 copy that takes [N, 3, H, W] in [0, 1] to logits.

    A stochastic one draws from the global generators, so seed those to repeat a result.
    """

    name: str
    module: nn.Module = field(repr=False)
    labels: Labels = field(repr=False)
    size: tuple[int, int]
    device: torch.device
    crop_fraction: float | None = None
    notes: list[str] = field(default_factory=list)
    stochastic: bool = False
    switched_off: frozenset[int] = field(default=frozenset(), repr=False)  # classes
    channels_last: bool = False  # whether `module` gives the same answers in that layout
    definition: str = field(default="", repr=False)  # what decides its answers, besides tensors

    def logits(self, images: Tensor) -> Tensor:
        """Logits in plain float32, on the classifier's device. Reported figures come from here."""
        if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
            raise InputError(
                f"Images must be floats in [0, 1] of shape [N, 3, H, W], not {images.dtype} "
                f"of shape {list(images.shape)}."
            )
        if len(images) == 0:
            return torch.empty(0, len(self.labels), device=self.device)
        pixels = PIXELS_PER_CHUNK.get(self.device.type, PIXELS_PER_CHUNK["cpu"])
        chunks = images.split(max(1, pixels // images[0, 0].numel()))
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        with torch.no_grad(), plain_float32(self.device):
            logits = torch.cat(
                [
                    self.module(c.to(self.device, torch.float32, memory_format=layout))
                    for c in chunks
                ]
            )
        if logits.isnan().any():
            raise InputError(
                f"--model {self.name} gives NaN for some images. Check its weights, --mean and "
                "--std, and any division or logarithm in it."
            )
        return logits

    def require_gradient(self) -> None:
        if self._gradient_fault:
            raise InputError(
                f"--model {self.name} gives no gradient to its input: {self._gradient_fault}. "
                "Remove any torch.no_grad(), .detach(), argmax or NumPy step from it, or optimise "
                "against another model and only evaluate on this one."
            )

    @cached_property
    def _gradient_fault(self) -> str | None:
        with seeds.seeded(0, self.device):
            return gradient_fault(self.module, probe_pictures(4, self.size).to(self.device))

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the weights and preprocessing, the same on every device."""
        digest = hashlib.sha256(repr((self.size, self.definition)).encode())
        for layer in self.module.modules():
            digest.update(type(layer).__name__.encode())
            loose = [value for value in vars(layer).values() if isinstance(value, Tensor)]
            for tensor in (*layer.parameters(recurse=False), *layer.buffers(recurse=False), *loose):
                digest.update(checksum(tensor).encode())
        return digest.hexdigest()[:16]


def checksum(tensor: Tensor) -> str:
    values = tensor.detach().cpu().to_dense().float().contiguous().numpy()
    return f"{values.shape}{zlib.crc32(values.data)}"


@contextmanager
def plain_float32(device: torch.device) -> Iterator[None]:
    """Switch off autocast, and the TF32 and bfloat16 short cuts that float32 kernels may take."""
    backends: Any = torch.backends
    cpu, cudnn = backends.mkldnn, backends.cudnn
    kernels = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv]
    before = [kernel.fp32_precision for kernel in kernels]
    try:
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for kernel, value in zip(kernels, before, strict=True):
            kernel.fp32_precision = value
