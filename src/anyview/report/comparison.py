"""Before, after and their difference, small enough for a page."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from anyview.colour import to_bytes
from anyview.report.pages import picture_uri
from anyview.subject.picture import shrink

LONGEST_SIDE = 1024
_MOST_LOSSLESS_PIXELS = 512 * 512
_FACTORS = (1, 2, 3, 4, 5, 8, 10, 15, 20, 30, 50, 100)
_UNCLIPPED_SHARE = 0.99


@dataclass(frozen=True)
class Comparison:
    pictures: tuple[Tensor, Tensor, Tensor]  # uint8 [3, h, w]: original, adversarial, difference
    factor: int  # by which the difference is amplified about mid-grey
    full_size: tuple[int, int]

    @classmethod
    def of(cls, original: Tensor, adversarial: Tensor, full_size: tuple[int, int]) -> Self:
        """From floats [3, h, w], so that rounding to 8 bits is not amplified too."""
        difference = adversarial - original
        factor = _amplification(difference)
        before, after = to_bytes(original), to_bytes(adversarial)
        return cls((before, after, to_bytes(0.5 + factor * difference)), factor, full_size)

    @classmethod
    def of_pixels(cls, original: Tensor, adversarial: Tensor) -> Self:
        """From uint8 [3, H, W] of any size."""
        full_size = original.shape[1], original.shape[2]
        size = fitted(full_size)
        return cls.of(
            shrink(original.cpu(), size)[0], shrink(adversarial.cpu(), size)[0], full_size
        )

    @property
    def shrunk(self) -> bool:
        return self.pictures[0].shape[1:] != self.full_size

    @property
    def lossless(self) -> bool:
        return self.pictures[0][0].numel() <= _MOST_LOSSLESS_PIXELS

    def uris(self) -> list[str]:
        return [picture_uri(p, LONGEST_SIDE, lossless=self.lossless) for p in self.pictures]


def fitted(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _amplification(difference: Tensor) -> int:
    """The largest round factor that clips little of what changed, however small that part is."""
    changes = difference[difference.abs() > 0.1 / 255].abs()
    if not len(changes):
        return 1
    changes = changes[:: 1 + len(changes) // 100_000]
    large = changes.quantile(_UNCLIPPED_SHARE).item()
    return max((factor for factor in _FACTORS if factor * large <= 0.5), default=1)
