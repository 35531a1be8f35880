"""Frozen float32 copies of a user's model, so that the original is never changed."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode


def unwrapped(model: Any) -> Any:
    """The model inside DataParallel or torch.compile, which are tied to the original's devices."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return getattr(model, "_orig_mod", model) if isinstance(model, nn.Module) else model


def freeze(module: nn.Module, device: torch.device) -> nn.Module:
    module.float().to(device).eval()
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    for layer in module.modules():  # `to` leaves behind tensors that are not buffers
        loose = {name: value for name, value in vars(layer).items() if isinstance(value, Tensor)}
        vars(layer).update({name: value.to(device) for name, value in loose.items()})
    return module


def frozen_copy(module: nn.Module, device: torch.device) -> nn.Module:
    # deepcopy refuses tensors with a history, such as weight_norm's or a kept activation.
    detached = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in (*vars(layer).values(), *layer.buffers(recurse=False))
        if isinstance(value, Tensor) and not value.is_leaf
    }
    private = copy.deepcopy(module, detached)
    for layer in private.modules():
        weight = next(layer.parameters(recurse=False), None)
        converted = weight is not None and weight.dtype != torch.float32
        if converted and not isinstance(layer, torch.jit.ScriptModule):
            layer.register_forward_pre_hook(_as_float32)
    return freeze(private, device)


def _as_float32(_: nn.Module, args: tuple) -> tuple:
    """Undo the `.half()` that code around a half-precision model applies to its input."""
    return tuple(x.float() if isinstance(x, Tensor) and x.is_floating_point() else x for x in args)


class PrivateCall(nn.Module):
    """Calls a module or function, with frozen copies standing in for modules that it borrows.

    A closure cannot be copied, so for the length of a call each borrowed module points at its
    copy's attributes. Its own mode, weights and statistics are out of the call's reach.
    """

    def __init__(self, model: Callable, device: torch.device) -> None:
        super().__init__()
        self.stand_ins = nn.ModuleList()
        self._borrowed = _Shared()
        self._device = device
        self.own = frozen_copy(model, device) if isinstance(model, nn.Module) else None
        self._function = _Shared([] if self.own is not None else [model])
        self._loose_weights = _Shared()
        for value in reachable(model) if self.own is None else ():
            if isinstance(value, nn.Module):
                self._borrow(value)
            elif isinstance(value, Tensor) and value.requires_grad:
                self._loose_weights.append(value)
        self.eval()

    def forward(self, images: Tensor) -> Any:
        with ExitStack() as stack:
            for module, stand_in in zip(self._borrowed, self.stand_ins, strict=True):
                stack.enter_context(_standing_in(module, stand_in))
            if self._loose_weights:
                stack.enter_context(_Detached(self._loose_weights))
            return (self._function[0] if self.own is None else self.own)(images)

    @contextmanager
    def discovering(self, caller: nn.Module) -> Iterator[None]:
        """Find borrowed modules that inspection missed, just before each one first runs."""
        with ExitStack() as stack:
            known = {id(module) for module in (*caller.modules(), *self._borrowed)}

            def notice(module: nn.Module, _: Any) -> None:
                if id(module) not in known:
                    stand_in = self._borrow(module)
                    known.update(id(layer) for layer in (module, *stand_in.modules()))
                    stack.enter_context(_standing_in(module, stand_in))

            stack.enter_context(register_module_forward_pre_hook(notice))
            yield

    def _borrow(self, module: nn.Module) -> nn.Module:
        self._borrowed.append(module)
        self.stand_ins.append(frozen_copy(module, self._device))
        return self.stand_ins[-1]


class _Shared(list):
    """Holds the user's own objects, which copies of the holder go on pointing at."""

    def __deepcopy__(self, memo: dict) -> _Shared:
        return _Shared(self)


class _Detached(TorchFunctionMode):
    """Keeps gradients out of bare tensors that a function closes over."""

    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__()
        self._ids = set(map(id, tensors))

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        def frozen(value: Any) -> Any:
            return value.detach() if id(value) in self._ids else value

        return func(*map(frozen, args), **{key: frozen(v) for key, v in (kwargs or {}).items()})


@contextmanager
def _standing_in(module: nn.Module, stand_in: nn.Module) -> Iterator[None]:
    own = module.__dict__
    object.__setattr__(module, "__dict__", stand_in.__dict__)
    try:
        yield
    finally:
        object.__setattr__(module, "__dict__", own)


def reachable(function: Callable, depth: int = 4) -> list[Any]:
    """A callable, and the values it refers to, down to modules and tensors."""
    found: dict[int, Any] = {id(function): function}
    level = [function]
    for _ in range(depth):
        parts = {id(part): part for value in level for part in _parts(value)}
        level = [part for key, part in parts.items() if key not in found]
        found |= parts
    return list(found.values())


def _parts(value: Any) -> list[Any]:
    if isinstance(value, nn.Module | Tensor | type) or inspect.ismodule(value):
        return []
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        try:
            names = inspect.getclosurevars(value)
        except ValueError:  # it closes over a variable that has no value yet
            return []
        return [*names.nonlocals.values(), *names.globals.values(), *(value.__defaults__ or ())]
    if isinstance(value, list | tuple):
        return list(value)
    attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return list(attributes.values())
