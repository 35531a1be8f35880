"""Which classes count as the target, and which as true."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from anyview.classifier.labels import Labels
from anyview.errors import InputError
from anyview.goal import Goal, class_mask


@dataclass(frozen=True)
class Classes:
    labels: Labels
    target: int | None
    true: frozenset[int]  # empty until it is assumed, if the user gave none
    assumed: bool = False
    per_view: Tensor | None = None  # each view's own true class, where views differ in that

    @classmethod
    def find(
        cls, labels: Labels, target: str | int | None, true: str | int | Iterable[str | int] | None
    ) -> Classes:
        index = None if target is None else labels.find(target, "--target")
        true_set = frozenset() if true is None else labels.find_set(true, "--true")
        if index is not None and index in true_set:
            raise InputError(
                f"--target {labels.names[index]} is also a --true class. Choose another target."
            )
        if len(true_set) == len(labels):
            raise InputError("--true holds every class, so no view could be wrong. Name fewer.")
        return cls(labels, index, true_set)

    def assuming(self, original_predictions: Tensor) -> Classes:
        if self.true:
            return self
        commonest = int(original_predictions.bincount().argmax())
        return Classes(self.labels, self.target, frozenset({commonest}), assumed=True)

    def goal(self, device: torch.device) -> Goal:
        marked = self.true if self.target is None else {self.target}
        mask = class_mask(marked, len(self.labels), device)
        return Goal.of(mask, targeted=self.target is not None)

    def is_true(self, predictions: Tensor) -> Tensor:
        if self.per_view is not None:
            return predictions == self.per_view[: len(predictions)]
        return torch.isin(predictions, predictions.new_tensor(sorted(self.true)))

    def is_adversarial(self, predictions: Tensor) -> Tensor:
        return ~self.is_true(predictions) if self.target is None else predictions == self.target

    def named(self, index: int) -> dict[str, Any]:
        return {"index": index, "name": self.labels.names[index]}

    def describe(self) -> dict[str, Any]:
        return {
            "target": None if self.target is None else self.named(self.target),
            "true": [self.named(index) for index in sorted(self.true)],
            "true_assumed": self.assumed,
            "class_count": len(self.labels),
        }
