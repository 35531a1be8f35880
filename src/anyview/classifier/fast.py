"""A faster copy of a network for the optimiser, used only once it agrees with the original."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from anyview import seeds
from anyview.classifier.folding import fold_batch_norm
from anyview.classifier.masks import in_play
from anyview.classifier.packing import can_pack, pack_weights
from anyview.classifier.winograd import use_winograd, winograd_pays


@dataclass(frozen=True)
class Rewrite:
    folded: bool = False
    channels_last: bool = False
    bfloat16: bool = False
    winograd: bool = False
    packed: bool = False

    def __str__(self) -> str:
        parts = ["folded batch norm"] * self.folded + ["channels-last"] * self.channels_last
        parts += ["Winograd"] * self.winograd + ["packed weights"] * self.packed
        return ", ".join([*parts, "bfloat16" if self.bfloat16 else "float32"])


@dataclass(frozen=True)
class FastNetwork:
    module: nn.Module
    rewrite: Rewrite

    def __call__(self, images: Tensor) -> Tensor:
        layout = torch.channels_last if self.rewrite.channels_last else torch.contiguous_format
        # Autocast leaves the normalisation in float32: bfloat16 cannot hold an 8-bit colour.
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.rewrite.bfloat16):
            return self.module(images.contiguous(memory_format=layout)).float()


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def speed_up(module: nn.Module, example: Tensor, bfloat16: bool) -> FastNetwork:
    """The fastest rewrite of `module` whose logits and gradient on `example` match its own."""
    plain = FastNetwork(module, Rewrite())
    expected = respond(plain, example)
    for rewrite in _rewrites(bfloat16, example.device):
        try:
            with seeds.seeded(0, example.device):
                network = FastNetwork(_rewritten(module, rewrite, example), rewrite)
            if _agrees(respond(network, example), expected, rewrite):
                return network
        except Exception:  # a user's model may fail in any way once it is rewritten
            continue
    return plain


def _rewrites(bfloat16: bool, device: torch.device) -> Iterator[Rewrite]:
    for low_precision in [True, False] if bfloat16 else [False]:
        if device.type == "mps":  # its average pooling goes back wrongly in channels-last
            yield Rewrite(folded=True, bfloat16=low_precision)
            continue
        if not low_precision and winograd_pays(device):
            yield Rewrite(folded=True, channels_last=True, winograd=True)
        if can_pack(device):
            yield Rewrite(folded=True, channels_last=True, bfloat16=low_precision, packed=True)
        yield Rewrite(folded=True, channels_last=True, bfloat16=low_precision)
        yield Rewrite(folded=True, bfloat16=low_precision)
        yield Rewrite(channels_last=True, bfloat16=low_precision)


def _rewritten(module: nn.Module, rewrite: Rewrite, example: Tensor) -> nn.Module:
    module = copy.deepcopy(module)
    if rewrite.folded:
        fold_batch_norm(module, example[:1])
    for layer in module.modules():
        if rewrite.channels_last and isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
        if rewrite.bfloat16 and isinstance(layer, nn.Conv2d | nn.Linear):
            layer.bfloat16()  # or autocast would convert the weights on every call
    if rewrite.winograd:
        use_winograd(module)
    if rewrite.packed:
        pack_weights(module)
    return module.requires_grad_(False)


@torch.enable_grad()
def respond(network: Callable[[Tensor], Tensor], example: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the classes in play, and one of their gradients."""
    images = example.clone().requires_grad_()
    with seeds.seeded(0, example.device):
        logits = network(images)
    logits = logits[:, in_play(logits).all(0)]
    (gradient,) = torch.autograd.grad((logits[:, 0] - logits[:, -1]).sum(), images)
    return logits.detach(), gradient.flatten()


def _agrees(got: tuple[Tensor, Tensor], expected: tuple[Tensor, Tensor], rewrite: Rewrite) -> bool:
    # Rounding flips ReLUs, as any faint noise does: InceptionV3's cosine is 0.7 in bfloat16.
    tolerance, least_cosine = (0.1, 0.5) if rewrite.bfloat16 else (2e-3, 0.98)
    logits, gradient = expected
    spread = (logits - logits.mean(1, keepdim=True)).norm()
    cosine = functional.cosine_similarity(got[1], gradient, dim=0, eps=1e-30)
    return bool((got[0] - logits).norm() <= tolerance * spread) and bool(
        cosine >= least_cosine or not gradient.any()
    )
