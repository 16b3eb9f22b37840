"""The commands that a user with a GPU begins with, each on a private cluster."""

import pandas as pd
import pytest
from device_workers import DEVICE, KIND, ON_CPU, ON_DEVICE, REAL_GPU, losses
from harness import line_job, muster, sets

HELD_OUT = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}
# A private cluster has no stand-in, so without a real device these tests take the CPU.
ON_ITS_DEVICE = ON_DEVICE if DEVICE else ON_DEVICE | ON_CPU


def run(job, out, overrides, *flags):
    return muster("run", job, "--json", "--out", out, *sets(overrides), *flags)


def test_run_resume_and_predict_have_stats_in_all_four_stages(tmp_path):
    train = {"epochs": 4, "optimizer": {"type": "sgd", "lr": 0.01}}
    job = line_job(tmp_path, 500, data=HELD_OUT, train=train, resources={"workers": 1})
    want = run(job, tmp_path / "cpu", ON_CPU)
    first = run(job, tmp_path / "out", ON_ITS_DEVICE | {"train.epochs": 2})
    rest = run(job, tmp_path / "out", ON_ITS_DEVICE, "--resume")
    assert losses(rest)[-5:] == pytest.approx(losses(want)[-5:], 1e-3)

    def predict(folder, overrides):
        flags = ["--data", tmp_path / "line.csv", "--out", tmp_path / f"{folder}.csv", "--json"]
        return muster("predict", tmp_path / folder, *flags, *sets(overrides))

    applied = predict("out", ON_ITS_DEVICE)
    predict("cpu", ON_CPU)
    ours, theirs = (pd.read_csv(tmp_path / f"{folder}.csv") for folder in ("out", "cpu"))
    pd.testing.assert_frame_equal(ours, theirs, atol=0.5, rtol=0)

    stats = first.events("device") + applied.events("device")
    assert {event["stage"] for event in stats} == {"fit", "validate", "test", "predict"}
    for event in stats:
        assert ("gpu_percent" in event) == REAL_GPU
        if REAL_GPU:
            assert 0 < event["gpu_memory_bytes"] < event["gpu_total_memory_bytes"]
            assert min(event["gpu_power_watts"], event["gpu_temperature_celsius"]) > 0


def test_auto_takes_a_gpu_for_wide_layers(tmp_path):
    train = {"epochs": 1, "batch_size": 512}
    job = line_job(tmp_path, 2048, model={"hidden": [2048, 2048]}, train=train)
    assert run(job, tmp_path / "out", {}).finished["device"] == (KIND if DEVICE else "cpu")
