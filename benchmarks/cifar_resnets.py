"""He et al.'s CIFAR-10 ResNets, laid out to take Yerlan Idelbayev's weights.

anyview attack cifar10 --model benchmarks/cifar_resnets.py:resnet20@resnet20.safetensors
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.padding = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(features)))))
        if self.padding:
            features = functional.pad(features[..., ::2, ::2], (0, 0, 0, 0, *[self.padding] * 2))
        return functional.relu(change + features)


class ResNet(nn.Module):
    """Takes images in [0, 1]."""

    def __init__(self, blocks: int) -> None:
        super().__init__()
        for name, values in (("mean", (0.485, 0.456, 0.406)), ("std", (0.229, 0.224, 0.225))):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)
        self.conv1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(inputs, width), *(Block(width, width) for _ in range(blocks - 1)))
            for inputs, width in ((16, 16), (16, 32), (32, 64))
        )
        self.linear = nn.Linear(64, 10)

    def forward(self, images: Tensor) -> Tensor:
        features = functional.relu(self.bn1(self.conv1((images - self.mean) / self.std)))
        return self.linear(self.layer3(self.layer2(self.layer1(features))).mean((2, 3)))


def resnet20() -> nn.Module:
    return ResNet(3).eval()


def resnet56() -> nn.Module:
    return ResNet(9).eval()
