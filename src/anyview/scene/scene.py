"""A distribution of views, and views drawn from it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from anyview import seeds
from anyview.errors import InputError
from anyview.scene.effects import Background
from anyview.scene.stage import Draw, Frame, Phase, Projection, Stage


class Scene:
    """One geometry stage, then any others: `Scene(Affine(scale=(0.9, 1.4)), Noise())`."""

    def __init__(self, *stages: Stage, name: str = "custom") -> None:
        for stage in stages:
            if not isinstance(stage, Stage):
                raise InputError(f"A scene is made of stages such as Noise(), not {stage!r}.")
        phases = [stage.phase for stage in stages]
        if phases.count(Phase.GEOMETRY) != 1:
            raise InputError(
                "A scene needs exactly one geometry stage: affine for an image, orbit for a mesh. "
                'A scene file can also start from a preset, with the line preset = "paper-2d".'
            )
        if Phase.BACKGROUND not in phases:
            stages = (*stages, Background((0.5, 0.5)))
        self.name = name
        self.stages = tuple(sorted(stages, key=lambda stage: stage.phase))
        self.dimensions = sum(len(axes) for s in self.stages for axes in s.ranges().values())

    def __repr__(self) -> str:
        return f"Scene({', '.join(map(repr, self.stages))}, name={self.name!r})"

    @property
    def geometry(self) -> Stage:
        return self.stages[0]

    def describe(self) -> list[dict[str, Any]]:
        return [{"stage": stage.name(), **dataclasses.asdict(stage)} for stage in self.stages]


@dataclass(frozen=True)
class Poses:
    """The random numbers of some views. They are fixed, so they apply to both x and x'."""

    scene: Scene
    shares: Tensor  # [views, scene.dimensions] in [0, 1)
    seeds: list[int]

    def __len__(self) -> int:
        return len(self.seeds)

    def draws(self, device: torch.device) -> list[Draw]:
        shares, column, draws = self.shares.to(device), 0, []
        for index, stage in enumerate(self.scene.stages):
            values = {}
            for name, axes in stage.ranges().items():
                values[name] = stage.quantile(name, shares[:, column : column + len(axes)])
                column += len(axes)
            draws.append(Draw(values, [seed + index for seed in self.seeds]))
        return draws

    def parameters(self) -> dict[str, Tensor]:
        """Every number that varies between views, under a name such as 'orbit shift x'."""
        return {
            f"{stage.name()} {name} {axis}".strip().replace("_", " "): draw.values[name][:, index]
            for stage, draw in zip(self.scene.stages, self.draws(self.shares.device), strict=True)
            for name, axes in stage.ranges().items()
            for index, axis in enumerate(axes)
            if len(set(getattr(stage, name))) > 1
        }

    def develop(self, frame: Frame) -> Tensor:
        """Apply everything after the geometry, giving the classifier's input."""
        draws = self.draws(frame.colour.device)
        for stage, draw in zip(self.scene.stages[1:], draws[1:], strict=True):
            frame = stage.apply(frame, draw)
        return frame.colour.clamp(0, 1)


class PoseStream:
    """An endless scrambled Sobol sequence of poses. Streams for other purposes share none."""

    def __init__(self, scene: Scene, seed: int, purpose: str) -> None:
        self._scene = scene
        self._seed = seeds.derive(seed, purpose)
        self._engine = SobolEngine(max(scene.dimensions, 1), scramble=True, seed=self._seed)
        self._shares = self._engine.draw(256)

    def __getitem__(self, indices: range | list[int]) -> Poses:
        while max(indices) >= len(self._shares):
            self._shares = torch.cat([self._shares, self._engine.draw(len(self._shares))])
        view_seeds = [seeds.derive(self._seed, index) for index in indices]
        return Poses(self._scene, self._shares[list(indices)], view_seeds)

    def batches(self, count: int, size: int) -> Iterator[Poses]:
        return (self[range(start, min(start + size, count))] for start in range(0, count, size))


@dataclass(frozen=True)
class View:
    """A fixed, differentiable function from [jobs, 3, h, w] to [jobs x views, 3, H, W]."""

    frame: Projection  # the geometry alone
    poses: Poses | None = None  # with none, nothing follows the geometry

    def __call__(self, canvas: Tensor) -> Tensor:
        frame = self.frame(canvas)
        return frame.colour if self.poses is None else self.poses.develop(frame)
