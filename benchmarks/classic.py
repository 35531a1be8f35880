"""I-FGSM's speed against torchattacks, on the same models and images in one process.

    pip install --no-deps torchattacks==3.5.1
    python benchmarks/classic.py ../shared/data/cifar10 --photos ../shared/data/photos/labels.csv

The folder holds test.npz, subset500.txt, resnet20.safetensors and resnet56.safetensors. The photos
have the size that --photo-model takes.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cifar_resnets
import numpy as np
import torch
import torchattacks
from peers import plain_model
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from anyview.classifier.surrogate import Surrogate
from anyview.files.images import read_image
from anyview.files.models import load_classifier
from anyview.files.tables import read_table
from anyview.recipes.classic import Classic, Plan

EPS, ALPHA, STEPS = 4 / 255, 1 / 255, 10
# torchattacks leaves the batch to its user, so it gets the better of two.
CIFAR_BATCHES, PHOTO_BATCHES = (25, 100), (2, 4)
OWN_BATCH = 100  # as `anyview attack` takes them on a processor

Attacker = Callable[[Tensor, Tensor], Tensor]  # 8-bit images and labels to 8-bit images


def compare(
    name: str,
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    batches: Sequence[int],
    repeats: int,
) -> None:
    model.to(images.device)
    started = time.perf_counter()
    classifier = load_classifier(model, input_size=images.shape[-1], device=images.device)
    surrogate = Surrogate([classifier])
    print(f"\n{name}: {surrogate.rewrites[0]}, prepared in {time.perf_counter() - started:.1f} s")
    plan = Plan.of("ifgsm", "linf", EPS, ALPHA, STEPS)
    peer = torchattacks.BIM(model, EPS, ALPHA, STEPS)

    def ours(batch: Tensor, truth: Tensor) -> Tensor:
        classes = functional.one_hot(truth, len(classifier.labels)).bool()
        return Classic(plan, batch, classes, targeted=False).run(surrogate)

    def theirs(batch: Tensor, truth: Tensor) -> Tensor:
        return peer(batch / 255, truth).mul(255).round().byte()

    entrants: dict[str, tuple[Attacker, int]] = {"anyview": (ours, OWN_BATCH)}
    entrants |= {f"torchattacks, batch {size}": (theirs, size) for size in batches}
    rates: dict[str, list[float]] = {label: [] for label in entrants}
    accuracies = {}
    for attacker, size in entrants.values():
        attacker(images[:size], labels[:size])  # warm up
    for _ in range(repeats):  # in turn, so that a change in the machine's load falls on all
        for label, (attacker, size) in entrants.items():
            started = time.perf_counter()
            made = torch.cat(
                list(map(attacker, images.split(size), labels.split(size), strict=True))
            ).cpu()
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
    parser.add_argument("--photos", type=Path, help="a CSV file with the columns file and label")
    parser.add_argument("--photo-model", default="inception_v3.tv_in1k", help="a timm name")
    parser.add_argument("--photo-count", type=int, default=4)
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
        model = getattr(cifar_resnets, name)().eval().requires_grad_(False)
        model.load_state_dict(load_file(arguments.folder / f"{name}.safetensors"))
        compare(name, model, images, labels, CIFAR_BATCHES, arguments.repeats)
    if table := arguments.photos:
        rows = read_table(table, ("file", "label"))[: arguments.photo_count]
        images = torch.stack([read_image(table.parent / row["file"]) for row in rows])
        labels = torch.tensor([int(row["label"]) for row in rows], device=arguments.device)
        name, images = arguments.photo_model, images.to(arguments.device)
        compare(name, plain_model(name), images, labels, PHOTO_BATCHES, arguments.repeats)


if __name__ == "__main__":
    main()
