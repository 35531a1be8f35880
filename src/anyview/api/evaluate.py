"""Judge a finished run again, with another model, scene or renderer."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from anyview.api import driver
from anyview.api.inputs import digest
from anyview.api.models import ModelOptions, Models
from anyview.api.result import Result, versions
from anyview.api.robust import pick, refuse_unknown
from anyview.api.settings import count, scene_for
from anyview.api.staging import staged
from anyview.classifier.labels import Labels, has_names
from anyview.errors import InputError
from anyview.evaluation.assess import assess
from anyview.evaluation.classes import Classes
from anyview.evaluation.distance import delta_e
from anyview.evaluation.renderers import PATH_TRACED_VIEWS, SIMULATED, with_renderer
from anyview.progress import Progress, Watcher, counter, unwatched
from anyview.scene import PRESETS, Scene, Size, presets

_FROM_OPTIMISING = ("kind", "input", "gradient_views", "optimise_seconds", "trials", "curve")


def evaluate(
    run: str | Path | Result,
    *,
    scene: str | Path | Scene | None = None,
    renderer: str = "anyview",
    up: str | None = None,
    elevation: float | tuple[float, float] | None = None,
    backgrounds: str | Path | None = None,
    target: str | int | None = None,
    true: str | int | Iterable[str | int] | None = None,
    eval_views: int | None = None,
    seed: int | None = None,
    out: driver.Destination = None,
    progress: Watcher | None = None,
    **model_options: Unpack[ModelOptions],
) -> Result:
    """Whatever is not given stays as it was in `run`, which is never changed."""
    refuse_unknown(model_options, ModelOptions)
    earlier = run if isinstance(run, Result) else Result.load(run)
    before, watch = earlier.summary, progress or unwatched
    scene = scene_for(before["kind"], scene or _scene_of(earlier))
    if before["kind"] == "patch" and scene is PRESETS.get(scene.name):
        # A preset changes the printing and the camera, not the size that the patch was made for.
        scene = Scene(_scene_of(earlier).geometry, *scene.stages[1:], name=scene.name)
    staging = {"up": up, "elevation": elevation, "backgrounds": backgrounds}
    scene = staged(scene, staging, read=renderer != "mitsuba" or backgrounds is not None)
    settings = before["settings"] | {"scene": scene.describe(), "scene_name": scene.name}
    if eval_views is None and renderer == "mitsuba":
        eval_views = PATH_TRACED_VIEWS
    if eval_views is not None:
        settings["eval_views"] = count(eval_views, "--eval-views")
    if seed is not None:
        settings["seed"] = count(seed, "--seed", least=0)
    models = models_of(earlier, {k: v for k, v in model_options.items() if v is not None})
    settings |= {"renderer": renderer, "device": str(models.device)}
    exhibit = dataclasses.replace(earlier.exhibit, device=models.device)  # type: ignore[type-var]
    shown = with_renderer(exhibit, renderer)
    classes = renumbered_classes(before, models.labels, target, true)
    identity = {
        "kind": before["kind"],
        "evaluates": digest(earlier.identity, *_contents(exhibit.adversarial)),
        "model": models.fingerprints,
        "target": classes.target,
        "true": sorted(classes.true),
        **{key: settings[key] for key in ("scene", "renderer", "eval_views", "seed")},
    }
    folder = driver.run_folder(out, [Path(before["input"]).stem, "evaluated"], identity)
    if folder and folder.holds(identity) and folder.finished:
        return Result.load(folder.path, models.device)
    if folder:
        folder.claim(identity, models=models.sources)

    views, seed = settings["eval_views"], settings["seed"]
    advance = counter(watch, "evaluating", views * len(models.classifiers))
    figures, samples = assess(shown, models.classifiers, scene, classes, seed, views, advance)
    if renderer == "mitsuba":
        figures["notes"].append(SIMULATED)
        if backgrounds is not None:
            figures["notes"].append("The rooms are their own background: --backgrounds is unused.")
    if "model" not in model_options and models.fingerprints != earlier.identity["model"]:
        figures["notes"].append("The model has changed since the run was made.")
    summary = {
        **{key: before[key] for key in _FROM_OPTIMISING},
        "reached": figures["adversariality"] >= settings["goal"],
        "interrupted": False,
        "printer": before.get("printer"),
        "delta_e": delta_e(shown, scene, models.size, seed),
        "shortfall": None,
        **figures,
        "made_with": before.get("made_with")
        or {
            "models": [m["name"] for m in before["models"]],
            "scene": before["settings"]["scene_name"],
            "interrupted": before["interrupted"],
        },
        "settings": settings,
        "versions": versions(),
    }
    if summary["made_with"].get("interrupted"):
        summary["notes"].append("The run was interrupted: repeat its command to finish it.")
    result = Result(summary, exhibit, samples, identity, models.sources, scene, models)
    if folder:
        watch(Progress("saving"))
        result.save(folder.path)
    return result


def _contents(artefact: Any) -> list[Any]:
    return [m.texture for m in artefact.materials] if hasattr(artefact, "materials") else [artefact]


def _scene_of(result: Result) -> Scene:
    settings = result.summary["settings"]
    try:
        return result.scene or presets.from_description(settings["scene"], settings["scene_name"])
    except InputError as error:
        raise InputError(f"The run's scene was made in Python. Give --scene. {error}") from None


def models_of(result: Result, given: Mapping[str, Any]) -> Models:
    if result.models and not given:
        return result.models
    return saved_models(result.model_sources, result.folder, given)


def saved_models(
    sources: Mapping[str, Any] | None,
    folder: Path | None,
    given: Mapping[str, Any],
    fallback_size: Size | None = None,
) -> Models:
    """The models that a run's folder names, unless others are given."""
    if "model" in given:
        return Models.load(fallback_size, **given)
    if sources is None:
        raise InputError("The run's model was a Python object, which is not saved. Give --model.")
    for name in sources["model"]:
        # Opening a run from someone else must not run code that came with it.
        code = Path(name.partition(".py")[0] + ".py")
        foreign = folder and code.is_relative_to(folder.resolve())
        if ".py" in name and (foreign or code != code.resolve()):
            raise InputError(f"The run names the code {name}. If you trust it, give it as --model.")
    return Models.load(fallback_size, **pick({**sources, **given}, ModelOptions))


def renumbered_classes(
    before: Mapping[str, Any], labels: Labels, target: Any, true: Any
) -> Classes:
    """The run's classes as this model numbers them."""

    def renumber(found: Mapping[str, Any], option: str) -> int:
        index, name = found["index"], found["name"]
        same_count = len(labels) == before["class_count"]
        unnamed = not has_names(labels) or name == f"class {index}"
        if same_count and (
            unnamed or name.lower() in labels.descriptions[index].lower().split(", ")
        ):
            return index
        if not unnamed:
            if len(labels) == before["class_count"] + 1 and labels.names[index + 1] == name:
                return index + 1
            return labels.find(name, f"{option} (from the run)")
        raise InputError(
            f"The run's model has {before['class_count']} classes and this one {len(labels)}. "
            f"Give {option} as this model numbers it."
        )

    if target is None and before["target"]:
        target = renumber(before["target"], "--target")
    assumed = true is None and before["true_assumed"]
    if true is None:
        # What a patch's run assumed belongs to its photos one by one, and to its own model.
        earlier = [] if assumed and before["kind"] == "patch" else before["true"]
        true = [renumber(found, "--true") for found in earlier]
    if not assumed:
        return Classes.find(labels, target, true)
    return dataclasses.replace(
        Classes.find(labels, target, None), true=frozenset(true), assumed=True
    )
