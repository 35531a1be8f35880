"""Train a stand-in for one of the transfer study's models within a fixed time.

    python scripts/train_cifar10.py resnet18_cifar10 --minutes 40

It downloads CIFAR-10's training set, unless it is given an .npz of `images` (uint8, NHWC) and
`labels`. Run the command again to resume it.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from anyview.classifier import cifar
from anyview.classifier.devices import choose_device
from anyview.files.datasets import cifar10

BATCH = 64
WARM_UP = 0.1
CHECKPOINT_SECONDS = 60


def start_from_imagenet(model: nn.Module) -> None:
    """Borrow every ImageNet ResNet-18 weight that fits: it saves most of the training."""
    own = model.state_dict()
    donor = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    own.update({key: value for key, value in donor.items() if value.shape == own[key].shape})
    own["conv1.weight"] = functional.adaptive_avg_pool2d(donor["conv1.weight"], 3) * (7 / 3) ** 2
    model.load_state_dict(own)


def augment(images: Tensor) -> Tensor:
    top, left = torch.randint(5, (2,)).tolist()
    shifted = functional.pad(images, (2, 2, 2, 2), "reflect")[..., top : top + 32, left : left + 32]
    return torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, shifted, shifted.flip(-1))


def train(name: str, data: Path, minutes: float, folder: Path) -> None:
    device = choose_device(None)
    with np.load(data) as archive:
        images = torch.from_numpy(archive["images"]).permute(0, 3, 1, 2)
        labels = torch.from_numpy(archive["labels"]).long()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (cifar.MEAN, cifar.STD))
    model = cifar.ARCHITECTURES[name]()
    pretrained = name == "resnet18_cifar10"
    checkpoint = folder / f"{name}.checkpoint"
    if pretrained and not checkpoint.exists():
        start_from_imagenet(model)
    model.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    peak_rate = 2e-3 if pretrained else 5e-4

    folder.mkdir(parents=True, exist_ok=True)
    seconds, seen = 0.0, 0
    if checkpoint.exists():
        weights, moments, seconds, seen = torch.load(checkpoint, "cpu", weights_only=True)
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    torch.manual_seed(seen)

    started, saved_at = time.monotonic() - seconds, seconds
    order = torch.empty(0, dtype=torch.long)
    while (done := (seconds := time.monotonic() - started) / (60 * minutes)) < 1:
        if len(order) < BATCH:
            order = torch.randperm(len(labels))
        chosen, order = order[:BATCH], order[BATCH:]
        batch = (augment(images[chosen] / 255) - mean) / std
        optimiser.param_groups[0]["lr"] = peak_rate * min(
            done / WARM_UP, (1 - done) / (1 - WARM_UP)
        )
        logits = model(batch.to(device, memory_format=torch.channels_last))
        loss = functional.cross_entropy(logits, labels[chosen].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        seen += BATCH
        if seconds - saved_at > CHECKPOINT_SECONDS:
            partial = checkpoint.with_suffix(".partial")
            torch.save((model.state_dict(), optimiser.state_dict(), seconds, seen), partial)
            partial.replace(checkpoint)
            saved_at = seconds
            print(
                f"{done:.0%}: {seen / len(labels):.2f} epochs, loss {loss.item():.2f}", flush=True
            )

    final = {key: value.contiguous() for key, value in model.state_dict().items()}
    save_file(final, folder / f"{name}.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=cifar.ARCHITECTURES)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--out", type=Path, default=Path("weights"))
    arguments = parser.parse_args()
    data = arguments.data or cifar10.cached("train")
    train(arguments.name, data, arguments.minutes, arguments.out)
