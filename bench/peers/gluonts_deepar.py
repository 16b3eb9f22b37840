"""GluonTS's DeepAR at its best: short series, cached, with several windows from each visit."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import lightning
import pandas as pd
from gluonts.torch import DeepAREstimator
from gluonts.transform import ExpectedNumInstanceSampler

from bench.peers import quiet_lightning, workload

DATA = Path(os.environ["MUSTER_DATA_DIR"])
Entry = dict[str, Any]


class Clock(quiet_lightning.Clock, lightning.Callback):
    pass


def bitbrains_file(path: Path) -> Entry:
    """Without the covariates that Muster's job has, which would only slow it."""
    table = pd.read_csv(path, sep=";", skipinitialspace=True).rename(columns=str.strip)
    table.index = pd.to_datetime(table["Timestamp [ms]"], unit="s")
    target = table["CPU usage [MHZ]"].resample("5min").mean()
    return {"start": pd.Period(target.index[0], "5min"), "target": target.to_numpy("float32")}


def train(series: list[Entry], steps: int, callbacks: list[Clock], **model: Any) -> Any:  # noqa: ANN401
    sampler = ExpectedNumInstanceSampler(num_instances=8, min_future=model["prediction_length"])
    with tempfile.TemporaryDirectory() as folder:
        settings = {"max_epochs": 1, "default_root_dir": folder, "callbacks": callbacks}
        estimator = DeepAREstimator(
            num_batches_per_epoch=steps,
            train_sampler=sampler,
            trainer_kwargs=quiet_lightning.SETTINGS | settings,
            **model,
        )
        return estimator.train(series, cache_data=True)


def bitbrains(steps: int) -> None:
    series = [bitbrains_file(path) for path in sorted(DATA.glob("bitbrains/*/*.csv"))]
    model = {"freq": "5min", "prediction_length": 12, "context_length": 24, "batch_size": 64}
    train(series, steps, [Clock()], **model)


def m4_forecast(steps: int) -> None:
    table = pd.read_csv(DATA / "m4/Hourly-train.csv", index_col=0)
    start = pd.Period("2000-01-01", "h")
    series = [
        {"start": start, "target": row.dropna().to_numpy("float32")} for _, row in table.iterrows()
    ]
    predictor = train(series, steps, [], freq="h", prediction_length=48)
    began = time.perf_counter()
    rows = [
        [forecast.mean, *map(forecast.quantile, (0.1, 0.5, 0.9))]
        for forecast in predictor.predict(series, num_samples=100)
    ]
    workload.report(time.perf_counter() - began, len(rows), float("nan"))


def main() -> None:
    workloads = {function.__name__: function for function in (bitbrains, m4_forecast)}
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=list(workloads))
    parser.add_argument("steps", type=int)
    arguments = parser.parse_args()
    workload.use_one_thread()
    workloads[arguments.workload](arguments.steps)


if __name__ == "__main__":
    main()
