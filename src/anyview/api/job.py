"""One image or object on its way from input to result."""

import dataclasses
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from anyview import seeds
from anyview.api.inputs import Input
from anyview.api.models import Models
from anyview.api.result import Result, versions
from anyview.api.settings import RECIPES, SearchOptions, Settings
from anyview.errors import InputError
from anyview.evaluation.assess import assess
from anyview.evaluation.diagnosis import diagnose
from anyview.evaluation.distance import delta_e, exhibit_within, room_left
from anyview.evaluation.views import original_predictions
from anyview.files.printers import describe_printer
from anyview.files.runs import RunFolder
from anyview.progress import Watcher, counter
from anyview.recipes.rounds import Brief, Search

CHECKPOINT = "checkpoint.pt"
_AIM = 0.99  # of the budget; the rest is for rounding to 8 bits
_FLOOR_VIEWS = 8
_TRUE_CLASS_VIEWS = 48
_INTERRUPTED_EVAL_VIEWS = 40
_CURVE_POINTS = 60


class Job:
    """Creating one only checks it. Then `start`, run `search` in the loop, and `conclude`."""

    search: Search

    def __init__(self, source: Input, models: Models, options: SearchOptions | Settings) -> None:
        self.source, self.models = source, models
        if not isinstance(options, Settings):
            options = Settings.check(source.kind, models.labels, options)
        self.settings = options
        if self.settings.printer and source.identity.get("file_format") == "jpeg":
            raise InputError("JPEG would move colours out of --printer's gamut. Use --format png.")
        self.identity = {
            "kind": source.kind,
            **source.identity,
            "model": models.fingerprints,
            **self.settings.describe(),
        }
        self.seconds = 0.0
        self._classes = self.settings.classes
        self._limit = self.settings.budget or self.settings.ceiling
        self._floor = 0.0

    @property
    def title(self) -> list[str]:
        target = self._classes.target
        aim = "untargeted" if target is None else self._classes.labels.names[target]
        return [Path(self.source.name).stem, aim]

    def start(self) -> None:
        settings, models = self.settings, self.models
        surrogate = models.surrogate
        subject = self.source.subject(settings.scene, models)
        if settings.printer:
            subject.limit_to(settings.printer)
        unchanged = subject.exhibit(torch.zeros_like(subject.canvas))
        self._floor = delta_e(unchanged, settings.scene, models.size, settings.seed, _FLOOR_VIEWS)
        if self._floor > 0.9 * self._limit:
            cause = "Keeping to --printer in" if settings.printer else "Baking or compressing"
            raise InputError(
                f"{cause} {self.source.name} already costs delta_e "
                f"{self._floor:.2f}. Give a --budget of at least {1.5 * self._floor:.2g}."
            )
        if self._classes.target is None and not self._classes.true:
            predictions = original_predictions(
                unchanged, models.classifiers[0], settings.scene, settings.seed, _TRUE_CLASS_VIEWS
            )
            self._classes = self._classes.assuming(predictions)
        brief = Brief(
            ceiling=room_left(_AIM * self._limit, self._floor),
            minimise=settings.budget is None,
            goal=settings.goal,
            max_views=settings.max_views,
            seed=settings.seed,
        )
        goal = self._classes.goal(models.device)
        self.search = RECIPES[settings.recipe](subject, surrogate, goal, brief)

    def save_checkpoint(self, folder: RunFolder) -> None:
        state = {"versions": versions(), "seconds": self.seconds, "search": self.search.state()}
        torch.save(state, buffer := io.BytesIO())  # torch's own writer can hide a full disk
        folder.write(CHECKPOINT, buffer.getvalue())

    def resume(self, folder: RunFolder) -> None:
        path = folder.path / CHECKPOINT
        if not path.is_file():
            return
        try:
            state = torch.load(path, self.models.device, weights_only=True)
            if state["search"]["delta"].shape != self.search.delta.shape:
                raise ValueError("its canvas has another size")
            self.search.restore(state["search"])
            self.seconds = state["seconds"]
        except Exception as error:  # torch has many ways to say that a file is damaged
            raise InputError(f"Cannot resume from {path}. Delete it to start again.") from error

    def conclude(self, watch: Watcher, interrupted: bool = False) -> Result:
        settings, models, search = self.settings, self.models, self.search
        views = settings.eval_views
        with seeds.seeded(settings.seed, models.device):
            if interrupted:
                views = min(views, _INTERRUPTED_EVAL_VIEWS)
                if search.record.round_step and not search.finished:
                    search.judge(thoroughly=False)
            advance = counter(watch, "evaluating", views * len(models.classifiers))
            exhibit, distance = exhibit_within(
                search.subject, search.outcome, self._limit, self._floor, settings.seed
            )
            figures, samples = assess(
                exhibit,
                models.classifiers,
                settings.scene,
                self._classes,
                settings.seed,
                views,
                advance,
            )
            if search.outcome is search.subject.original:
                figures["notes"].append("No change did better than none, so none was kept.")
            summary = self._summary(figures, distance, interrupted)
            if not summary["reached"] and not interrupted:
                summary["shortfall"] = diagnose(summary, search, settings.ceiling)
        return Result(
            summary, exhibit, samples, self.identity, models.sources, settings.scene, models
        )

    def _summary(
        self, figures: Mapping[str, Any], distance: float, interrupted: bool
    ) -> dict[str, Any]:
        record, printer = self.search.record, self.settings.printer
        return {
            "kind": self.source.kind,
            "input": self.source.name,
            "reached": figures["adversariality"] >= self.settings.goal and not interrupted,
            "interrupted": interrupted,
            "delta_e": distance,
            "gradient_views": self.search.gradient_views,
            "optimise_seconds": round(self.seconds, 3),
            "shortfall": None,
            **figures,
            "printer": printer and describe_printer(printer) | {"delta_e": self._floor},
            "trials": [
                dataclasses.asdict(trial) | {"delta_e": (trial.delta_e**2 + self._floor**2) ** 0.5}
                for trial in record.trials
            ],
            "curve": _curve(record.margins),
            "settings": self.settings.describe()
            | {"scene_name": self.settings.scene.name, "renderer": "anyview"}
            | {"device": str(self.models.device), "fast_path": self.models.surrogate.rewrites},
            "versions": versions(),
        }


def _curve(margins: list[float]) -> list[dict[str, float]]:
    """Success and mean margin on the training views, as the run went on."""
    points, views = [], 0
    if margins:
        for part in torch.tensor(margins).split(2 * max(5, len(margins) // _CURVE_POINTS // 2)):
            views += len(part)
            fair = part[~part.isnan()]  # a step's first view is always drawn fairly
            success, margin = (fair > 0).float().mean().item(), fair.mean().item()
            points.append({"gradient_views": views, "success": success, "margin": margin})
    return points
