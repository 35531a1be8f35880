"""Our patch beside ART's, made on the same photos with the same number of gradient views.

    pip install adversarial-robustness-toolbox
    python benchmarks/patch.py ../shared/data/photos

Both are scored by the same code on the same unseen photos, places, sizes and angles.
"""

import argparse
import dataclasses
import math
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from art.attacks.evasion import AdversarialPatchPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

import anyview
from anyview.api.models import Models
from anyview.api.patch import read_album
from anyview.classifier.classifier import Classifier
from anyview.colour import to_bytes
from anyview.evaluation.views import ADVERSARIAL, look
from anyview.scene import Scene
from anyview.scene.backgrounds import crop
from anyview.scene.placement import patch_side
from anyview.scene.presets import from_description

TARGETS = ("toaster", "banana", "espresso", "rifle", "goldfish")


def scene_of(ours: anyview.Result) -> Scene:
    return from_description(ours.summary["settings"]["scene"], "patch")


def art_patch(
    ours: anyview.Result,
    classifier: Classifier,
    photos: list[Tensor],
    views: int,
    batch: int,
    rate: float,
) -> tuple[Tensor, int]:
    """ART's patch in 8 bits at the size of ours, and the gradient views that it took."""
    placement = scene_of(ours).geometry
    size, classes = classifier.size, len(classifier.labels)
    estimator = PyTorchClassifier(
        classifier.module,
        loss=torch.nn.CrossEntropyLoss(),
        input_shape=(3, *size),
        nb_classes=classes,
        clip_values=(0.0, 1.0),
        device_type="cpu" if classifier.device.type == "cpu" else "gpu",
    )
    smallest, largest = (patch_side(area, size, True) / min(size) for area in placement.area)
    epochs = math.ceil(views / len(photos))
    attack = AdversarialPatchPyTorch(
        estimator,
        rotation_max=placement.rotation[1],
        scale_min=smallest,
        scale_max=largest,
        learning_rate=rate,
        max_iter=epochs,
        batch_size=batch,
        patch_shape=tuple(ours.exhibit.adversarial.shape),
        verbose=False,
    )
    wanted = np.eye(classes, dtype=np.float32)[[ours.summary["target"]["index"]] * len(photos)]
    patch, _ = attack.generate(torch.cat([crop(photo, size) for photo in photos]).numpy(), wanted)
    return to_bytes(torch.from_numpy(patch).float()), epochs * len(photos)


def success(ours: anyview.Result, classifier: Classifier, patch: Tensor) -> float:
    exhibit, settings = (
        dataclasses.replace(ours.exhibit, adversarial=patch),
        ours.summary["settings"],
    )
    stream = settings["seed"], "evaluation"
    seen = look(exhibit, classifier, scene_of(ours), stream, settings["eval_views"])
    return (seen.predictions[ADVERSARIAL] == settings["target"]).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos")
    parser.add_argument("--out", type=Path, default=Path("runs/patches"), help="ours are reused")
    parser.add_argument("--model")
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--area", type=float, default=0.05)
    parser.add_argument("--views", type=int, default=4000)
    parser.add_argument("--eval-views", type=int, default=200)
    parser.add_argument("--art-batch", type=int, default=4, help="its own 16 takes fewer steps")
    parser.add_argument(
        "--art-rate", type=float, default=0.05, help="ART's default, 5, is for pixels up to 255"
    )
    given = parser.parse_args()
    classifier = Models.load(model=given.model, input_size=given.input_size).classifiers[0]
    album, _ = read_album(given.photos)
    print("| target | anyview | views | seconds | ART | views | seconds |\n" + "|---" * 7 + "|")
    rows = []
    for target in given.targets:
        ours = anyview.robust_patch(
            given.photos,
            target=target,
            area=given.area,
            model=given.model,
            input_size=given.input_size,
            max_views=given.views,
            eval_views=given.eval_views,
            out=given.out / target,
        )
        np.random.seed(0)
        torch.manual_seed(0)
        started = time.perf_counter()
        patch, views = art_patch(
            ours, classifier, album.training, given.views, given.art_batch, given.art_rate
        )
        seconds = time.perf_counter() - started
        rows.append((ours.adversariality, success(ours, classifier, patch)))
        print(
            f"| {target} | {rows[-1][0]:.1%} | {ours.gradient_views} | {ours.optimise_seconds:.0f} "
            f"| {rows[-1][1]:.1%} | {views} | {seconds:.0f} |",
            flush=True,
        )
    own, peer = map(statistics.median, zip(*rows, strict=True))
    print(f"| median | {own:.1%} | | | {peer:.1%} | | |")


if __name__ == "__main__":
    main()
