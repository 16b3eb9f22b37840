"""The forecaster `direct`, a forecaster's default length, and a backtest's breakdown."""

import numpy as np
import pandas as pd
import pytest
from harness import sets
from series import DECILES, HORIZON, ROLES, forecast, hourly, notices, series_job, with_covariates

DIRECT = {"type": "direct", "context_length": None, "hidden": 32}
OWN_LENGTH = {"epochs": None, "steps_per_epoch": None, "batch_size": None}


def direct_job(folder, table, model=None, train=OWN_LENGTH, **data):
    return series_job(folder, table, model=DIRECT | (model or {}), train=train, **data)


def test_its_backtest_and_breakdown_are_those_of_its_forecasts(pool, tmp_path):
    table = hourly()
    series = {"id": "id", "time": "time", "mase_season": 1}
    job = direct_job(tmp_path, table, {"quantiles": DECILES}, series=series, test={"last": HORIZON})
    run = pool.submit(job)
    held_out = table.groupby("id").tail(HORIZON)
    past = table.drop(held_out.index)
    past.to_csv(tmp_path / "past.csv", index=False)
    quantiles = forecast(pool, run, tmp_path / "past.csv").iloc[:, 3:].to_numpy()
    actual = held_out.y.to_numpy().reshape(3, HORIZON)
    over = actual.reshape(-1, 1) - quantiles
    losses = 2 * (over * (np.array(DECILES) - (over < 0))).mean(1).reshape(3, HORIZON)
    usual = past.groupby("id").y.apply(lambda y: y.diff().abs().mean()).to_numpy()
    mase = np.abs(over[:, 4]).reshape(3, HORIZON).mean(1) / usual

    scores, breakdown = run.finished["test"], run.finished["breakdown"]
    assert scores["mean_wql"] == pytest.approx(losses.sum() / actual.sum(), rel=1e-4)
    assert scores["mean_wql"] < 0.05
    assert scores["mase"] == pytest.approx(mase.mean(), rel=1e-4)
    by_horizon = [ahead["mean_wql"] for ahead in breakdown["by_horizon"]]
    assert by_horizon == pytest.approx(losses.sum(0) / actual.sum(0), rel=1e-4)
    worst = breakdown["worst_series"]
    assert [each["series"] for each in worst] == ["s2", "s1", "s0"]
    assert [each["share"] for each in worst] == pytest.approx(
        losses.sum(1)[::-1] / losses.sum(), rel=1e-3
    )
    assert [each["mase"] for each in worst] == pytest.approx(mase[::-1], rel=1e-3)


def test_any_quantiles_are_in_order_for_gaps_and_for_flat_short_and_new_series(pool, tmp_path):
    table = hourly((120, 100, 3)).drop(range(30, 60))
    run = pool.submit(direct_job(tmp_path, table, train={}))
    new = hourly((1, 40, 50)).replace({"s0": "one", "s1": "flat", "s2": "new"})
    new.loc[new.id == "flat", "y"] = 7
    pd.concat([table, new]).to_csv(tmp_path / "all.csv", index=False)
    levels = [0.001, 0.03, 0.25, 0.251, 0.5, 0.97, 0.9999]
    got = forecast(pool, run, tmp_path / "all.csv", {"model.quantiles": str(levels)})
    assert len(got) == 6 * HORIZON
    quantiles = got[[f"q{level}" for level in levels]].to_numpy()
    assert (np.diff(quantiles) >= 0).all()
    assert (quantiles >= 0).all()
    assert got["mean"].between(got["q0.03"], got["q0.97"]).all()


def test_it_copes_with_shocks_that_its_training_data_never_had(pool, tmp_path):
    random, day = np.random.default_rng(0), np.arange(300)

    def table(series):
        times = pd.date_range("2023-01-01", periods=len(day))
        return pd.concat(
            pd.DataFrame({"id": id, "time": times, "y": y}) for id, y in series.items()
        )

    def usual():
        return 100 + 20 * np.sin(day / 7 * 2 * np.pi) + 5 * random.normal(size=len(day))

    model = {"hidden": None, "prediction_length": 14}
    run = pool.submit(direct_job(tmp_path, table({f"s{n}": usual() for n in range(10)}), model))
    shocked = {
        "spiked": np.where(day == 298, 1e6, usual()),
        "launched": np.where(day < 290, 0, usual()),
        "ended": np.where(day < 230, usual(), 0),
        "new": np.where(day < 298, np.nan, 100 + day % 2),
    }
    table(shocked).to_csv(tmp_path / "shocked.csv", index=False)
    got = forecast(pool, run, tmp_path / "shocked.csv").set_index("series")
    assert got["q0.5"]["spiked"].between(60, 150).all()
    assert got["q0.5"]["launched"].mean() == pytest.approx(100, abs=35)
    assert got["q0.5"]["ended"].mean() < 10
    assert (got["q0.9"] - got["q0.1"])["new"].min() > 5


def test_rare_counts_get_whole_quantiles_and_their_own_means(pool, tmp_path):
    table = hourly((600,) * 10).assign(id=np.repeat(np.arange(10), 600))
    rates = np.where(table.id < 5, 0.2, 3)
    table["y"] = np.random.default_rng(0).poisson(rates)
    run = pool.submit(direct_job(tmp_path, table))
    got = forecast(pool, run, tmp_path / "series.csv")
    assert (got[["q0.1", "q0.5", "q0.9"]] % 1 == 0).all(axis=None)
    rare = got.series.astype(int) < 5
    assert (got["q0.5"][rare] == 0).all()
    assert got["mean"][rare].mean() == pytest.approx(0.2, abs=0.1)
    assert got["mean"][~rare].mean() == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("role", ["past_covariates", "future_covariates"])
def test_it_learns_from_a_covariate(pool, tmp_path, role):
    table = hourly((1500,))
    table["x"] = np.random.default_rng(1).normal(size=len(table))
    table["y"] += 3 * table.x.shift(HORIZON if role == "past_covariates" else 0, fill_value=0)
    job = direct_job(tmp_path, table, test={"last": 120}, **{role: ["x"]})
    without = pool.submit(job, {f"data.{role}": "null"})
    assert pool.submit(job).finished["test"]["nd"] < without.finished["test"]["nd"] / 3


def test_the_smoothed_forecast_lends_it_the_weeks_that_it_does_not_see(pool, tmp_path):
    table = hourly((1100,) * 6)
    random = np.random.default_rng(0)
    weeks = np.concatenate([np.resize(random.normal(size=168), 1100) for _ in range(6)])
    table["y"] = 100 + 10 * weeks + random.normal(size=len(table))
    model = {"context_length": 24, "seasonal_lags": [24]}
    job = direct_job(tmp_path, table, model, test={"last": 48})
    run, without = (pool.submit(job, keys) for keys in ({}, {"model.smoothed": False}))
    assert run.finished["test"]["nd"] < without.finished["test"]["nd"] / 3


def test_a_past_covariates_future_changes_no_forecast(pool, tmp_path):
    table = with_covariates(hourly())
    run = pool.submit(direct_job(tmp_path, table, train={}, **ROLES))
    ahead = table.groupby("id").tail(HORIZON).index
    table.loc[ahead, "y"] = None
    got = []
    for column, value in [("load", 0), ("load", 1e6), ("day", "Monday")]:
        table.loc[ahead, column] = value
        table.to_csv(tmp_path / "ahead.csv", index=False)
        got.append(forecast(pool, run, tmp_path / "ahead.csv"))
    assert got[0].equals(got[1])
    assert not got[0].equals(got[2])


def test_a_future_covariate_may_be_missing_only_if_it_was_in_training(pool, tmp_path):
    table = hourly().drop([30, 31]).assign(price=lambda rows: rows.index % 5)
    ahead = table.assign(y=table.y.mask(table.groupby("id").cumcount(ascending=False) < HORIZON))
    ahead.assign(price=ahead.price.mask(ahead.index == 117)).to_csv(
        tmp_path / "ahead.csv", index=False
    )

    def predict(rows, code):
        run = pool.submit(direct_job(tmp_path, rows, train={}, future_covariates=["price"]))
        files = ["--data", tmp_path / "ahead.csv", "--out", tmp_path / "forecasts.csv"]
        done = pool.muster("predict", run.finished["job_id"], *files, code=code)
        return done.stdout + done.stderr

    assert 'series "s0" has no "price" at' in predict(table, 2)
    with_gap = table.assign(price=table.price.mask(table.index == 50))
    assert 'column "price" has no value at 1 point ahead' in predict(with_gap, 0)


def test_fine_tuning_tells_of_a_test_that_its_first_model_trained_on(pool, tmp_path):
    job = direct_job(tmp_path, hourly((120, 120)), train={}, test={"last": 6})
    pool.submit(job, {}, "--out", tmp_path / "first")
    for last in (6, 7):
        run = pool.submit(job, {"train.init_from": tmp_path / "first", "data.test.last": last})
        assert ("the scores flatter it" in notices(run)) == (last > 6)


def test_augmented_windows_change_by_pass_and_not_by_workers(pool, tmp_path):
    train = {"epochs": 4, "steps_per_epoch": 12, "reproducible": True}
    job = direct_job(tmp_path, hourly().drop([30, 31, 140]), train=train)
    keys = {"model.reverse": 0.4, "model.mirror": 0.3}
    one, two, plain = (
        pool.submit(job, own).finished["weights_sha256"]
        for own in (keys, keys | {"resources.workers": 2}, {"model.reverse": 0})
    )
    assert one == two != plain
    job = direct_job(tmp_path, with_covariates(hourly()), {"mirror": 0.5}, **ROLES)
    assert "model.mirror: applies only to series without" in pool.submit(job, code=2).stderr


@pytest.mark.parametrize("name", ["direct", "deepar"])
def test_the_default_length_learns_less_noise_than_a_long_one(pool, tmp_path, name):
    table = hourly((400,) * 4).assign(y=np.random.default_rng(0).normal(100, 3, 1600))
    model = {"type": name, "hidden": None}
    job = direct_job(tmp_path, table, model, test={"last": 200})
    usual, long = (pool.submit(job, keys).finished["test"] for keys in ({}, {"train.epochs": 30}))
    assert usual["coverage"] > long["coverage"] + 0.15
    assert usual["mean_wql"] < long["mean_wql"] * 0.9


@pytest.mark.parametrize("name", ["direct", "deepar"])
def test_the_default_length_suits_the_data_and_a_resumed_job_keeps_it(pool, tmp_path, name):
    def steps(points):
        job = direct_job(tmp_path, hourly((points,)), {"type": name})
        train = pool.muster("submit", job, "--dry-run", "--json").lines[-1]["spec"]["train"]
        return train["epochs"] * train.get("steps_per_epoch", points / train["batch_size"])

    assert 40 < steps(200) < 100
    assert 2000 < steps(100_000) < 10_000
    job = direct_job(
        tmp_path, hourly((40_000,)), {"type": name, "hidden": 4, "prediction_length": 1}
    )
    out = ["--out", tmp_path / "out"]
    first = pool.submit(job, {}, *out).finished
    more = pool.muster("submit", job, "--json", "--resume", *out, *sets({"train.epochs": 22}))
    assert more.finished["steps"] == first["steps"] // 20 * 22
