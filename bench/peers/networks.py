"""Models as users bring them, each on the 8x8 digits."""

import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from torch import nn


def mlp(dropout: float, hidden: int = 64) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(64, hidden),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, 10),
    )


def cnn(dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(512, 10),
    )


class Encoder(nn.Module):
    """An image's rows are its tokens."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(8, 32)
        self.positions = nn.Parameter(0.1 * torch.randn(8, 32))
        layer = nn.TransformerEncoderLayer(32, 4, 64, dropout, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(32, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(
            self.encoder(self.embed(image.squeeze(1)) + self.positions).mean(1)
        )
        return logits


class Recurrent(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(8, 32, num_layers=2, dropout=dropout, batch_first=True)
        self.head = nn.Linear(32, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(image.squeeze(1))
        logits: torch.Tensor = self.head(states[:, -1])
        return logits


# Each takes its rate of dropout.
SMALL: dict[str, Callable[[float], nn.Module]] = {
    "mlp": mlp,
    "cnn": cnn,
    "transformer": Encoder,
    "lstm": Recurrent,
}
ALL = SMALL | {"wide_mlp": lambda dropout: mlp(dropout, 2048)}


def digits(part: str = "tra") -> tuple[torch.Tensor, torch.Tensor]:
    path = Path(os.environ["MUSTER_DATA_DIR"]) / f"digits/optdigits.{part}"
    table = torch.tensor(pd.read_csv(path, header=None).to_numpy())
    return (table[:, :64] / 16).reshape(-1, 1, 8, 8).contiguous(), table[:, 64].contiguous()
