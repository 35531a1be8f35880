"""Finding a network's ordinary convolutions, and giving them another way to compute."""

from torch import nn


def plain_convolutions(model: nn.Module) -> list[nn.Conv2d]:
    return [
        layer
        for layer in model.modules()
        if type(layer) is nn.Conv2d
        and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
        and not isinstance(layer.padding, str)
    ]


def recast(layer: nn.Conv2d, kind: type[nn.Conv2d]) -> None:
    """The layer stays itself, with its hooks and whatever else the model reads from it. `kind`
    keeps what it works out from the frozen weights in `plans`."""
    layer.__class__ = kind
    vars(layer)["plans"] = {}
