"""A checked job that holds no pixels, so that thousands can wait their turn."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyview.api.inputs import Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.api.robust import pick
from anyview.api.settings import SearchOptions
from anyview.errors import InputError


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


def read_input(kind: str, path: Path) -> Input:
    return mesh_input(path) if kind == "object" else image_input(path)


class Workshop:
    """Turns orders into jobs. Consecutive orders for one input share its reading and baking."""

    def __init__(self, models: Models, options: Mapping[str, Any]) -> None:
        self.models, self._options = models, options
        self._latest: Input | None = None

    def job(self, order: Order) -> Job:
        own = {"target": order.target, "true": order.true or None, "seed": order.seed}
        source = dataclasses.replace(self._input(order), name=order.path.name)
        return Job(source, self.models, pick({**self._options, **own}, SearchOptions))

    def _input(self, order: Order) -> Input:
        if self._latest is None or self._latest.identity["input"] != order.content:
            source = read_input(order.kind, order.path)
            if source.identity["input"] != order.content:
                raise InputError(f"{order.path} changed during the study. Repeat the command.")
            self._latest = _with_one_subject(source)
        return self._latest


def _with_one_subject(source: Input) -> Input:
    """Every job of a study has the same scene and models, and none alters its subject."""
    made = []

    @functools.wraps(source.subject)
    def subject(*arguments: Any) -> Any:
        if not made:
            made.append(source.subject(*arguments))
        return made[0]

    return dataclasses.replace(source, subject=subject)
