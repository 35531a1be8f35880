"""Whatever a model returns, as logits."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SCORE_KEYS = ("logits", "logit", "scores", "out", "output", "probs", "probabilities", "pred")
_SQUASHES = {"softmax", "log_softmax", "sigmoid", "special_expit", "special_softmax"}
_KEEP_ORDER = {"log", "exp", "clamp", "clamp_min", "clip", "clone", "contiguous", "float", "double"}
_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze"}


class Output(Enum):
    LOGITS = "logits"
    SQUASHED = "the result of a softmax or sigmoid whose input can be read"
    PROBABILITIES = "probabilities"


class BeforeSquash(TorchFunctionMode):
    """Remembers what went into the last softmax or sigmoid, and follows what came out.

    A saturated softmax has lost its logits for good, so no logarithm could bring them back.
    """

    def __init__(self) -> None:
        super().__init__()
        self._squashed: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        source = args[0] if args else (kwargs or {}).get("input")
        if not isinstance(source, Tensor) or not isinstance(result, Tensor):
            return result
        logits = self.logits_behind(source)
        if name in _SQUASHES and source.shape[1:].numel() in (1, *source.shape[1:]):
            self._squashed[id(result)] = result, source if logits is None else logits
        elif logits is not None and _keeps_order(name, args):
            self._squashed[id(result)] = result, logits
        elif logits is not None and name == "__getitem__" and _keeps_a_choice(source, result):
            self._squashed[id(result)] = result, logits.reshape(source.shape)[args[1]]
        elif name.endswith("_") and not name.endswith("__"):
            self._squashed.pop(id(result), None)  # changed in place
        return result

    def logits_behind(self, scores: Tensor) -> Tensor | None:
        return self._squashed[id(scores)][1] if id(scores) in self._squashed else None


def _keeps_order(name: str, args: tuple) -> bool:
    if name in ("add", "mul") and len(args) == 2:  # as in log(p + 1e-12), or percentages
        return isinstance(args[1], int | float) and args[1] > 0
    return name in _KEEP_ORDER or name in _RESHAPES


def _keeps_a_choice(scores: Tensor, selected: Tensor) -> bool:
    """Whether indexing leaves rival classes. One column of a softmax depends on every logit."""
    return selected.numel() == scores.numel() or selected.shape[1:].numel() > 1


def unwrap(result: Any) -> Tensor:
    """The class scores in a tensor, array, tuple, dictionary or ModelOutput."""
    if isinstance(result, Tensor):
        return result
    if isinstance(result, np.ndarray):
        return torch.tensor(result)
    for key in _SCORE_KEYS:
        value = result.get(key) if isinstance(result, Mapping) else getattr(result, key, None)
        if value is not None:
            return unwrap(value)
    parts = list(result.values()) if isinstance(result, Mapping) else result
    if isinstance(parts, tuple | list):
        for part in parts:
            if isinstance(part, Tensor) and part.is_floating_point() and part.ndim == 2:
                return part
        if parts:
            return unwrap(parts[0])
    raise TypeError(f"it returns a {type(result).__name__} that holds no class scores")


def as_rows(scores: Tensor, count: int) -> Tensor:
    """[N, C], from that or from [N], [N, C, 1, 1] or a squeezed batch of one."""
    if count == 1 and scores.ndim < 2:
        return scores.reshape(1, -1)
    if scores.shape[:1] != (count,) or sum(side > 1 for side in scores.shape[1:]) > 1:
        raise TypeError(
            f"for {count} images it returns shape {list(scores.shape)}, not [{count}, classes]"
        )
    return scores.reshape(count, -1)


def log_probabilities(probabilities: Tensor) -> Tensor:
    if probabilities.shape[1] == 1:
        probabilities = torch.cat([1 - probabilities, probabilities], dim=1)
    # Small enough to leave the order alone, large enough that 1 / p stays finite going back.
    return (probabilities + 1e-30).log()


def two_sided(logits: Tensor) -> Tensor:
    """One logit z as the two classes (0, z), whose softmax is its sigmoid."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits
