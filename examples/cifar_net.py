"""Saves the small CNN that cifar.yaml trains, as net.pt2 in the current folder."""

import torch
from torch import nn


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 10))


def save(net: nn.Module, path: str, side: int = 32) -> None:
    example = (torch.zeros(4, 3, side, side),)
    program = torch.export.export(net, example, dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, path)


if __name__ == "__main__":
    save(network(), "net.pt2")
