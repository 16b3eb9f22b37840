"""Made-up tables, jobs on them, and their predictions."""

import io
import json

import numpy as np
import pandas as pd
from harness import ONE_WORKER, write_job

FAST = {"epochs": 30, "optimizer": {"lr": 0.01}}


def line_table(rows=400, seed=0):
    x = np.random.default_rng(seed).uniform(0, 10, rows).round(2)
    return pd.DataFrame({"x": x, "y": 2 * x + 1})


def sorted_coin_flips(rows=600, seed=0):
    """Labels that nothing but the order of the rows tells."""
    noise = np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame({"x": noise, "y": np.repeat(["heads", "tails"], rows // 2)})


def table_job(folder, train="rows.csv", *, model=None, fit=None, **data):
    data = {"train": train, "target": "y"} | data
    model, train = model or {"type": "mlp"}, FAST | (fit or {})
    return write_job(folder, data=data, model=model, train=train, resources=ONE_WORKER)


def source_text(source):
    return json.dumps(source, default=str) if isinstance(source, dict) else source


def predictions(pool, trained, source, *flags):
    job_id = trained.finished["job_id"]
    done = pool.muster("predict", job_id, "--data", source_text(source), "--out", "-", *flags)
    return pd.read_csv(io.StringIO(done.stdout), converters={"prediction": str})


def predicted_numbers(pool, trained, source):
    return predictions(pool, trained, source).prediction.astype(float).tolist()


def weights(outcome):
    return outcome.finished["weights_sha256"]
