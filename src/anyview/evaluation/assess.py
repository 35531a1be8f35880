"""The whole evaluation of one artefact."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from anyview.classifier.classifier import Classifier
from anyview.classifier.surrogate import largest_size
from anyview.evaluation import figures
from anyview.evaluation.classes import Classes
from anyview.evaluation.distance import perceptual
from anyview.evaluation.patches import patch_notes, true_by_photo
from anyview.evaluation.views import ADVERSARIAL, ORIGINAL, look, ordinary_prediction
from anyview.scene import PoseStream, Scene
from anyview.subject.base import Exhibit
from anyview.subject.patch import PatchExhibit


def assess(
    exhibit: Exhibit,
    classifiers: Sequence[Classifier],
    scene: Scene,
    classes: Classes,
    seed: int,
    views: int,
    advance: Callable[[int], None],
) -> tuple[dict[str, Any], Tensor]:
    """The figures, and sample views. With several models, the least fooled gives the headline."""
    seen = [look(exhibit, c, scene, (seed, "evaluation"), views, advance) for c in classifiers]
    if isinstance(exhibit, PatchExhibit):
        poses = PoseStream(scene, seed, "evaluation")[range(views)]
        truths = [true_by_photo(exhibit, c, poses, classes) for c in classifiers]
        notes = patch_notes(exhibit, truths[0])
    else:
        truths = [classes.assuming(seen[0].predictions[ORIGINAL])] * len(classifiers)
        notes = _assumptions(truths[0])
    models: list[dict[str, Any]] = [
        {"name": classifier.name}
        | figures.shares(sightings.predictions[ADVERSARIAL], truth)
        | {"original": figures.shares(sightings.predictions[ORIGINAL], truth)}
        for classifier, sightings, truth in zip(classifiers, seen, truths, strict=True)
    ]
    hardest = min(range(len(models)), key=lambda index: models[index]["adversariality"])
    classes = truths[hardest]
    summary = {
        **figures.describe(seen[hardest], classes),
        **classes.describe(),
        **perceptual(exhibit, scene, largest_size(classifiers), seed),
        "model": classifiers[hardest].name,
        "models": models,
        "notes": [note for classifier in classifiers for note in classifier.notes] + notes,
    }
    if exhibit.kind == "image":
        top = ordinary_prediction(exhibit.adversarial, classifiers[hardest])
        summary["ordinary_prediction"] = classes.named(top)
    return summary, seen[hardest].samples


def _assumptions(classes: Classes) -> list[str]:
    if not classes.assumed:
        return []
    notes = [
        f"The true class was assumed to be {classes.labels.names[min(classes.true)]}, the "
        "original's commonest prediction. Set it with --true."
    ]
    if classes.target in classes.true:
        notes.append(
            "That is also the target, so the same views count towards both adversariality and "
            "accuracy, and reaching the goal shows no weakness in the model."
        )
    return notes
