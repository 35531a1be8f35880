"""The module inside a Classifier: preprocessing, the model, and its output read as logits."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from anyview.classifier import outputs
from anyview.classifier.outputs import BeforeSquash, Output

LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow and torchvision


class Network(nn.Module):
    """The plain attributes are settings that `prepare` finds by probing the model."""

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(self, model: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.model = model
        for name, values in (("mean", mean), ("std", std), ("luma", LUMA)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1))
        self.grey = False
        self.needs_contiguous = False
        self.scripted = any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules())
        self.width = 0  # of the class scores, if other outputs could be mistaken for them
        self.output = Output.LOGITS
        self.scale = 1.0

    def forward(self, images: Tensor) -> Tensor:
        if self.output is Output.SQUASHED:
            scores, logits = self.scores_and_logits(images)
        else:
            scores, logits = self.scores(images), None
        if logits is None:
            logits = scores if self.output is Output.LOGITS else outputs.log_probabilities(scores)
        return outputs.two_sided(logits) * self.scale

    def scores(self, images: Tensor) -> Tensor:
        """The model's own numbers, as [N, C]."""
        return _rows(self._own_scores(images), images)

    def scores_and_logits(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Also what went into the final softmax or sigmoid, if the model ends in one."""
        with (
            BeforeSquash() as watcher,
            watcher.inside_scripts() if self.scripted else nullcontext(),
        ):
            scores = self._own_scores(images)
        logits = watcher.logits_behind(scores)
        scores = _rows(scores, images)
        return scores, None if logits is None else _rows(logits.reshape(scores.shape), images)

    def model_inputs(self, images: Tensor) -> Tensor:
        if self.grey:
            images = (images * self.luma).sum(1, keepdim=True)
        # Always a new tensor, so a model that works in place cannot harm the caller's images.
        return (images - self.mean) / self.std

    def _own_scores(self, images: Tensor) -> Tensor:
        return outputs.unwrap(self.run(images), len(images) * self.width)

    def run(self, images: Tensor) -> Any:
        """Whatever the model returns."""
        inputs = self.model_inputs(images)
        with ExitStack() as stack:
            if self.needs_contiguous:
                inputs = inputs.contiguous()
                stack.enter_context(_ViewAsReshape())
            return self.model(inputs)


def _rows(scores: Tensor, images: Tensor) -> Tensor:
    return outputs.as_rows(scores, len(images)).to(images.device, torch.float32)


class _ViewAsReshape(TorchFunctionMode):
    """Lets `x.view(len(x), -1)` work on the activations of channels-last weights."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is Tensor.view and not kwargs and not isinstance(args[1], torch.dtype):
            func = Tensor.reshape
        return func(*args, **(kwargs or {}))
