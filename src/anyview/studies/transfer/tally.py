"""All that is kept from one batch to the next, which is also what a run resumes from."""

import io
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

Key = tuple[Any, ...]


@dataclass
class Tally:
    images: int = 0
    sums: defaultdict[Key, Any] = field(default_factory=lambda: defaultdict(int))
    gallery: dict[Key, tuple[Tensor, str, bool]] = field(default_factory=dict)

    def __getitem__(self, key: Key) -> Any:
        return self.sums.get(key, 0)

    def add(self, key: Key, values: Tensor | float) -> None:
        self.sums[key] += values.sum().item() if isinstance(values, Tensor) else values

    def keep_largest(self, key: Key, values: Tensor) -> None:
        self.sums[key] = max(self.sums[key], values.max().item())

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        torch.save((self.images, dict(self.sums), self.gallery), buffer)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> Self:
        images, sums, gallery = torch.load(path, weights_only=True)
        return cls(images, defaultdict(int, sums), gallery)
