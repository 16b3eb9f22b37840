"""`model: auto` on series."""

import json

import numpy as np
import pandas as pd
import pytest
from harness import write_job
from search_jobs import standings
from series import DECILES, HORIZON, ROLES, forecast, hourly, notices, with_covariates

AUTO = {"type": "auto", "prediction_length": HORIZON}


def auto_job(folder, table, trials=4, model=AUTO, train=None, **data):
    table.to_csv(folder / "series.csv", index=False)
    data = {"train": "series.csv", "target": "y", "series": {"id": "id", "time": "time"}} | data
    train = {"epochs": 1, "steps_per_epoch": 30} if train is None else train
    return write_job(folder, data=data, model=model, train=train, search={"trials": trials})


def test_its_folder_is_one_model_whose_forecasts_give_its_test_scores(pool, tmp_path):
    table, out = hourly((900, 280, 200)), tmp_path / "out"
    run = pool.submit(auto_job(tmp_path, table, train={}, test={"last": HORIZON}), {}, "--out", out)
    trials, finished = run.events("trial"), run.finished
    assert {trial["settings"]["model.type"] for trial in trials} == {"direct", "deepar"}
    assert {trial["ledger"] for trial in trials} == {"ok"}
    assert sum(member["share"] for member in finished["search"]["members"]) == pytest.approx(1)
    assert finished["validation"]["coverage"] == pytest.approx(0.8, abs=0.04)
    assert finished["test"]["mean_wql"] < finished["test"]["seasonal_naive"]["mean_wql"]

    held_out = table.groupby("id").tail(HORIZON)
    table.drop(held_out.index).to_csv(tmp_path / "past.csv", index=False)
    got = forecast(pool, run, tmp_path / "past.csv", {"model.quantiles": str(DECILES)})
    over = held_out[["y"]].to_numpy() - got.iloc[:, 3:].to_numpy()
    loss = 2 * (over * (np.array(DECILES) - (over < 0))).mean(1).sum() / held_out.y.sum()
    assert finished["test"]["mean_wql"] == pytest.approx(loss, rel=1e-4)
    data = ["--data", tmp_path / "series.csv", "--last", HORIZON]
    again = pool.muster("evaluate", out, *data, "--json").finished
    assert again["test"]["mean_wql"] == pytest.approx(loss, rel=1e-4)

    report = (out / "report.html").read_text()
    for part in ("Error by horizon", "80% interval", "The worst series", "weight", "calibrate"):
        assert part in report
    assert pool.submit(out / "best.yaml").finished["test"]["num_samples"] == 3


def test_only_the_values_that_it_may_see_change_its_model(pool, tmp_path):
    table = with_covariates(hourly((150, 140, 130)))
    table.loc[40:45, "y"] = None

    def result(rows, workers=1):
        job = auto_job(tmp_path, rows, test={"last": 12}, **ROLES)
        run = pool.submit(job, {"resources.workers": workers})
        return standings(run), run.finished["search"]["interval_factor"]

    want = result(table)
    from_end = table.groupby("id").cumcount(ascending=False)
    changed = table.assign(
        y=table.y.mask(from_end < 12, -1e6), load=table.load.mask(from_end < 12, 9)
    )
    assert result(changed, workers=2) == want
    # No forecast of the validation reads a past covariate within its last step.
    assert result(table.assign(load=table.load.mask(from_end == 12, 1e6))) == want
    assert result(table.assign(y=table.y.mask(from_end == 12, 5))) != want


def test_it_learns_from_the_validation_time_unless_that_is_tested(pool, tmp_path):
    table = hourly((900,))
    table[["open", "sale"]] = np.random.default_rng(0).integers(2, size=(900, 2))
    table["y"] += 40 * table.open + 15 * table.sale * (table.index >= 200)  # Only later on.
    model = {"type": "direct", "prediction_length": HORIZON, "context_length": 8}
    held_out = {"validation": {"last": 600}, "test": {"last": 100}}
    job = auto_job(
        tmp_path, table, 1, model, {"epochs": 100}, future_covariates=["open", "sale"], **held_out
    )
    finished = pool.submit(job, {"search.ensemble": True}).finished
    assert finished["test"]["nd"] < finished["validation"]["nd"] * 0.7

    table[400:].to_csv(tmp_path / "later.csv", index=False)
    job = auto_job(tmp_path, table[:400], 1, validation="later.csv", test="later.csv")
    run = pool.submit(job, {}, "--out", tmp_path / "out")
    assert "the model is not trained on that time" in notices(run)
    until = json.loads((tmp_path / "out/model.json").read_text())["series"]["trained_until"]
    assert pd.Timestamp(until, unit="s") == table.time[399]


def test_a_series_that_repeats_exactly_is_left_to_the_seasonal_naive_forecast(pool, tmp_path):
    table = hourly((200,)).assign(y=np.resize(np.random.default_rng(0).normal(size=24), 200))
    run = pool.submit(auto_job(tmp_path, table, 1, test={"last": 24}))
    finished = run.finished
    assert [member["type"] for member in finished["search"]["members"]] == ["seasonal_naive"]
    assert finished["test"]["mean_wql"] == pytest.approx(0, abs=1e-9)
    got = forecast(pool, run, tmp_path / "series.csv")
    assert list(got["mean"]) == pytest.approx(list(table.y[-24:][:HORIZON]))


def test_a_validation_of_zeros_still_gives_a_model(pool, tmp_path):
    run = pool.submit(auto_job(tmp_path, hourly((100,)).assign(y=0), 2))
    assert (forecast(pool, run, tmp_path / "series.csv")["q0.9"] == 0).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "auto"}, "model.prediction_length: is required"),
        ({"model.hidden": 8}, "model.hidden: applies only to type: rnn, deepar or direct"),
        ({"search.metric": "loss"}, "choose mean_wql, nd, mase or mape"),
        ({"search.folds": 3}, "search.folds: applies only to the built-in models for tables"),
        ({"model.seasonal_lags": "[500]"}, "500 reaches beyond the longest training series"),
    ],
)
def test_a_mistake_is_named(pool, tmp_path, keys, message):
    assert message in pool.submit(auto_job(tmp_path, hourly()), keys, code=2).stderr
