"""The tables of examples/ as arrays, with the perceptrons that the benchmarks train on them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

HIDDEN = {"ionosphere": [64, 64], "covertype": [256, 256], "digits": [2048, 2048]}


@dataclass
class Table:
    x: NDArray[np.float32]
    y: NDArray[np.int64]
    widths: list[int]
    lr_gamma: float  # Applied every 100 epochs.


def load(name: str) -> Table:
    data, categorical = Path(os.environ["MUSTER_DATA_DIR"]), []
    if name == "covertype":
        parts = ("validate", "serving")
        table = pd.concat(pd.read_csv(data / f"covertype/covertype_{part}.csv") for part in parts)
        categorical = ["Wilderness_Area", "Soil_Type"]
    else:
        file = "ionosphere.csv" if name == "ionosphere" else "digits/optdigits.tra"
        table = pd.read_csv(data / file, header=None)
    labels, classes = pd.factorize(table.pop(table.columns[-1]), sort=True)
    numbers = table.columns.difference(categorical)
    table[numbers] = (table[numbers] - table[numbers].mean()) / table[numbers].std().replace(0, 1)
    x = np.ascontiguousarray(pd.get_dummies(table, columns=categorical).to_numpy("float32"))
    widths = [x.shape[1], *HIDDEN[name], len(classes)]
    return Table(x, labels, widths, 0.5 if name == "ionosphere" else 1)
