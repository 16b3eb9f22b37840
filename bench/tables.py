"""Large inputs, made from the real datasets in a folder that the caller removes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from bench.runs import DATA

COVERTYPE_ROWS = 580_000


def covertype_shaped(folder: Path) -> Path:
    """Rows in the original's 55 columns: real ones drawn again, with their ten figures jittered."""
    parts = sorted(DATA.glob("covertype/covertype_*.csv"))
    table = pd.concat(map(pd.read_csv, parts))
    table = table.sample(COVERTYPE_ROWS, replace=True, random_state=0, ignore_index=True)
    labels = table.pop("Cover_Type")
    table = pd.get_dummies(table, columns=["Wilderness_Area", "Soil_Type"], dtype=int)
    table.iloc[:, :10] += np.random.default_rng(0).integers(-2, 3, (COVERTYPE_ROWS, 10))
    path = folder / "covertype.csv"
    table.assign(Cover_Type=labels).to_csv(path, index=False)
    return path


def repeated(small: Path, copies: int) -> Path:
    header, rows = small.read_bytes().split(b"\n", 1)
    path = small.with_stem(f"{small.stem}-{copies}")
    with path.open("wb") as large:
        large.write(header + b"\n")
        large.writelines([rows] * copies)
    return path


def bitbrains_sized(folder: Path) -> str:
    """The trace's 1,500 files and 1.4 GB, as copies of those at hand. Returns their glob."""
    files = sorted(DATA.glob("bitbrains/*/*.csv"))
    for number in range(1500):
        shutil.copy(files[number % len(files)], folder / f"{number}.csv")
    return f"{folder}/*.csv"


def one_long_trace(folder: Path) -> Path:
    """12 million rows of the Bitbrains trace, end to end and five minutes apart, in Parquet."""
    files = sorted(DATA.glob("bitbrains/*/*.csv"))
    table = pd.concat(pd.read_csv(file, sep=";") for file in files).rename(columns=str.strip)
    rows = np.arange(12_000_000)
    table = table.iloc[rows % len(table)].assign(**{"Timestamp [ms]": 1_000_000_200 + 300 * rows})
    path = folder / "trace.parquet"
    table.to_parquet(path, index=False)
    return path
