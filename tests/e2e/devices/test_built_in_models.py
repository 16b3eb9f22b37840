"""Built-in models give on a device what they give on the CPU."""

import numpy as np
import pandas as pd
import pytest
from device_workers import KIND, ON_CPU, ON_DEVICE, losses
from harness import ONE_WORKER, sets, write_job
from series import forecast, hourly, notices, series_job

HELD_OUT = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}
MLP = {"hidden": [16, 8], "dropout": 0.2}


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


@pytest.mark.parametrize("name", ["linear", "mlp", "tabular", "rnn", "deepar", "direct"])
def test_its_losses_are_the_cpus_with_and_without_graphs(
    device_pool, graphless_pool, tmp_path, name
):
    if name in ("rnn", "deepar", "direct"):
        job = series_job(tmp_path, hourly(), model={"type": name}, validation={"last": 6})
    else:
        job = shop_job(tmp_path, **({"type": name} | ({} if name == "linear" else MLP)))
    want = losses(device_pool.submit(job, ON_CPU))
    for pool in (device_pool, graphless_pool):
        for precision, tolerance in [("float32", 1e-3), ("bf16", 0.05)]:
            got = pool.submit(job, ON_DEVICE | {"train.precision": precision})
            assert losses(got) == pytest.approx(want, rel=tolerance), precision
            assert "slower" not in notices(got)


def test_auto_searches_series_on_the_device_and_its_ensemble_forecasts_there(device_pool, tmp_path):
    model = {"type": "auto", "hidden": None}
    job = series_job(tmp_path, hourly(), model=model, test={"last": 6})
    run = device_pool.submit(job, ON_DEVICE | {"search.trials": 3})
    assert {trial["state"] for trial in run.events("trial")} == {"complete"}
    got, want = (
        forecast(device_pool, run, tmp_path / "series.csv", on) for on in (ON_DEVICE, ON_CPU)
    )
    assert list(got["mean"]) == pytest.approx(list(want["mean"]), rel=1e-2)


@pytest.mark.parametrize(
    "keys",
    [
        {"train.label_smoothing": 0.1, "train.optimizer.type": "adamw"},
        {"data.target": "[cheap, large]", "train.scheduler": "one_cycle"},
        {"train.optimizer": "{type: sgd, lr: 0.1, momentum: 0.9, nesterov: true}"},
    ],
)
def test_groups_averages_and_other_losses_are_the_cpus(device_pool, graphless_pool, tmp_path, keys):
    job = shop_job(tmp_path, **MLP)
    rows = pd.read_csv(tmp_path / "rows.csv")
    labels = {"cheap": (rows["price"] < 0) * 1, "large": (rows["size"] == "L") * 1}
    rows.assign(**labels).to_csv(tmp_path / "rows.csv", index=False)
    groups = "[{match: 'layers.0.*', lr: 0.02}, {match: '*.bias', weight_decay: 0.5}]"
    keys = keys | {"train.optimizer.groups": groups, "train.ema": 0.9, "train.keep_best": "f1"}
    want = device_pool.submit(job, keys | ON_CPU)
    for pool in (device_pool, graphless_pool):
        got = pool.submit(job, keys | ON_DEVICE)
        assert losses(got) == pytest.approx(losses(want), rel=1e-3)
        assert got.finished["test"]["loss"] == pytest.approx(want.finished["test"]["loss"], 1e-3)
        assert "slower" not in notices(got)


def test_a_table_model_trains_on_two_workers_scores_and_predicts(device_pool, tmp_path):
    job = shop_job(tmp_path, **MLP)
    got = device_pool.submit(job, ON_DEVICE | {"resources.workers": 2})
    assert losses(got) == pytest.approx(losses(device_pool.submit(job, ON_CPU)), rel=1e-4)

    def apply(overrides):
        flags = [
            got.finished["job_id"],
            "--data",
            tmp_path / "rows.csv",
            "--json",
            *sets(overrides),
        ]
        scored = device_pool.muster("evaluate", *flags).finished
        out = tmp_path / f"{scored['engine']}.csv"
        device_pool.muster("predict", *flags, "--out", out)
        return scored["device"], [scored["test"]["loss"], *pd.read_csv(out)["p_yes"]]

    assert apply(ON_DEVICE) == (KIND, pytest.approx(apply(ON_CPU)[1], abs=1e-5))


@pytest.mark.parametrize(
    "model", [{"type": "deepar"}, {"type": "rnn", "cell": "gru"}], ids=lambda each: each["type"]
)
def test_a_forecaster_forecasts_as_on_the_cpu(device_pool, tmp_path, model):
    got = device_pool.submit(series_job(tmp_path, hourly(), model=model), ON_DEVICE)
    ours, theirs = (
        forecast(device_pool, got, tmp_path / "series.csv", on) for on in (ON_DEVICE, ON_CPU)
    )
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)


@pytest.mark.stand_in
def test_a_forecaster_stays_in_float32_where_bf16_would_be_slow(device_pool, tmp_path):
    job = series_job(tmp_path, hourly())
    exact = device_pool.submit(job, ON_DEVICE)
    asked = device_pool.submit(job, ON_DEVICE | {"train.precision": "bf16"})
    assert asked.finished["weights_sha256"] == exact.finished["weights_sha256"]
    assert "trains in float32" in notices(asked)


def test_a_searchs_trials_score_as_on_the_cpu(device_pool, tmp_path):
    job = shop_job(tmp_path, type="tabular", **MLP)
    search = {"train.optimizer.lr": "{log: [0.01, 0.1]}", "search": "{trials: 4, ensemble: true}"}
    on_cpu, on_device = (device_pool.submit(job, search | where) for where in (ON_CPU, ON_DEVICE))
    assert on_device.finished["device"] == KIND
    want, got = ([trial["score"] for trial in run.events("trial")] for run in (on_cpu, on_device))
    assert got == pytest.approx(want, rel=0.02)
