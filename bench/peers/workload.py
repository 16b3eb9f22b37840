"""What the peers share: the data and the model of examples/, as a PyTorch user would make them."""

import argparse
import json
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from torch import nn

from bench.peers import networks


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
    parser.add_argument("dataset", choices=["ionosphere", "covertype", *networks.ALL])
    parser.add_argument("epochs", type=int)
    parser.add_argument("batch_size", type=int)
    arguments = parser.parse_args()
    use_one_thread()

    if arguments.dataset in networks.ALL:
        model = networks.ALL[arguments.dataset](0.1)
        return Workload(*networks.digits(), model, arguments.epochs, arguments.batch_size, 1.0)
    data = Path(os.environ["MUSTER_DATA_DIR"])
    if arguments.dataset == "ionosphere":
        table = pd.read_csv(data / "ionosphere.csv", header=None)
        categorical, hidden, lr_gamma = [], [64, 64], 0.5
    else:
        parts = ("validate", "serving")
        table = pd.concat(pd.read_csv(data / f"covertype/covertype_{part}.csv") for part in parts)
        categorical, hidden, lr_gamma = ["Wilderness_Area", "Soil_Type"], [256, 256], 1.0
    labels, classes = pd.factorize(table.pop(table.columns[-1]), sort=True)
    numbers = table.columns.difference(categorical)
    table[numbers] = (table[numbers] - table[numbers].mean()) / table[numbers].std().replace(0, 1)
    x = torch.tensor(pd.get_dummies(table, columns=categorical).to_numpy("float32")).contiguous()

    model = perceptron([x.shape[1], *hidden, len(classes)])
    return Workload(
        x, torch.tensor(labels), model, arguments.epochs, arguments.batch_size, lr_gamma
    )


def report(fit_seconds: float, steps: int, loss: float) -> None:
    print(json.dumps({"fit": fit_seconds, "steps": steps, "loss": loss}))
