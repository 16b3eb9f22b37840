"""Jobs whose matrices are large enough for a low-rank exchange to compress."""

import torch
from harness import line_job
from torch import nn
from torch_files import tensor_job

TWO = {"resources.workers": 2}
LOW_RANK = {"type": "low_rank", "rank": 2, "warmup": 0}


def wide_job(folder, **train):
    train = {"epochs": 8, "batch_size": 32, "optimizer": {"type": "sgd", "lr": 0.02}} | train
    return line_job(folder, 200, model={"hidden": [48, 48, 48], "activation": "tanh"}, train=train)


class Branches(nn.Module):
    """It has a convolution, running statistics, and a layer that it never uses."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Linear(40, 40)
        self.body = nn.Sequential(
            nn.Conv2d(4, 24, 3), nn.BatchNorm2d(24), nn.Tanh(), nn.Flatten(), nn.Linear(96, 12)
        )

    def forward(self, x):
        return self.body(x)


def users_job(folder, **train):
    torch.manual_seed(0)
    model, x = Branches(), torch.randn(96, 4, 4, 4)
    train = {"epochs": 12, "batch_size": 32, "optimizer": {"type": "sgd", "lr": 0.1}} | train
    labels = x.flatten(1)[:, :12].argmax(1)
    return model, tensor_job(folder, model, x, labels, form="script", train=train)
