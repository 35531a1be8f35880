"""The options of a run, checked and with their defaults filled in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from anyview.api.staging import StagingOptions, staged
from anyview.classifier.labels import Labels
from anyview.errors import InputError
from anyview.evaluation.classes import Classes
from anyview.files.printers import read_printer
from anyview.files.scenes import read_scene
from anyview.gamut import Gamut
from anyview.recipes.paper import Paper
from anyview.recipes.rounds import Search
from anyview.recipes.tuned import Tuned
from anyview.scene import Scene
from anyview.scene.flat import FlatGeometry
from anyview.scene.orbit import Viewpoint
from anyview.scene.placement import Placement

RECIPES: dict[str, type[Search]] = {"tuned": Tuned, "paper": Paper}
_PAPER_VIEWS_FACTOR = 10


@dataclass(frozen=True)
class Defaults:
    geometry: type
    scene: str
    ceiling: float  # the most delta_e that a search without a budget will try
    max_views: int
    eval_views: int
    budget: float | None = None


DEFAULTS = {
    "image": Defaults(FlatGeometry, "paper-2d", ceiling=10, max_views=3000, eval_views=1000),
    "object": Defaults(Viewpoint, "paper-3d", ceiling=20, max_views=12000, eval_views=200),
    # No colour is this far from grey, so a patch is unconstrained.
    "patch": Defaults(Placement, "patch", ceiling=150, max_views=4000, eval_views=500, budget=150),
}


class SearchOptions(StagingOptions, total=False):
    target: str | int | None
    true: str | int | Iterable[str | int] | None
    scene: str | Path | Scene | None
    budget: float | None
    goal: float | None
    max_views: int | None
    eval_views: int | None
    seed: int | None
    recipe: str | None
    printer: str | Path | Gamut | None


@dataclass(frozen=True)
class Settings:
    classes: Classes
    scene: Scene
    budget: float | None
    ceiling: float
    goal: float
    max_views: int
    eval_views: int
    seed: int
    recipe: str
    printer: Gamut | None = None

    @classmethod
    def check(cls, kind: str, labels: Labels, options: SearchOptions) -> Settings:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        defaults, goal = DEFAULTS[kind], given.get("goal", 0.99)
        budget = given.get("budget", defaults.budget)
        recipe = given.get("recipe", "tuned")
        if recipe not in RECIPES:
            raise InputError(f"--recipe is {recipe!r}: choose {' or '.join(RECIPES)}.")
        if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < math.inf):
            raise InputError(f"--budget is {budget!r}: give a delta_e above 0, such as 2.")
        if not (isinstance(goal, Real) and 0 < float(goal) <= 1):
            raise InputError(f"--goal is {goal!r}: give a share above 0 and up to 1, such as 0.99.")
        max_views = defaults.max_views * (_PAPER_VIEWS_FACTOR if recipe == "paper" else 1)
        return cls(
            classes=Classes.find(labels, given.get("target"), given.get("true")),
            scene=staged(scene_for(kind, given.get("scene", defaults.scene)), given),
            budget=None if budget is None else float(budget),
            ceiling=defaults.ceiling,
            goal=float(goal),
            max_views=count(given.get("max_views", max_views), "--max-views"),
            eval_views=count(given.get("eval_views", defaults.eval_views), "--eval-views"),
            seed=count(given.get("seed", 0), "--seed", least=0),
            recipe=recipe,
            printer=read_printer(given["printer"]) if "printer" in given else None,
        )

    def describe(self) -> dict[str, Any]:
        return {
            **{
                key: value for key, value in vars(self).items() if key not in ("classes", "printer")
            },
            **({"printer": self.printer.fingerprint} if self.printer else {}),
            "target": self.classes.target,
            "true": sorted(self.classes.true),
            "scene": self.scene.describe(),
        }


def count(value: Any, option: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} is {value!r}: give a whole number, {least} or more.")
    return int(value)


def scene_for(kind: str, source: str | Path | Scene) -> Scene:
    scene = read_scene("patch-print" if (kind, source) == ("patch", "print") else source)
    if not isinstance(scene.geometry, DEFAULTS[kind].geometry):
        raise InputError(
            f"--scene {scene.name} does not suit this {kind}: its geometry is "
            f"{scene.geometry.name()}. Use one such as {DEFAULTS[kind].scene}."
        )
    return scene
