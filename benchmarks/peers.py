"""ART, torchattacks and Foolbox, each set up for Expectation Over Transformation."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import foolbox
import timm
import torchattacks
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn
from torchvision.transforms import Normalize

from anyview.scene import PRESETS, PoseStream


def plain_model(name: str) -> nn.Module:
    """Frozen, which spares the peers the weights' gradients."""
    network = timm.create_model(name, pretrained=True)
    normalise = Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    return nn.Sequential(normalise, network).eval().requires_grad_(False)


class Expectation(nn.Module):
    """What a peer's user writes: fresh paper-2d views, and their mean log probability."""

    def __init__(
        self, model: nn.Module, batch: int, watch: Callable[[Tensor], None] = lambda picture: None
    ) -> None:
        super().__init__()
        self.model, self.scene, self.watch = model, PRESETS["paper-2d"], watch
        self.poses = PoseStream(self.scene, 0, "peers").batches(10**6, batch)
        self.eval()

    def forward(self, picture: Tensor) -> Tensor:
        self.watch(picture)
        poses = next(self.poses)
        warp = self.scene.geometry.project(poses.draws(picture.device)[0], picture.shape[-2:])
        return self.model(poses.develop(warp(picture))).log_softmax(1).mean(0, keepdim=True)


@dataclass(frozen=True)
class Descent:
    """Projected descent with no random start. Under either norm, `levels` is the root mean square
    of a change that uses the whole budget, in 255ths."""

    norm: float
    levels: float
    step_share: float

    def sizes(self, picture: Tensor) -> tuple[float, float]:
        eps = self.levels / 255 * (math.sqrt(picture.numel()) if self.norm == 2 else 1)
        return eps, eps * self.step_share


def with_torchattacks(
    model: Expectation, picture: Tensor, target: Tensor, descent: Descent, steps: int
) -> None:
    kind = torchattacks.PGDL2 if descent.norm == 2 else torchattacks.PGD
    attack = kind(model, *descent.sizes(picture), steps, random_start=False)
    attack.set_mode_targeted_by_label(quiet=True)
    attack(picture, target)


def with_foolbox(
    model: Expectation, picture: Tensor, target: Tensor, descent: Descent, steps: int
) -> None:
    eps, step = descent.sizes(picture)
    kind = foolbox.attacks.L2PGD if descent.norm == 2 else foolbox.attacks.LinfPGD
    attack = kind(abs_stepsize=step, steps=steps, random_start=False)
    goal = foolbox.TargetedMisclassification(target)
    attack.run(foolbox.PyTorchModel(model, (0, 1), "cpu"), picture, goal, epsilon=eps)


def with_art(
    model: Expectation, picture: Tensor, target: Tensor, descent: Descent, steps: int
) -> None:
    estimator = PyTorchClassifier(
        model, nn.CrossEntropyLoss(), picture.shape[1:], 1000, clip_values=(0, 1), device_type="cpu"
    )
    attack = ProjectedGradientDescentPyTorch(
        estimator,
        descent.norm,
        *descent.sizes(picture),
        max_iter=steps,
        targeted=True,
        verbose=False,
    )
    attack.generate(picture.numpy(), target.numpy())


PEERS = {"torchattacks": with_torchattacks, "Foolbox": with_foolbox, "ART": with_art}
