"""Made-up series, and jobs on them."""

import numpy as np
import pandas as pd
from harness import ONE_WORKER, sets, write_job

HORIZON = 6
DEEPAR = {"type": "deepar", "prediction_length": HORIZON, "context_length": 12, "hidden": 8}
DECILES = [level / 10 for level in range(1, 10)]
BRIEF = {"epochs": 2, "steps_per_epoch": 5, "batch_size": 16}


def hourly(lengths=(120, 100, 90), seed=0):
    """A long table of daily waves, each series ten times the size of the one before."""
    random = np.random.default_rng(seed)
    parts = []
    for number, length in enumerate(lengths):
        wave = 10 + 4 * np.sin(np.arange(length) * np.pi / 12) + random.normal(0, 0.3, length)
        times = pd.date_range("2024-01-01", periods=length, freq="h")
        values = np.round(wave * 10**number, 3)
        parts.append(pd.DataFrame({"id": f"s{number}", "time": times, "y": values}))
    return pd.concat(parts, ignore_index=True)


ROLES = {"past_covariates": ["load"], "future_covariates": ["day"], "static": ["id", "size"]}


def with_covariates(table):
    """Adds the columns of ROLES."""
    load = table.y.shift(-2).where(table.index % 17 > 0)
    return table.assign(load=load, day=table.time.dt.day_name(), size=table.id.str[1:].astype(int))


def series_job(folder, table=None, *, model=None, train=None, **data):
    """A job on series.csv. A key that is given as None is left out."""
    if table is not None:
        table.to_csv(folder / "series.csv", index=False)
    data = {"train": "series.csv", "target": "y", "series": {"id": "id", "time": "time"}} | data
    model, train = DEEPAR | (model or {}), BRIEF | (train or {})
    return write_job(folder, data=data, model=model, train=train, resources=ONE_WORKER)


def notices(outcome):
    return "\n".join(event["message"] for event in outcome.events("notice"))


def summary(outcome):
    return outcome.events("started")[0]["series"]


def forecast(pool, trained, source, overrides=None, *flags):
    """The forecasts of a finished job's model, which are left beside `source`."""
    out = source.with_name("forecasts.csv")
    job_id = trained.finished["job_id"]
    pool.muster("predict", job_id, "--data", source, "--out", out, *sets(overrides or {}), *flags)
    return pd.read_csv(out, dtype={"series": str, "time": str}, float_precision="round_trip")
