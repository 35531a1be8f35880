"""A patch has no true class of its own: each photo that it is stuck on has one."""

import dataclasses

import torch

from anyview import seeds
from anyview.classifier.classifier import Classifier
from anyview.evaluation.classes import Classes
from anyview.scene import Poses
from anyview.scene.backgrounds import crop
from anyview.subject.patch import PatchExhibit, photo_numbers

_FEW_PHOTOS = 10


@torch.no_grad()
def true_by_photo(
    exhibit: PatchExhibit, classifier: Classifier, poses: Poses, classes: Classes
) -> Classes:
    """Unless the user named them, a view's true class is what its photo is taken for when bare."""
    if classes.true and not classes.assumed:
        return classes
    with seeds.seeded(0, classifier.device):
        logits = [classifier.logits(crop(photo, classifier.size)) for photo in exhibit.photos]
    per_view = torch.cat(logits).argmax(1).cpu()[photo_numbers(poses, len(exhibit.photos))]
    true = frozenset(per_view.tolist())
    return dataclasses.replace(classes, true=true, assumed=True, per_view=per_view)


def patch_notes(exhibit: PatchExhibit, classes: Classes) -> list[str]:
    count = len(exhibit.photos)
    notes = [
        f"Scored on {count} photo{'s' * (count != 1)} that neither optimising nor stopping saw. "
        "The original is a plain grey patch."
    ]
    if classes.assumed:
        notes.append("Each photo's true class was assumed to be its prediction with no patch.")
    if count < _FEW_PHOTOS:
        notes.append("So few photos say little about others. Give 25 or more in all.")
    return notes
