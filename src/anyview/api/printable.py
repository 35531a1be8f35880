"""A finished run of any kind, opened for printing it or for scoring photographs of the print."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from anyview.api.evaluate import models_of, renumbered_classes, saved_models
from anyview.api.inputs import digest
from anyview.api.models import Models
from anyview.api.result import Result
from anyview.classifier.defences import defend
from anyview.classifier.labels import Labels
from anyview.colour import to_bytes
from anyview.errors import InputError
from anyview.evaluation.classes import Classes
from anyview.files.datasets import Dataset, open_dataset
from anyview.files.runs import RESULT, SETTINGS, read_json
from anyview.printing.markers import MOST_PAIRS
from anyview.scene import PoseStream, Size
from anyview.scene.presets import from_description
from anyview.subject.patch import PatchExhibit
from anyview.subject.picture import centre, shrink


@dataclass(frozen=True)
class Pair:
    """Pair n is printed as pictures 2n and 2n + 1, so a sheet needs no record of its own."""

    name: str
    attack: str  # pairs of one attack are counted together
    clean: Tensor  # uint8 [3, H, W]
    adversarial: Tensor


class SingleRun:
    """An image, a patch or an object."""

    def __init__(self, result: Result) -> None:
        self.result, self.summary, self.folder = result, result.summary, result.folder
        self.is_saved = result.folder is not None
        self.kind, self.name = self.summary["kind"], self.summary["input"]
        self.pair_count = int(self.kind != "object")
        self.fingerprints = result.identity["model"]
        self.digest = digest(result.identity, self.summary["gradient_views"])
        target = self.summary["target"]
        what = f"A patch for {self.name}" if self.kind == "patch" else self.name
        self.title = what + (f", made to be seen as {target['name']}" if target else "")

    def pair(self, number: int) -> Pair:
        exhibit = self.result.exhibit
        return Pair(
            "patch" if self.kind == "patch" else self.name,
            "",
            exhibit.original,
            exhibit.adversarial,
        )

    def framed(self, picture: Tensor, size: Size, number: int) -> Tensor:
        """The model's view of a picture from the sheet. A patch goes on the run's scoring photos,
        in its `number`th place: filling the view, it would say nothing of how it works."""
        exhibit = self.result.exhibit
        if not isinstance(exhibit, PatchExhibit):
            return shrink(centre(picture, size), size)
        placement = from_description(self.summary["settings"]["scene"][:1], "placement")
        _, height, width = exhibit.adversarial.shape
        pixels = to_bytes(shrink(picture, (height, width))[0])
        poses = PoseStream(placement, 0, "sheets")[[number]]
        return replace(exhibit, adversarial=pixels).views(poses, size)[1]

    def models(self, given: Mapping[str, Any]) -> Models:
        return models_of(self.result, given)

    def classes(self, labels: Labels, target: Any, true: Any) -> list[Classes]:
        """One for each pair, or just one."""
        return [renumbered_classes(self.summary, labels, target, true)]


class AttackRun:
    """Its pairs are the first image under every attack, then the second, and so on."""

    kind = "attack"

    def __init__(self, folder: Path, summary: dict[str, Any], is_saved: bool) -> None:
        self.is_saved = is_saved  # or its folder is only temporary
        self.folder, self.summary, self._settings = folder, summary, read_json(folder / SETTINGS)
        if not self._settings["save_images"]:
            raise InputError(f"{folder} kept no pictures. Run the attack again with --save-images.")
        self.name = Path(summary["data"]).name
        self.title = f"Attacks on {self.name}"
        self.fingerprints = [model["fingerprint"] for model in self._settings["models"]]
        self.digest = digest(self._settings)
        made = {row["folder"]: row for row in summary["results"]}
        several = len({row["source"] for row in made.values()}) > 1
        self._sets = [
            (
                f"{row['method']} {row['eps']}" + several * f" on {Path(row['source']).name}",
                open_dataset(folder / "images" / Path(name).name),
            )
            for name, row in made.items()
        ]
        self.attack_count = len(self._sets)
        self.pair_count = min(MOST_PAIRS, summary["images"] * self.attack_count)

    @cached_property
    def _originals(self) -> Dataset:
        return open_dataset(self.folder / "images" / "original")

    def pair(self, number: int) -> Pair:
        image, which = divmod(number, self.attack_count)
        attack, pictures = self._sets[which]
        clean, adversarial = (next(each.read([image])) for each in (self._originals, pictures))
        return Pair(f"image {image + 1}, {attack}", attack, clean, adversarial)

    def framed(self, picture: Tensor, size: Size, number: int) -> Tensor:
        return shrink(picture, size)  # squashed, as the run squashed its own

    def models(self, given: Mapping[str, Any]) -> Models:
        _, height, width = self.pair(0).clean.shape
        sources = self._settings["remarks"].get("models")
        models = saved_models(sources, self.folder, given, (height, width))
        if (defence := self._settings["defence"]) and "model" not in given:
            return Models([defend(each, defence) for each in models.classifiers], None)
        return models

    def classes(self, labels: Labels, target: Any, true: Any) -> list[Classes]:
        if target is not None or true is not None:
            raise InputError(
                "Each picture of an attack has its own class. Drop --target and --true."
            )
        if len(labels) != self.summary["class_count"]:
            raise InputError(
                f"The run has {self.summary['class_count']} classes and this model {len(labels)}. "
                "Give a --model with the same classes."
            )
        data = self._originals
        images = (number // self.attack_count for number in range(self.pair_count))
        return [
            Classes(
                labels,
                int(data.targets[image]) if data.targets else None,
                frozenset({int(data.labels[image])}),
            )
            for image in images
        ]


Printable = SingleRun | AttackRun


def open_run(run: Any) -> Printable:
    """`run` is a folder, or the result of any command that makes adversarial examples."""
    if isinstance(run, Result):
        return SingleRun(run)
    is_path = isinstance(run, str | os.PathLike)
    folder = Path(run if is_path else run.folder)
    folder = folder.parent if folder.name == RESULT else folder
    if (folder / RESULT).is_file():
        summary = read_json(folder / RESULT)
        if summary.get("kind") == AttackRun.kind:
            return AttackRun(folder, summary, is_path or not run.is_temporary)
    return SingleRun(Result.load(folder))
