"""The original and the adversarial, photographed in the same rooms."""

import dataclasses
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from anyview.evaluation.mitsuba_setup import ready_mitsuba
from anyview.evaluation.room.developing import develop, metered_gain
from anyview.evaluation.room.furniture import room
from anyview.evaluation.room.replica import Replica
from anyview.evaluation.room.resting import Balance, on_table
from anyview.evaluation.room.shoot import Shoot
from anyview.evaluation.room.tracing import sensor, trace
from anyview.geometry.atlas import with_atlas
from anyview.scene import Poses, Size
from anyview.scene.orbit import Viewpoint
from anyview.subject.solid import MeshExhibit

_ABOVE_THE_TABLE = (2, 88)


class RoomExhibit(MeshExhibit):
    """Of the scene it heeds only whether the object stands, and from how high it is then seen."""

    @cached_property
    def _replicas(self) -> list[Replica]:
        return [Replica(with_atlas(self.original)), Replica(self.adversarial)]

    @cached_property
    def _balance(self) -> Balance:
        return Balance(self._replicas[0].points)

    def views(self, poses: Poses, size: Size) -> tuple[Tensor, Tensor]:
        ready_mitsuba()
        standing = _standing(poses)
        pairs = [self._photograph(shoot, standing, size) for shoot in _shoots(poses)]
        pictures = torch.from_numpy(np.array(pairs)).permute(1, 0, 4, 2, 3).to(self.device) / 255
        return pictures[0], pictures[1]

    def parameters(self, poses: Poses) -> dict[str, Tensor]:
        shoots = _shoots(poses)
        return {
            field.name.replace("_", " "): torch.tensor([getattr(s, field.name) for s in shoots])
            for field in dataclasses.fields(Shoot)
            if field.name != "seed"
        }

    def _photograph(self, shoot: Shoot, standing: Viewpoint | None, size: Size) -> list[np.ndarray]:
        if standing:
            down = np.eye(3)["xyz".index(standing.up[-1])] * (1 if "-" in standing.up else -1)
        else:
            down = self._balance.settle(shoot.random("drop").standard_normal(3))
        rotation, lift = on_table(self._replicas[0].points, down)
        parts, camera = room(shoot), sensor(shoot, lift, size)
        radiances = [
            trace(parts | {"replica": r.shape(shoot, rotation, lift)}, camera, shoot.seed % 2**16)
            for r in self._replicas
        ]
        gain = metered_gain(radiances[0], shoot)
        return [develop(radiance * gain, shoot) for radiance in radiances]


def _standing(poses: Poses) -> Viewpoint | None:
    geometry = poses.scene.geometry
    return geometry if isinstance(geometry, Viewpoint) and geometry.stands else None


def _shoots(poses: Poses) -> list[Shoot]:
    if standing := _standing(poses):
        low, high = np.clip(standing.elevation, *_ABOVE_THE_TABLE)
        return [Shoot.draw(seed, (low, high)) for seed in poses.seeds]
    return [Shoot.draw(seed) for seed in poses.seeds]
