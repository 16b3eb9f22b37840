"""Built-in models give on a device what they give on the CPU."""

import numpy as np
import pandas as pd
import pytest
from harness import ONE_WORKER, write_job
from series import forecast, hourly, notices, series_job
from stand_in import ON_CPU, ON_DEVICE, losses

HELD_OUT = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}


def shop_job(folder, **model):
    """Its columns are a number with gaps, a one-hot category and an embedded one."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"price": random.normal(size=600), "size": random.choice([*"SML"], 600)})
    rows["shop"] = [f"s{n % 120}" for n in range(600)]
    rows["sold"] = np.where((rows["price"] > 0) ^ (rows["size"] == "M"), "yes", "no")
    rows.loc[::17, "price"] = None
    rows.to_csv(folder / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": "sold", **HELD_OUT}
    train = {"epochs": 3, "batch_size": 50, "clip_norm": 1, "scheduler": "cosine"}
    return write_job(folder, data=data, model=model, train=train, resources=ONE_WORKER)


@pytest.mark.parametrize(
    "model", [{"type": "linear"}, {"type": "mlp", "hidden": [16, 8], "dropout": 0.2}], ids=str
)
def test_a_table_model_trains_scores_and_predicts(device_pool, tmp_path, model):
    job = shop_job(tmp_path, **model)
    want = device_pool.submit(job, ON_CPU)
    for workers in (1, 2):
        got = device_pool.submit(job, ON_DEVICE | {"resources.workers": workers})
        assert losses(got) == pytest.approx(losses(want), rel=1e-4)
        assert "plain, slower steps" not in notices(got)

    def apply(device):
        flags = [got.finished["job_id"], "--data", tmp_path / "rows.csv", "--json"]
        flags += ["--set", f"resources.device={device}"]
        scored = device_pool.muster("evaluate", *flags).finished
        device_pool.muster("predict", *flags, "--out", tmp_path / f"{device}.csv")
        assert scored["device"] == device
        return [scored["test"]["loss"], *pd.read_csv(tmp_path / f"{device}.csv")["p_yes"]]

    assert apply("cuda") == pytest.approx(apply("cpu"), abs=1e-5)


@pytest.mark.parametrize(
    "model", [{"type": "deepar"}, {"type": "rnn", "cell": "gru"}], ids=lambda each: each["type"]
)
def test_a_forecaster_trains_and_forecasts(device_pool, tmp_path, model):
    job = series_job(tmp_path, hourly(), model=model, validation={"last": 6})
    want, got = device_pool.submit(job, ON_CPU), device_pool.submit(job, ON_DEVICE)
    assert losses(got) == pytest.approx(losses(want), rel=1e-3)
    assert "plain, slower steps" not in notices(got)
    ours, theirs = (
        forecast(device_pool, got, tmp_path / "series.csv", on) for on in (ON_DEVICE, ON_CPU)
    )
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)


def test_a_forecaster_stays_in_float32_where_bf16_would_be_slow(device_pool, tmp_path):
    job = series_job(tmp_path, hourly())
    exact = device_pool.submit(job, ON_DEVICE)
    asked = device_pool.submit(job, ON_DEVICE | {"train.precision": "bf16"})
    assert asked.finished["weights_sha256"] == exact.finished["weights_sha256"]
    assert "trains in float32" in notices(asked)
