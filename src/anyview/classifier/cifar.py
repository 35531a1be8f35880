"""The two CIFAR-10 architectures of the transfer study."""

from typing import Any

import timm
import torch
from torch import nn

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2023, 0.1994, 0.2010)


def resnet18_cifar10() -> nn.Module:
    model: Any = timm.create_model("resnet18", num_classes=len(CLASSES))
    model.conv1 = nn.Conv2d(3, 64, kernel_size=3, padding=1, bias=False)
    model.maxpool = nn.Identity()
    return _with_cifar_metadata(model)


def vgg16_bn_cifar10() -> nn.Module:
    # The meta device skips allocating the 120 million ImageNet head weights that go unused.
    with torch.device("meta"):
        model: Any = timm.create_model("vgg16_bn", num_classes=len(CLASSES))
        model.pre_logits = nn.Identity()
        model.head.fc = nn.Linear(512, len(CLASSES))
    model.to_empty(device="cpu")
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear):
            layer.reset_parameters()
    return _with_cifar_metadata(model)


def _with_cifar_metadata(model: Any) -> nn.Module:
    """Replace the ImageNet preprocessing and labels that timm attaches."""
    model.pretrained_cfg = model.default_cfg = model.pretrained_cfg | {
        "input_size": (3, 32, 32),
        "mean": MEAN,
        "std": STD,
        "crop_pct": None,
        "num_classes": len(CLASSES),
        "label_names": CLASSES,
    }
    return model


ARCHITECTURES = {"resnet18_cifar10": resnet18_cifar10, "vgg16_bn_cifar10": vgg16_bn_cifar10}
