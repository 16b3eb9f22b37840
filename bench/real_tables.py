"""The public tables on which `auto` meets boosted trees, and their splits."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from bench.runs import DATA


@dataclass(frozen=True)
class Table:
    files: tuple[str, ...]
    target: str
    task: str

    def split(self, seed: int, folder: Path) -> tuple[Path, Path]:
        """Writes four fifths of the rows to train on and the rest to test on, as Parquet files."""
        rows = pd.concat([self._read(DATA / file) for file in self.files], ignore_index=True)
        rows = rows.drop(columns="rownames", errors="ignore").rename(
            columns={self.target: "target"}
        )
        classes = rows["target"] if self.task == "classification" else None
        parts = train_test_split(rows, test_size=0.2, random_state=seed, stratify=classes)
        train, test = folder / "train.parquet", folder / "test.parquet"
        for part, path in zip(parts, (train, test), strict=True):
            part.to_parquet(path, index=False)
        return train, test

    def _read(self, path: Path) -> pd.DataFrame:
        if path.parent.name != "adult":
            return pd.read_csv(path, sep="\t" if ".tsv" in path.suffixes else ",")
        names = [f"c{number}" for number in range(1, 16)]
        rows = pd.read_csv(path, names=names, comment="|", skipinitialspace=True)
        return rows.assign(c15=rows["c15"].str.rstrip("."))


TABLES = {
    "california": Table(("tables/california.tsv.gz",), "target", "regression"),
    "pol": Table(("tables/pol.tsv.gz",), "target", "regression"),
    "diamonds": Table(("tables/diamonds.csv.gz",), "price", "regression"),
    "concrete": Table(("tables/concrete.csv",), "strength", "regression"),
    "phoneme": Table(("tables/phoneme.tsv.gz",), "target", "classification"),
    "bank": Table(("tables/bank.csv.gz",), "deposit", "classification"),
    "letter": Table(("tables/letter.tsv.gz",), "target", "classification"),
    "adult": Table(("adult/adult-train.csv", "adult/adult-test.csv"), "c15", "classification"),
}
