"""Fold batch norm into the convolution before it, in any network that can simply be run."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode


class _DataFlow(TorchFunctionMode):
    """Notes which convolution feeds which batch norm, and how often each tensor is read."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: Counter[int] = Counter()
        self.convolved: dict[int, tuple[Tensor, Tensor]] = {}  # id(output): output, weight
        self.normalised: list[tuple[Tensor, Tensor, Tensor]] = []  # output, weight, running mean

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            for argument in (*args, *(kwargs or {}).values()):
                self.reads.update(
                    map(id, argument if isinstance(argument, list | tuple) else [argument])
                )
        if func is torch.conv2d and len(args) > 1:
            self.convolved[id(result)] = result, args[1]
            self.reads[id(result)] = 0  # the id may have belonged to a tensor since freed
        elif func is nn.functional.batch_norm and id(args[0]) in self.convolved:
            self.normalised.append((*self.convolved[id(args[0])], args[1]))
        return result


@torch.no_grad()
def fold_batch_norm(model: nn.Module, example: Tensor) -> None:
    """Change `model` in place. Pairs whose tensors are also used elsewhere are left alone."""
    convolutions = {id(m.weight): m for m in model.modules() if isinstance(m, nn.Conv2d)}
    norms: dict[int, tuple[str, Any]] = {
        id(module.running_mean): (name, module)
        for name, module in model.named_modules()
        if type(module) in (nn.BatchNorm2d, BatchNormAct2d) and module.running_mean is not None
    }
    with _DataFlow() as flow:
        model(example)
    for tensors in flow.normalised:
        _, weight, mean = map(id, tensors)
        if (
            weight in convolutions
            and mean in norms
            and all(flow.reads[id(t)] == 1 for t in tensors)
        ):
            conv, (name, norm) = convolutions[weight], norms[mean]
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
            model.set_submodule(name, norm.act if hasattr(norm, "act") else nn.Identity())
