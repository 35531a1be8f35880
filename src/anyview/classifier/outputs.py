"""Whatever a model returns, as logits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Small enough to leave the order alone, large enough that 1 / p stays finite going back.
LEAST_PROBABILITY = 1e-30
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
        # Each holds the tensor behind its key, so that the id cannot be used again.
        self._squashed: dict[int, tuple[Tensor, Tensor]] = {}
        self._exponentials: dict[int, tuple[Tensor, Tensor]] = {}
        self._totals: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").partition(".")[0]  # torch.export calls softmax.int
        source = args[0] if args else (kwargs or {}).get("input")
        if not isinstance(source, Tensor) or not isinstance(result, Tensor):
            return result
        logits = self.logits_behind(source)
        if name in _SQUASHES:
            self.remember(source, result)
        elif logits is not None and _keeps_order(name, args):
            self._squashed[id(result)] = result, logits
        elif logits is not None and name == "__getitem__" and _keeps_a_choice(source, result):
            self._squashed[id(result)] = result, logits.reshape(source.shape)[args[1]]
        elif name.endswith("_") and not name.endswith("__"):
            self._squashed.pop(id(result), None)  # changed in place
            self._exponentials.pop(id(result), None)
        elif name == "exp":  # this and the next two are a softmax written out by hand
            self._exponentials[id(result)] = result, source
        elif name == "sum" and id(source) in self._exponentials and result.numel() == len(source):
            self._totals[id(result)] = result, source
        elif name == "div" and len(args) == 2 and self._sums_up(args[1], source):
            self.remember(self._exponentials[id(source)][1], result)
        return result

    def remember(self, source: Tensor, result: Tensor) -> None:
        if source.shape[1:].numel() in (1, *source.shape[1:]):
            logits = self.logits_behind(source)
            self._squashed[id(result)] = result, source if logits is None else logits

    def _sums_up(self, total: Any, terms: Tensor) -> bool:
        summed = self._totals.get(id(total), (None, None))[1]
        return summed is terms and id(terms) in self._exponentials and total.ndim == terms.ndim

    @contextmanager
    def inside_scripts(self) -> Iterator[None]:
        """TorchScript shows only its kernels, and its optimiser would detach their inputs."""
        with torch.jit.optimized_execution(False), _SquashKernels(self.remember):
            yield

    def logits_behind(self, scores: Tensor) -> Tensor | None:
        return self._squashed[id(scores)][1] if id(scores) in self._squashed else None


class _SquashKernels(TorchDispatchMode):
    def __init__(self, remember: Callable[[Tensor, Tensor], None]) -> None:
        super().__init__()
        self._remember = remember

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__.removeprefix("_") in _SQUASHES:
            self._remember(args[0], result)
        return result


def _keeps_order(name: str, args: tuple) -> bool:
    if name in ("add", "mul") and len(args) == 2:  # as in log(p + 1e-12), or percentages
        return isinstance(args[1], int | float) and args[1] > 0
    return name in _KEEP_ORDER or name in _RESHAPES


def _keeps_a_choice(scores: Tensor, selected: Tensor) -> bool:
    """Whether indexing leaves rival classes. One column of a softmax depends on every logit."""
    return selected.numel() == scores.numel() or selected.shape[1:].numel() > 1


def candidates(result: Any) -> list[Tensor]:
    """What may be the class scores in a tensor, array, tuple, dictionary or ModelOutput."""
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, np.ndarray):
        return [torch.tensor(result)]
    for key in _SCORE_KEYS:
        value = result.get(key) if isinstance(result, Mapping) else getattr(result, key, None)
        if named := [part for part in _within([value]) if part.is_floating_point()]:
            return named
    parts = list(result.values()) if isinstance(result, Mapping) else result
    return _within(parts) if isinstance(parts, tuple | list) else []


def _within(parts: Sequence[Any]) -> list[Tensor]:
    found = [tensor for part in parts if part is not None for tensor in candidates(part)]
    floats = [tensor for tensor in found if tensor.is_floating_point()]
    rows = [tensor for tensor in floats if _has_one_class_axis(tensor)]
    return sorted(rows, key=lambda row: (row.ndim != 2, row.ndim == 0)) or floats[:1] or found[:1]


def _has_one_class_axis(scores: Tensor) -> bool:
    return sum(side > 1 for side in scores.shape[1:]) <= 1


def unwrap(result: Any, size: int) -> Tensor:
    """The first candidate that holds `size` numbers, or else the first of all."""
    found = candidates(result)
    if not found:
        raise TypeError(f"it returns a {type(result).__name__} that holds no class scores")
    return next((scores for scores in found if scores.numel() == size), found[0])


def as_rows(scores: Tensor, count: int) -> Tensor:
    """[N, C], from that or from [N], [N, C, 1, 1] or a squeezed batch of one."""
    if scores.numel() == count and scores.dtype in (torch.int32, torch.int64):
        raise TypeError("it returns class indices, which have no gradient, in place of scores")
    if count == 1 and scores.ndim < 2:
        return scores.reshape(1, -1)
    if scores.shape[:1] != (count,) or not _has_one_class_axis(scores):
        raise TypeError(
            f"for {count} images it returns shape {list(scores.shape)}, not [{count}, classes]"
        )
    return scores.reshape(count, -1)


def log_probabilities(probabilities: Tensor) -> Tensor:
    if probabilities.shape[1] == 1:
        probabilities = torch.cat([1 - probabilities, probabilities], dim=1)
    return (probabilities + LEAST_PROBABILITY).log()


def two_sided(logits: Tensor) -> Tensor:
    """One logit z as the two classes (0, z), whose softmax is its sigmoid."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits
