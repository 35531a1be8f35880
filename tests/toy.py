"""A small, quick classifier with no metadata, for `--model tests/toy.py:network`."""

import torch
from torch import nn

SIZE = 32
CLASSES = 6


def network(seed=0):
    """Random filters whose logits are standardised, so that every class is within reach."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16, momentum=None),
            nn.ReLU(),
            nn.Conv2d(16, 24, 3, stride=2),
            nn.BatchNorm2d(24, momentum=None),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(24, CLASSES),
            nn.BatchNorm1d(CLASSES, momentum=None),
        )
        nn.init.constant_(model[-1].weight, 4)
        model[0].weight.data -= model[0].weight.data.mean((2, 3), keepdim=True)
        model(0.5 + 0.2 * torch.rand(64, 1, 1, 1) * torch.randn(64, 3, SIZE, SIZE))
    return model.eval()


def picture(height=SIZE, width=SIZE, seed=0):
    """Smooth colours in [0.25, 0.75], as uint8 [3, height, width]."""
    coarse = torch.rand(1, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    smooth = nn.functional.interpolate(coarse, (height, width), mode="bilinear")[0]
    return (64 + 127 * smooth).byte()
