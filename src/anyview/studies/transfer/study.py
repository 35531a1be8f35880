"""A study, ready to run: its models, images and attacks, all checked."""

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any

import torch

from anyview.classifier.labels import Labels
from anyview.classifier.surrogate import largest_size
from anyview.errors import InputError
from anyview.files.datasets import Dataset
from anyview.recipes.classic import Plan
from anyview.studies.transfer import sample
from anyview.studies.transfer.classes import true_classes
from anyview.studies.transfer.models import Model
from anyview.studies.transfer.options import Attack
from anyview.studies.transfer.sample import Sample

RANDOM_VIEWS = 4


@dataclass(frozen=True)
class Study:
    models: list[Model]
    labels: Labels
    sample: Sample
    attacks: list[Attack]
    notes: list[str]
    defence: str
    restarts: int
    views: int | None
    destruction: bool
    save_images: bool
    goal: float
    seed: int

    @property
    def sources(self) -> list[Model]:
        return [model for model in self.models if model.is_source]

    @property
    def device(self) -> torch.device:
        return self.models[0].classifier.device

    @property
    def norm(self) -> str:
        return self.attacks[0].plan.norm

    @property
    def strongest(self) -> list[Attack]:
        """Every method at the largest eps."""
        largest = max(attack.eps_value for attack in self.attacks)
        return [attack for attack in self.attacks if attack.eps_value == largest]

    @property
    def swept(self) -> list[Attack]:
        """The attacks whose destruction rate is measured: those asked for, and EOT beside them."""
        if not self.destruction:
            return []
        attacks = [attack for attack in self.attacks if attack.plan.steps]
        if all(attack.plan.method != "eot" for attack in attacks):
            attacks += [
                Attack("eot", eps, value, Plan.of("eot", self.norm, value, None, None))
                for eps, value in {attack.eps: attack.eps_value for attack in attacks}.items()
            ]
        return attacks

    def evaluated(self, attack: Attack, source: Model) -> list[Model]:
        if attack.plan.method == "none":  # the source makes no difference, so there is no transfer
            return [model for model in self.models if model is source or not model.is_source]
        return self.models

    def is_targeted(self, attack: Attack) -> bool:
        return self.sample.targets is not None or attack.plan.method == "least-likely"

    def views_for(self, model: Model) -> int:
        return (self.views or RANDOM_VIEWS) if model.classifier.stochastic else 1

    def settings(self) -> dict[str, Any]:
        """Everything that decides the result."""
        classes = repr((self.sample.labels, self.sample.targets, self.labels.names)).encode()
        return {
            "kind": "attack",
            "images": f"{self.sample.fingerprint}, {self.sample.size[1]} x {self.sample.size[0]}",
            "classes": hashlib.sha256(classes).hexdigest()[:16],
            "models": [
                {
                    "name": model.name,
                    "fingerprint": model.classifier.fingerprint,
                    "source": model.is_source,
                    "views": self.views_for(model),
                }
                for model in self.models
            ],
            "attacks": [
                dataclasses.asdict(attack.plan) | {"method": attack.method, "eps": attack.eps}
                for attack in self.attacks
            ],
            "defence": self.defence,
            "restarts": self.restarts,
            "destruction": self.destruction,
            "save_images": self.save_images,
            "goal": self.goal,
            "seed": self.seed,
        }


def draw_sample(
    data: Dataset,
    models: list[Model],
    labels: Labels,
    notes: list[str],
    *,
    target: str | int | None,
    per_class: int | None,
    limit: int | None,
    seed: int,
) -> Sample:
    classes, usable = true_classes(data, labels, notes), shared_classes(models)
    indices = sample.choose(classes, labels, per_class, limit, seed)
    truth, targets = [classes[index] for index in indices], None
    if target is not None:
        every = sample.choose_targets(target, data, classes, labels, target_classes(models), seed)
        targets = [every[index] for index in indices]
        if same := sum(a == b for a, b in zip(truth, targets, strict=True)):
            notes.append(
                f"{same} of the {len(indices)} images already belong to their target class. They "
                "count towards both accuracy and adversariality."
            )
    if missing := {*truth, *(targets or ())} - set(usable):
        raise InputError(
            f"{data.name} uses the class {labels.names[min(missing)]}, which only some of the "
            "models have. Class indices are the first --model's, so put another first."
        )
    model_size = largest_size([model.classifier for model in models])
    return Sample(data, indices, truth, targets, *sample.survey(data, indices, model_size, notes))


def shared_classes(models: list[Model]) -> list[int]:
    present = torch.stack([model.columns for model in models]) >= 0
    return present.all(0).nonzero().flatten().tolist()


def target_classes(models: list[Model]) -> list[int]:
    """The shared classes that no source switches off, or all of them if that leaves no choice."""
    shared = shared_classes(models)
    off = {
        index
        for model in models
        for index, column in enumerate(model.columns.tolist())
        if model.is_source and column in model.classifier.switched_off
    }
    reachable = [index for index in shared if index not in off]
    return reachable if len(reachable) > 1 else shared
