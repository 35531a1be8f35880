"""I-FGSM's speed against torchattacks, on the same models and images in one process.

    pip install --no-deps torchattacks==3.5.1
    python benchmarks/classic.py ../shared/data/cifar10

The folder holds test.npz, subset500.txt, resnet20.safetensors and resnet56.safetensors.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cifar_resnets
import numpy as np
import torch
import torchattacks
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from anyview.classifier.surrogate import Surrogate
from anyview.files.models import load_classifier
from anyview.recipes.classic import Classic, Plan

EPS, ALPHA, STEPS = 4 / 255, 1 / 255, 10
PEER_BATCHES = (25, 100)  # torchattacks leaves the batch to its user, so it gets the better one
OWN_BATCH = 100  # as `anyview attack` takes them on a processor

Attacker = Callable[[Tensor, Tensor], Tensor]  # 8-bit images and labels to 8-bit images


def compare(name: str, folder: Path, images: Tensor, labels: Tensor, repeats: int) -> None:
    model = getattr(cifar_resnets, name)().eval().requires_grad_(False)
    model.load_state_dict(load_file(folder / f"{name}.safetensors"))
    model.to(images.device)
    started = time.perf_counter()
    surrogate = Surrogate([load_classifier(model, input_size=32, device=images.device)])
    print(f"\n{name}: {surrogate.rewrites[0]}, prepared in {time.perf_counter() - started:.1f} s")
    plan = Plan.of("ifgsm", "linf", EPS, ALPHA, STEPS)
    peer = torchattacks.BIM(model, EPS, ALPHA, STEPS)

    def ours(batch: Tensor, truth: Tensor) -> Tensor:
        classes = functional.one_hot(truth, 10).bool()
        return Classic(plan, batch, classes, targeted=False).run(surrogate)

    def theirs(batch: Tensor, truth: Tensor) -> Tensor:
        return peer(batch / 255, truth).mul(255).round().byte()

    entrants: dict[str, tuple[Attacker, int]] = {"anyview": (ours, OWN_BATCH)}
    entrants |= {f"torchattacks, batch {size}": (theirs, size) for size in PEER_BATCHES}
    rates: dict[str, list[float]] = {label: [] for label in entrants}
    accuracies = {}
    for attacker, size in entrants.values():
        attacker(images[:size], labels[:size])  # warm up
    for _ in range(repeats):  # in turn, so that a change in the machine's load falls on all
        for label, (attacker, size) in entrants.items():
            started = time.perf_counter()
            made = torch.cat(list(map(attacker, images.split(size), labels.split(size)))).cpu()
            rates[label].append(len(images) / (time.perf_counter() - started))
            predictions = model(made.to(images.device) / 255).argmax(1)
            accuracies[label] = (predictions == labels).float().mean().item()
    medians = {label: statistics.median(values) for label, values in rates.items()}
    for label, values in rates.items():
        print(
            f"  {label:24}{medians[label]:8.1f} images/s ({min(values):.1f} to {max(values):.1f}), "
            f"accuracy {accuracies[label]:.1%}"
        )
    own = medians.pop("anyview")
    print(f"  anyview runs at {own / max(medians.values()):.2f} times torchattacks' best")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["resnet20", "resnet56"])
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    chosen = np.sort(np.loadtxt(arguments.folder / "subset500.txt", dtype=int))[: arguments.images]
    with np.load(arguments.folder / "test.npz") as archive:
        images = torch.from_numpy(archive["images"][chosen]).permute(0, 3, 1, 2).contiguous()
        labels = torch.from_numpy(archive["labels"][chosen]).long()
    images, labels = images.to(arguments.device), labels.to(arguments.device)
    print(f"{len(images)} images, {STEPS} steps, {torch.get_num_threads()} threads")
    for name in arguments.models:
        compare(name, arguments.folder, images, labels, arguments.repeats)


if __name__ == "__main__":
    main()
