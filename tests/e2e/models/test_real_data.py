"""The example jobs, on the published datasets."""

from io import StringIO
from statistics import median

import numpy as np
import pandas as pd
import pytest
from harness import ROOT, muster, sets

IONOSPHERE = ROOT / "examples/ionosphere.yaml"


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_ionosphere_uses_every_row_in_all_500_epochs_from_a_file_and_a_pipe(data, pool, workers):
    from_file = pool.submit(IONOSPHERE, {"resources.workers": workers})
    from_pipe = pool.submit(
        IONOSPHERE,
        {"resources.workers": workers, "data.train": "-"},
        stdin=(data / "ionosphere.csv").read_text(),
    )
    for run in (from_file, from_pipe):
        assert [
            (e["epoch"], e["num_samples"], e["batch_count"], e["ledger"], e["workers"], e["lr"])
            for e in run.epochs
        ] == [(n + 1, 351, 6, "ok", workers, 0.001 / 2 ** (n // 100)) for n in range(500)]
        assert run.epochs[-1]["train_loss"] < 0.01
    assert from_file.finished["weights_sha256"] == from_pipe.finished["weights_sha256"]


@pytest.mark.unsanitized  # Its 100,000 steps would outlast the client's time limit.
def test_steps_per_epoch_gives_every_epoch_200_batches(data, pool):
    epochs = pool.submit(IONOSPHERE, {"train.steps_per_epoch": 200}).epochs
    assert [(e["batch_count"], e["ledger"]) for e in epochs] == [(200, "ok")] * 500
    assert sum(e["num_samples"] for e in epochs) == 100_000 // 6 * 351 + 4 * 64
    assert epochs[-1]["passes_completed"] == 100_000 // 6


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_losses_agree_on_one_two_and_three_workers_and_both_engines(pool, dropout):
    def losses(workers, engine="fused"):
        job = {"train.epochs": 10, "model.dropout": dropout, "data.validation.fraction": 0.2}
        run = pool.submit(IONOSPHERE, job | {"resources": {"workers": workers, "engine": engine}})
        assert (run.finished["workers"], run.finished["engine"]) == (workers, engine)
        return [e[name] for e in run.epochs for name in ("train_loss", "val_loss")]

    alone = losses(1)
    assert len(alone) == 20
    for other in (losses(2), losses(3), losses(1, "torch"), losses(2, "torch")):
        assert other == pytest.approx(alone, abs=1e-4)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    "resources", [{"workers": 3}, {"threads": 2}, {"engine": "torch"}], ids=str
)
def test_the_same_job_twice_gives_the_same_weights(tmp_path, resources):
    def weights(seed):
        job = {"train.epochs": 5, "model": {"hidden": [200, 200], "dropout": 0.2}}
        flags = sets(job | {"train.seed": seed, "resources": resources})
        run = muster("run", IONOSPHERE, "--json", "--out", tmp_path, *flags)
        return run.finished["weights_sha256"]

    assert weights(0) == weights(0) != weights(1)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("name", "samples", "accuracy"),
    [
        ("covertype", 50_000, 0.85),
        ("digits", 1797, 0.96),
        ("adult", 16_281, 0.85),
        ("penguins", 86, 0.95),
    ],
)
@pytest.mark.unsanitized
def test_reaches_the_reference_accuracy(tmp_path, name, samples, accuracy):
    run = muster("run", ROOT / f"examples/{name}.yaml", "--json", "--out", tmp_path)
    assert run.finished["test"]["num_samples"] == samples
    assert run.finished["test"]["accuracy"] >= accuracy


@pytest.mark.usefixtures("data")
def test_adults_test_labels_are_named_unless_they_are_mapped(pool):
    stderr = pool.submit(ROOT / "examples/adult.yaml", {"data.labels": "null"}, code=2).stderr
    assert 'the label "<=50K." is not one of the job\'s classes' in stderr
    assert "data.labels" in stderr


@pytest.mark.usefixtures("data")
def test_the_rnn_forecasts_two_years_of_air_passengers(pool):
    job = ROOT / "examples/air_passengers.yaml"
    runs = [pool.submit(job, {"train.seed": seed}) for seed in range(5)]
    assert [(e["num_samples"], e["ledger"]) for e in runs[0].epochs] == [(101, "ok")] * 300
    assert median(run.finished["validation"]["mape"] for run in runs) <= 16


@pytest.mark.unsanitized
def test_bitbrains_trains_from_one_glob_and_beats_both_baselines(data, pool):
    job = ROOT / "examples/bitbrains.yaml"
    run = pool.submit(job, {"train.epochs": 4})
    series = run.events("started")[0]["series"]
    assert (series["count"], series["frequency"], series["time_unit"]) == (10, "5min", "s")
    scores = run.finished["test"]
    assert scores["mean_wql"] < min(
        scores[name]["mean_wql"] for name in ("naive", "seasonal_naive")
    )

    source = ["--data", data / "bitbrains/*/*.csv", "--out", "-"]
    rows = pd.read_csv(StringIO(pool.muster("predict", run.finished["job_id"], *source).stdout))
    assert list(rows.groupby("series").size()) == [12] * 10
    assert np.isfinite(rows.drop(columns=["series", "time"])).all(axis=None)
    assert "data.series.id" in pool.submit(job, {"data.series.id": "null"}, code=2).stderr


@pytest.mark.usefixtures("data")
def test_the_baselines_of_m4_hourly_are_the_published_ones(pool):
    job = {"train.epochs": 1, "train.steps_per_epoch": 1, "model.paths": 1}
    scores = pool.submit(ROOT / "examples/m4_hourly.yaml", job).finished["test"]
    assert (scores["num_samples"], scores["points"]) == (414, 414 * 48)
    assert scores["seasonal_naive"]["mase"] == pytest.approx(1.19, abs=0.005)
    assert scores["seasonal_naive"]["mean_wql"] == pytest.approx(0.048, abs=0.0005)
