"""Views a second through the whole loop, beside ART, torchattacks and Foolbox.

    python benchmarks/throughput.py PHOTO MESH

Everyone gets the same model, threads and paper-2d views, and runs in turn. The peers get frozen
weights and four views in each batch.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable

import foolbox
import numpy as np
import timm
import torch
import torchattacks
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn
from torchvision.transforms import Normalize

from anyview.api.driver import step_together
from anyview.api.inputs import Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.files.images import read_image
from anyview.scene import PRESETS, PoseStream
from anyview.subject.picture import shrink

TARGET = 967
PEER_BATCH = 4
EPS, ALPHA = 4 / 255, 1 / 255

Runner = Callable[[int], object]  # does about that many views


class Expectation(nn.Module):
    """What a peer's user writes: fresh views of the picture, and their mean log probability."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.scene = model, PRESETS["paper-2d"]
        self.poses = PoseStream(self.scene, 0, "peers").batches(10**6, PEER_BATCH)

    def forward(self, picture: Tensor) -> Tensor:
        poses = next(self.poses)
        warp = self.scene.geometry.project(poses.draws(picture.device)[0], picture.shape[-2:])
        return self.model(poses.develop(warp(picture))).log_softmax(1).mean(0, keepdim=True)


def peers(plain: nn.Module, picture: Tensor) -> dict[str, Runner]:
    model, target = Expectation(plain).eval(), torch.tensor([TARGET])

    def with_torchattacks(views: int) -> Tensor:
        attack = torchattacks.BIM(model, EPS, ALPHA, views // PEER_BATCH)
        attack.set_mode_targeted_by_label(quiet=True)
        return attack(picture, target)

    def with_foolbox(views: int) -> Tensor:
        attack = foolbox.attacks.LinfPGD(abs_stepsize=ALPHA, steps=views // PEER_BATCH)
        goal = foolbox.TargetedMisclassification(target)
        return attack.run(foolbox.PyTorchModel(model, (0, 1), "cpu"), picture, goal, epsilon=EPS)

    def with_art(views: int) -> np.ndarray:
        estimator = PyTorchClassifier(
            model, nn.CrossEntropyLoss(), picture.shape[1:], 1000, device_type="cpu"
        )
        attack = ProjectedGradientDescentPyTorch(
            estimator,
            np.inf,
            EPS,
            ALPHA,
            max_iter=views // PEER_BATCH,
            targeted=True,
            verbose=False,
        )
        return attack.generate(picture.numpy(), target.numpy())

    return {"torchattacks": with_torchattacks, "Foolbox": with_foolbox, "ART": with_art}


def ours(source: Input, models: Models) -> Runner:
    """Steps of a first round. Validation between rounds is extra: see `optimise_seconds`."""
    job = Job(source, models, {"target": TARGET, "budget": 1.5})
    job.start()
    return lambda views: [step_together([job]) for _ in range(views // job.search.views_per_step)]


def compare(
    title: str, runners: dict[str, Runner], others: list[str], views: int, turns: int
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in runners}
    for run in runners.values():
        run(PEER_BATCH)
    for _, (name, run) in itertools.product(range(turns), runners.items()):
        started = time.perf_counter()
        run(views)
        rates[name].append(views / (time.perf_counter() - started))
    best = max(others, key=lambda name: statistics.median(rates[name]))
    print(f"\n{title}: median (least to most), and the ratio to {best}")
    for name, own in rates.items():
        ratios = [mine / theirs for mine, theirs in zip(own, rates[best], strict=True)]
        cells = (
            f"{statistics.median(v):6.2f} ({min(v):.2f} to {max(v):.2f})" for v in (own, ratios)
        )
        print(f"{name:18}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("meshes", nargs="+")
    parser.add_argument("--model", default="inception_v3.tv_in1k", help="a timm name")
    parser.add_argument("--views", type=int, default=24)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()

    models = Models.load(model=arguments.model, device="cpu")
    network = timm.create_model(arguments.model, pretrained=True)
    normalise = Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    plain = nn.Sequential(normalise, network).eval().requires_grad_(False)
    picture = shrink(read_image(arguments.photo), models.size)
    print(f"{torch.get_num_threads()} threads; anyview uses {models.surrogate.rewrites[0]}")

    rivals = peers(plain, picture)
    runners = {"anyview, image": ours(image_input(arguments.photo), models)}
    for source in map(mesh_input, arguments.meshes):
        runners[source.name] = ours(source, models)
    sizes = arguments.views, arguments.turns
    compare("Gradient views a second", runners | rivals, list(rivals), *sizes)

    batch = picture.repeat(PEER_BATCH, 1, 1, 1)
    forward = {"anyview": models.classifiers[0].logits, "plain float32": plain}
    evaluators: dict[str, Runner] = {
        name: lambda views, call=call: [call(batch) for _ in range(views // PEER_BATCH)]
        for name, call in forward.items()
    }
    compare("Evaluation views a second", evaluators, ["plain float32"], *sizes)


if __name__ == "__main__":
    main()
