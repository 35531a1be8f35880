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

    def revisit(self, poses: Poses) -> tuple[Poses, int | None]:
        """Perhaps move the last of `poses` near a hard one, and say which that was."""
        generator = torch.Generator().manual_seed(poses.seeds[-1])
        hardness = (_SAFE_MARGIN - self.margins).clamp(0, _SAFE_MARGIN) / _SAFE_MARGIN
        if torch.rand((), generator=generator) >= hardness.sum():
            return poses, None
        chosen = int(hardness.multinomial(1, generator=generator))
        jitter = _JITTER * torch.randn(self.shares.shape[1], generator=generator)
        near = (self.shares[chosen] + (jitter / 2 if self.stubborn else jitter)).clamp(0, 1)
        if self.stubborn:
            near = near.where(
                torch.rand(len(near), generator=generator) > _REDRAWN, poses.shares[-1]
            )
        return Poses(poses.scene, torch.cat([poses.shares[:-1], near[None]]), poses.seeds), chosen

    def note(self, poses: Poses, margins: Tensor, revisited: int | None) -> None:
        """Remember the latest poses that were not safely won."""
        known = torch.cat([self.margins, margins])
        if revisited is not None:
            known[revisited] += _CREDIT if self.stubborn else torch.inf
        keep = known < _SAFE_MARGIN
        self.shares = torch.cat([self.shares, poses.shares])[keep][-_REMEMBERED:]
        self.margins = known[keep][-_REMEMBERED:]
