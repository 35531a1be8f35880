"""Checks every row before any work starts, and gives each job its seed and its folder."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyview import seeds
from anyview.api.inputs import digest
from anyview.api.models import Models
from anyview.api.robust import pick
from anyview.api.settings import DEFAULTS, SearchOptions, Settings
from anyview.errors import InputError
from anyview.evaluation.classes import Classes
from anyview.evaluation.views import original_predictions
from anyview.files.runs import default_folder
from anyview.geometry.mesh import Mesh
from anyview.progress import Watcher, counter
from anyview.studies.jobs.listing import Request
from anyview.studies.jobs.order import Order, as_input, read_original
from anyview.subject.picture import PictureExhibit
from anyview.subject.solid import MeshExhibit

JOBS_FOLDER = "jobs"
RANDOM, UNTARGETED = "random", "untargeted"
_GLIMPSE_VIEWS = 4


@dataclass(frozen=True)
class Entry:
    """A row with either its order or what is wrong with it."""

    request: Request
    order: Order | None = None
    fault: str = ""


class Planner:
    def __init__(self, models: Models, options: Mapping[str, Any], kinds: set[str]) -> None:
        self._models = models
        self.settings: dict[str, Settings] = {}
        self._unsuited: dict[str, InputError] = {}
        shared = pick({**options, "target": None, "true": None}, SearchOptions)
        for kind in DEFAULTS:
            try:
                self.settings[kind] = Settings.check(kind, models.labels, shared)
            except InputError as error:
                self._unsuited[kind] = error
        if kinds <= self._unsuited.keys():
            raise self._unsuited[min(kinds)]
        # These two stand for every row, so a mistake in them is no row's fault.
        self._target, self._true = options.get("target"), options.get("true")
        if self._target is not None:
            self._target = self._aim(self._target, "--target")
        if self._true is not None:
            self._true = sorted(models.labels.find_set(self._true, "--true"))
        self._contents: dict[Path, str | InputError] = {}

    @property
    def identity(self) -> dict[str, Any]:
        """What all jobs share. The rows are not in it, so a study can grow."""
        shared: dict[str, Any] = {}
        for kind, settings in self.settings.items():
            for name, value in settings.describe().items():
                if value is not None:
                    shared.setdefault(name, {})[kind] = value
        model = self._models.fingerprints
        return {
            **shared,
            "kind": "study",
            "model": model,
            "target": self._target,
            "true": self._true,
        }

    def plan(self, requests: Sequence[Request], out: Path, watch: Watcher) -> list[Entry]:
        # Found by key, so that a renamed or copied file keeps its result.
        folders = {path.name.rpartition("-")[2]: path for path in (out / JOBS_FOLDER).glob("*")}
        advance, entries = counter(watch, "checking", len(requests)), []
        for request in requests:
            try:
                entries.append(Entry(request, self._order(request, out, folders)))
            except InputError as error:
                entries.append(Entry(request, fault=str(error)))
            advance(1)
        return entries

    def _order(self, request: Request, out: Path, folders: dict[str, Path]) -> Order:
        if request.fault:
            raise InputError(request.fault)
        if request.kind in self._unsuited:
            raise InputError(str(self._unsuited[request.kind]))
        labels, content = self._models.labels, self._content(request)
        study_seed = self.settings[request.kind].seed
        true = self._true or []
        if not true and request.true is not None:
            true = sorted(labels.find_set(request.true, "true"))
        target = self._aim(request.target, "target") if self._target is None else self._target
        if target == RANDOM:
            target = self._random_target(request, true, seeds.derive(study_seed, content))
        index = Classes.find(labels, None if target == UNTARGETED else target, true or None).target
        key = digest(content, index, true)[:12]
        file, aim = Path(request.file), UNTARGETED if index is None else labels.names[index]
        words = [file.parent.name, file.stem, aim]  # many meshes are called scene.gltf
        slug = default_folder(words, {}).name.rpartition("-")[0]
        return Order(
            key=key,
            kind=request.kind,
            path=request.path,
            content=content,
            target=index,
            true=tuple(true),
            seed=seeds.derive(study_seed, content, index) % 2**31,
            folder=folders.setdefault(key, out / JOBS_FOLDER / f"{slug or 'job'}-{key}"),
        )

    def _aim(self, target: Any, name: str) -> int | str:
        labels = self._models.labels
        word = UNTARGETED if target is None else str(target).strip().lower()
        if word in (RANDOM, UNTARGETED) and target not in labels.names:
            return word
        return labels.find(target, name)

    def _content(self, request: Request) -> str:
        if request.path not in self._contents:
            try:
                source = as_input(read_original(request.kind, request.path))
                self._contents[request.path] = source.identity["input"]
            except InputError as error:
                self._contents[request.path] = InputError(str(error))  # without the stack's pixels
        if isinstance(found := self._contents[request.path], InputError):
            raise InputError(str(found))
        return found

    def _random_target(self, request: Request, true: Sequence[int], seed: int) -> int:
        classes = list(range(len(self._models.labels)))
        random.Random(seed).shuffle(classes)
        taken = set(true or [self._usual_prediction(request)])
        taken.update(*(classifier.switched_off for classifier in self._models.classifiers))
        return next((index for index in classes if index not in taken), classes[0])

    def _usual_prediction(self, request: Request) -> int:
        """A target that the model sees already would be a success for nothing."""
        classifier = self._models.classifiers[0]
        original = read_original(request.kind, request.path)
        exhibit = (
            MeshExhibit(original, original, classifier.device)
            if isinstance(original, Mesh)
            else PictureExhibit(original, original, classifier.device, None)
        )
        scene = self.settings[request.kind].scene
        seen = original_predictions(exhibit, classifier, scene, 0, _GLIMPSE_VIEWS)
        return int(seen.bincount().argmax())
