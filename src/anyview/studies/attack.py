"""Attack a data set with FGSM and its descendants, and measure what accuracy is left."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from anyview.api import driver
from anyview.api.models import Model, model_sources
from anyview.api.result import versions
from anyview.api.settings import count
from anyview.errors import InputError
from anyview.files.datasets import open_dataset
from anyview.files.models import DEFAULT_MODEL
from anyview.files.runs import RESULT, SETTINGS, RunFolder, read_json
from anyview.progress import Progress, Watcher, unwatched
from anyview.studies.transfer import run, saved
from anyview.studies.transfer.models import load_models, named
from anyview.studies.transfer.options import Amount, plan_attacks
from anyview.studies.transfer.sample import own_size
from anyview.studies.transfer.study import Study, draw_sample
from anyview.studies.transfer.summary import summary_lines

Models = Model | Sequence[Model] | Mapping[str, Model]


class AttackResult:
    """`summary` is what result.json holds, and `results` the rows of results.csv."""

    def __init__(self, folder: str | Path) -> None:
        """Open a finished run."""
        self.folder = Path(folder)
        self.is_temporary = False  # whether the folder goes when this object does
        self.summary = read_json(self.folder / RESULT)
        if self.summary.get("kind") != "attack":
            raise InputError(f"{folder} is not a run of attack.")
        self.findings: list[dict[str, str]] = self.summary["findings"]
        self.results: list[dict[str, Any]] = self.summary["results"]
        self.clean: list[dict[str, Any]] = self.summary["clean"]
        self.destruction: list[dict[str, Any]] = self.summary["destruction"]
        self.notes: list[str] = self.summary["notes"]
        self.adversariality: float = self.summary["adversariality"]
        self.accuracy: float = self.summary["accuracy"]
        self.delta_e: float = self.summary["delta_e"]
        self.reached: bool = self.summary["reached"]
        self.gradient_views: int = self.summary["gradient_views"]
        self.optimise_seconds: float = self.summary["optimise_seconds"]

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.summary))

    @property
    def charts(self) -> dict[str, Path]:
        return {Path(name).stem: self.folder / Path(name).name for name in self.summary["charts"]}

    def save(self, folder: str | Path) -> Path:
        """Write the run folder. One that holds a run with other settings is refused."""
        copy = RunFolder(Path(folder))
        settings = read_json(self.folder / SETTINGS)
        copy.claim(settings, **settings["remarks"])
        if not copy.finished:
            tables = ["results.csv"] + ["destruction.csv"] * bool(self.destruction)
            files = [self.folder / name for name in (*tables, "report.html")]
            with copy.staging() as scratch:
                for file in (*files, *self.charts.values()):
                    shutil.copy(file, scratch)
                if self.summary["settings"]["save_images"]:
                    images = self.folder / saved.IMAGES
                    shutil.copytree(images, copy.path / saved.IMAGES, dirs_exist_ok=True)
            copy.write_json(RESULT, self.summary)
        self.folder, self.is_temporary = copy.path, False
        return copy.path


def attack(
    data: Any,
    *,
    model: Models = DEFAULT_MODEL,
    method: str | Iterable[str] = ("fgsm", "ifgsm"),
    eps: Amount | Iterable[Amount] | None = None,
    alpha: Amount | None = None,
    steps: int | None = None,
    norm: str = "linf",
    target: str | int | None = None,
    restarts: int = 1,
    defence: str | Sequence[str] = (),
    views: int | None = None,
    transfer_to: Models = (),
    per_class: int | None = None,
    limit: int | None = None,
    destruction: bool = False,
    save_images: bool = False,
    goal: float = 0.99,
    seed: int = 0,
    input_size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    labels: str | Path | Sequence[str] | None = None,
    weights: str | Path | None = None,
    device: str | torch.device | None = None,
    out: driver.Destination = None,
    progress: Watcher | None = None,
) -> AttackResult:
    """Make each attack on each model, and judge it on all of them. See docs/attack.md.

    `data` is "cifar10", a path, a pair (images, labels) or a torch data set. `model` is one
    model, a list, or a dictionary that names them.
    """
    watch = progress or unwatched
    attacks = plan_attacks(method, eps, norm, alpha, steps)
    counts = {"--restarts": restarts, "--views": views, "--per-class": per_class, "--limit": limit}
    for option, value in counts.items():
        if value is not None:
            count(value, option)
    seed = count(seed, "--seed", least=0)
    if not 0 < goal <= 1:
        raise InputError(f"--goal is {goal}: give a share above 0 and at most 1, such as 0.99.")
    dataset = open_dataset(data)
    defence = defence if isinstance(defence, str) else ",".join(defence)
    loading = dict(input_size=input_size, mean=mean, std=std, labels=labels, weights=weights)
    models, classes = load_models(
        model, transfer_to, defence, **loading, device=device, fallback_size=own_size(dataset)
    )
    given = named(model) + named(transfer_to)
    sources = model_sources(
        [m for i, (n, m) in enumerate(given) if (n, m) not in given[:i]], loading
    )
    for each in models:
        if each.is_source and any(planned.plan.steps for planned in attacks):
            each.classifier.require_gradient()
    watch(Progress("preparing"))
    notes: list[str] = []
    sample = draw_sample(
        dataset, models, classes, notes, target=target, per_class=per_class, limit=limit, seed=seed
    )
    study = Study(
        models=models,
        labels=classes,
        sample=sample,
        attacks=attacks,
        notes=notes,
        defence=defence,
        restarts=restarts,
        views=views,
        destruction=destruction,
        save_images=save_images,
        goal=goal,
        seed=seed,
    )
    title = ["attack", Path(dataset.name).stem, *(each.title for each in models[:2])]
    if folder := driver.run_folder(out, title, study.settings()):
        return _run(study, sources, folder, watch)
    scratch = tempfile.mkdtemp(prefix="anyview-")
    try:
        result = _run(study, sources, RunFolder(Path(scratch)), watch)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    result.is_temporary = True
    weakref.finalize(result, shutil.rmtree, scratch, ignore_errors=True)
    return result


def _run(
    study: Study, sources: dict[str, Any] | None, folder: RunFolder, watch: Watcher
) -> AttackResult:
    folder.claim(study.settings(), models=sources)
    if not folder.finished:
        total = len(study.sample)
        tally = run.measure(study, folder, lambda done: watch(Progress("attacking", done, total)))
        watch(Progress("saving"))
        run.finish(study, tally, folder, versions())
    return AttackResult(folder.path)
