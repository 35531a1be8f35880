"""A checked job that holds no pixels, so that thousands can wait their turn."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from anyview.api.inputs import Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.api.settings import Settings
from anyview.errors import InputError
from anyview.evaluation.classes import Classes
from anyview.files.images import read_image
from anyview.files.meshes import read_mesh
from anyview.geometry.mesh import Mesh
from anyview.subject.base import Subject

Original = Tensor | Mesh


@dataclass(frozen=True)
class Order:
    key: str  # a digest of the input's content and the classes
    kind: str
    path: Path
    content: str  # a digest of the input alone
    target: int | None
    true: tuple[int, ...]
    seed: int
    folder: Path

    def read(self) -> Original:
        return read_original(self.kind, self.path)


def read_original(kind: str, path: Path) -> Original:
    return read_mesh(path) if kind == "object" else read_image(path)


def as_input(original: Original) -> Input:
    return mesh_input(original) if isinstance(original, Mesh) else image_input(original)


class Workshop:
    """Turns orders into jobs. Consecutive orders for one input share its reading and baking."""

    def __init__(
        self,
        models: Models,
        settings: Mapping[str, Settings],
        read: Callable[[Order], Original] = Order.read,
    ) -> None:
        self.models, self._settings, self._read = models, settings, read
        self._latest: Input | None = None

    def job(self, order: Order) -> Job:
        classes = Classes(self.models.labels, order.target, frozenset(order.true))
        settings = dataclasses.replace(self._settings[order.kind], classes=classes, seed=order.seed)
        source = dataclasses.replace(self._input(order), name=order.path.name)
        return Job(source, self.models, settings)

    def _input(self, order: Order) -> Input:
        if self._latest is None or self._latest.identity["input"] != order.content:
            source = as_input(self._read(order))
            if source.identity["input"] != order.content:
                raise InputError(f"{order.path} changed during the study. Repeat the command.")
            self._latest = _with_one_subject(source)
        return self._latest


def _with_one_subject(source: Input) -> Input:
    """Every job of a study has the same scene and models, and none alters its subject."""
    made: list[Subject] = []

    def subject(*arguments: Any) -> Subject:
        if not made:
            made.append(source.subject(*arguments))
        return made[0]

    return dataclasses.replace(source, subject=subject)
