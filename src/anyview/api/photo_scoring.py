"""Take the printed pictures out of each photograph, and show them to the models."""

import numpy as np
import torch
from torch import Tensor

from anyview import seeds
from anyview.api.models import Models
from anyview.api.printable import Pair, Printable
from anyview.colour import to_bytes
from anyview.evaluation.classes import Classes
from anyview.files.shots import Shot
from anyview.printing.markers import UnusableError, cut_out, find_markers
from anyview.printing.scores import ADVERSARIAL, CLEAN, WHOLE, Rejection, Sighting, Verdict
from anyview.subject.picture import centre, shrink

THUMBNAIL = (144, 144)
_MOST_THUMBNAILS = 240
_NO_PARTNER = "none of its markers can be read"
_NO_MARKERS = (
    "no markers can be read: they are out of view, too small, blurred or mirrored. "
    "For a print without markers, give --whole"
)


class Scorer:
    def __init__(self, run: Printable, models: Models, classes: list[Classes], whole: bool) -> None:
        self._run, self._models, self._classes, self._whole = run, models, classes, whole
        self._pairs: dict[int, tuple[Pair, list[bool]]] = {}
        self.photos: list[str] = []
        self.sightings: list[Sighting] = []
        self._rejections: list[Rejection] = []
        self._pairs_are_together = False
        self.thumbnails: list[Tensor] = []  # of the first sightings

    @property
    def rejections(self) -> list[Rejection]:
        """Pictures that have a page each, or are photographed singly, do not miss each other."""
        if self._pairs_are_together or all(each.side == CLEAN for each in self.sightings):
            return self._rejections
        return [each for each in self._rejections if each.reason != _NO_PARTNER]

    def add(self, shot: Shot) -> None:
        self.photos.append(shot.name)
        if shot.pixels is None:
            self._rejections.append(Rejection(shot.name, shot.fault))
            return
        found = {} if self._whole else find_markers(shot.pixels)
        ours = sorted(number for number in found if number < 2 * self._run.pair_count)
        for number in ours:
            self._add_picture(shot.name, shot.pixels, number, found[number])
            if number ^ 1 in found:  # the other picture of its pair
                self._pairs_are_together = True
            else:
                pair, side = self._pair(number // 2)[0], CLEAN if number % 2 else ADVERSARIAL
                self._rejections.append(Rejection(shot.name, _NO_PARTNER, pair.name, side))
        if ours:
            return
        if self._whole or (self._run.kind == "patch" and not found):  # a patch is used cut out
            pixels = torch.from_numpy(shot.pixels).permute(2, 0, 1)
            verdicts = self._judge(pixels, self._classes[0], is_scene=self._run.kind == "patch")
            self._keep(Sighting(shot.name, self._run.name, "", WHOLE, verdicts, []), pixels)
        else:
            reason = "its markers are from another run" if found else _NO_MARKERS
            self._rejections.append(Rejection(shot.name, reason))

    def _add_picture(
        self, name: str, photo: np.ndarray, number: int, markers: list[tuple[int, np.ndarray]]
    ) -> None:
        index, is_adversarial = divmod(number, 2)
        pair, fooled = self._pair(index)
        side, printed = (ADVERSARIAL, pair.adversarial) if is_adversarial else (CLEAN, pair.clean)
        try:
            crop = cut_out(photo, markers, printed)
        except UnusableError as error:
            self._rejections.append(Rejection(name, str(error), pair.name, side))
        else:
            verdicts = self._judge(crop, self._classes[index])
            self._keep(Sighting(name, pair.name, pair.attack, side, verdicts, fooled), crop)

    def _pair(self, index: int) -> tuple[Pair, list[bool]]:
        if index not in self._pairs:
            pair, classes = self._run.pair(index), self._classes[index]
            before, after = (self._judge(each, classes) for each in (pair.clean, pair.adversarial))
            fooled = [a.is_true and not b.is_true for a, b in zip(before, after, strict=True)]
            self._pairs[index] = pair, fooled
        return self._pairs[index]

    def _judge(self, pixels: Tensor, classes: Classes, is_scene: bool = False) -> list[Verdict]:
        verdicts, number = [], len(self.sightings)
        for classifier in self._models.classifiers:
            size = classifier.size
            if is_scene:
                view = shrink(centre(pixels, size), size)
            else:
                view = self._run.framed(pixels, size, number)
            with seeds.seeded(number, classifier.device):
                logits = classifier.logits(view)
            verdicts.append(Verdict.of(logits[0].cpu(), classes))
        return verdicts

    def _keep(self, sighting: Sighting, pixels: Tensor) -> None:
        self.sightings.append(sighting)
        if len(self.thumbnails) < _MOST_THUMBNAILS:
            self.thumbnails.append(to_bytes(shrink(centre(pixels, THUMBNAIL), THUMBNAIL)[0]))
