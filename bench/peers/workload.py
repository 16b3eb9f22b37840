"""What the peers share: the data and the model of examples/, as a PyTorch user would make them."""

import argparse
import json
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn

from bench.peers import example_tables, networks


@dataclass
class Workload:
    x: torch.Tensor
    y: torch.Tensor
    model: nn.Module
    epochs: int
    batch_size: int
    lr_gamma: float  # Applied every 100 epochs.

    def optimizers(self) -> tuple[torch.optim.Adam, torch.optim.lr_scheduler.StepLR]:
        adam = torch.optim.Adam(self.model.parameters(), lr=0.001, fused=True)
        return adam, torch.optim.lr_scheduler.StepLR(adam, 100, self.lr_gamma)


def use_one_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)


def perceptron(widths: list[int]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def from_command_line() -> Workload:
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset", choices=[*example_tables.HIDDEN, *networks.ALL])
    parser.add_argument("epochs", type=int)
    parser.add_argument("batch_size", type=int)
    arguments = parser.parse_args()
    use_one_thread()

    if arguments.dataset in networks.ALL:
        model = networks.ALL[arguments.dataset](0.1)
        return Workload(*networks.digits(), model, arguments.epochs, arguments.batch_size, 1.0)
    table = example_tables.load(arguments.dataset)
    x, y, model = torch.tensor(table.x), torch.tensor(table.y), perceptron(table.widths)
    return Workload(x, y, model, arguments.epochs, arguments.batch_size, table.lr_gamma)


def report(fit_seconds: float, steps: int, loss: float) -> None:
    print(json.dumps({"fit": fit_seconds, "steps": steps, "loss": loss}))
