"""Classes that a model switches off, by setting their logits to -100, -1e9 or the like."""

import torch
from torch import Tensor

_LEAST_GAP = 20.0  # nats
_LEAST_SHARE = 2 / 3  # of the whole range of the logits


def in_play(logits: Tensor) -> Tensor:
    """[N, classes] bool: those above any gap that dwarfs the differences on both sides of it."""
    ranked = logits.detach().sort(descending=True).values
    typical = ranked.cpu().double().mean(0)
    count = max(2, int(typical.isfinite().sum()))
    while count > 2:
        gap, place = (typical[1 : count - 1] - typical[2:count]).max(0)
        if gap < max(_LEAST_GAP, _LEAST_SHARE * float(typical[0] - typical[count - 1])):
            break
        count = int(place) + 2
    return logits >= ranked[:, count - 1 : count]


def switched_off(logits: Tensor) -> frozenset[int]:
    """Empty unless they are the same for every picture: a top-5 output rules nothing out."""
    playing = in_play(logits)
    fixed = torch.equal(playing.all(0), playing.any(0))
    return frozenset((~playing[0]).nonzero().flatten().tolist() if fixed else ())
