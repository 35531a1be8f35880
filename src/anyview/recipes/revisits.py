"""Going back to the poses that still fail.

Once most views are won, the few hard ones, such as a barrel seen end on, come up too seldom to be
learnt, and each easy view in between wears down what was learnt of them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from anyview.scene import Poses

_REMEMBERED = 32
_SAFE_MARGIN = 2.0
_JITTER = 0.04  # of each parameter's range: the pose's neighbours fail too
_REDRAWN = 0.2  # the chance for each parameter, since most have no part in the failure
_CREDIT = 0.4  # added to a remembered margin each time it is revisited


@dataclass
class HardPoses:
    """In a first round, most failures are fleeting. Later ones are `stubborn`: their regions are
    small, so one neighbour's win does not show that they are gone."""

    shares: Tensor  # [poses, scene.dimensions]
    margins: Tensor  # [poses]
    stubborn: bool = False

    def revisit(self, poses: Poses) -> tuple[Poses, dict[int, int]]:
        """Move up to half of `poses` near hard ones, and say which went where. They are the last,
        so the stream can go on from the first pose that was not shown."""
        hardness = (_SAFE_MARGIN - self.margins).clamp(0, _SAFE_MARGIN) / _SAFE_MARGIN
        shares = poses.shares.clone()
        revisited: dict[int, int] = {}
        for seed in poses.seeds[(len(poses) + 1) // 2 :]:
            generator = torch.Generator().manual_seed(seed)
            if torch.rand((), generator=generator) < hardness.sum():
                view = len(poses) - 1 - len(revisited)
                revisited[view] = chosen = int(hardness.multinomial(1, generator=generator))
                shares[view] = self._near(chosen, shares[view], generator)
        return Poses(poses.scene, shares, poses.seeds), revisited

    def _near(self, chosen: int, fresh: Tensor, generator: torch.Generator) -> Tensor:
        jitter = _JITTER * torch.randn(len(fresh), generator=generator)
        near = (self.shares[chosen] + (jitter / 2 if self.stubborn else jitter)).clamp(0, 1)
        if not self.stubborn:
            return near
        return near.where(torch.rand(len(near), generator=generator) > _REDRAWN, fresh)

    def note(self, poses: Poses, margins: Tensor, revisited: dict[int, int]) -> None:
        """Remember the latest poses that were not safely won."""
        known = torch.cat([self.margins, margins])
        for chosen in revisited.values():
            known[chosen] += _CREDIT if self.stubborn else torch.inf
        keep = known < _SAFE_MARGIN
        self.shares = torch.cat([self.shares, poses.shares])[keep][-_REMEMBERED:]
        self.margins = known[keep][-_REMEMBERED:]
