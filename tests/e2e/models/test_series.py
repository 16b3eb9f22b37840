"""How rows become series: layouts, times, grids and splits."""

import numpy as np
import pandas as pd
import pytest
from harness import muster, write_job
from series import HORIZON, forecast, hourly, notices, series_job, summary


def weights(outcome):
    return outcome.finished["weights_sha256"]


def test_every_layout_of_the_same_series_gives_the_same_model(pool, tmp_path):
    table = hourly()
    want = weights(pool.submit(series_job(tmp_path, table)))

    shuffled = table.sample(frac=1, random_state=0)
    assert weights(pool.submit(series_job(tmp_path, shuffled, series={"id": "id"}))) == want

    for name, own in table.groupby("id"):
        for folder, part in {"early": own[:50], "late": own[50:], "whole": own}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            part[["time", "y"]].to_csv(tmp_path / folder / f"{name}.csv", index=False)
    table.pivot(index="time", columns="id", values="y").to_csv(tmp_path / "columns.csv")
    table.pivot(index="id", columns="time", values="y").to_csv(tmp_path / "rows.csv")
    table.assign(time=table.time.dt.as_unit("ms").astype(int)).to_parquet(tmp_path / "ms.parquet")
    for files, target, series in [
        ("whole/*.csv", "y", {"id": "@path"}),
        (["late/*.csv", "early/*.csv"], "y", {"id": "@filename", "time": "time"}),
        ("columns.csv", None, {"layout": "columns"}),
        ("rows.csv", None, {"layout": "rows"}),
        ("ms.parquet", "y", {"id": "id", "time": "time"}),
    ]:
        job = series_job(tmp_path, target=target, series=series)
        outcome = pool.submit(job, {"data.train": files})
        assert (weights(outcome), summary(outcome)["count"]) == (want, 3), files


def test_series_without_times_are_taken_in_order_and_a_test_source_continues_them(pool, tmp_path):
    table = hourly()[["id", "y"]]
    ends = table.groupby("id").tail(HORIZON)
    series = {"id": "id", "frequency": "1h"}
    split = pool.submit(series_job(tmp_path, table, series=series, test={"last": HORIZON}))
    assert "taken in their order" in notices(split)

    for name, part in {"train": table.drop(ends.index), "test": ends}.items():
        part.to_csv(tmp_path / f"long-{name}.csv", index=False)
        steps = "t" + part.groupby("id").cumcount().astype(str).str.zfill(3)
        wide = part.assign(step=steps).pivot(index="id", columns="step", values="y")
        wide.to_csv(tmp_path / f"rows-{name}.csv")
    for layout, target in {"long": "y", "rows": None}.items():
        job = series_job(tmp_path, target=target, series=series | {"layout": layout})
        files = {"data.train": f"{layout}-train.csv", "data.test": f"{layout}-test.csv"}
        continued = pool.submit(job, files)
        assert weights(continued) == weights(split)
        assert continued.finished["test"] == split.finished["test"]

    history, later = tmp_path / "rows-train.csv", tmp_path / "rows-test.csv"
    job_id = continued.finished["job_id"]
    scored = pool.muster("evaluate", job_id, "--history", history, "--data", later, "--json")
    assert scored.finished["test"] == split.finished["test"]
    assert list(forecast(pool, continued, history).time[:2]) == ["115", "116"]


def test_drift_duplicates_and_gaps_are_mended_and_counted(pool, tmp_path):
    clean = hourly([100]).round({"y": 0})
    clean.loc[40:44, "y"] = np.nan
    want = weights(pool.submit(series_job(tmp_path, clean)))

    messy = clean.drop(range(40, 43))
    messy.loc[[10, 20, 30], "time"] += pd.to_timedelta([-70, 5, 600], unit="s")
    twins = clean.loc[[60, 61]]
    messy = pd.concat([messy.drop(twins.index), twins.eval("y = y - 2"), twins.eval("y = y + 2")])
    messy["time"] = messy.time.dt.as_unit("s").astype(int)
    outcome = pool.submit(series_job(tmp_path, messy))
    assert weights(outcome) == want
    counts = {"count": 1, "points": 100, "moved": 3, "duplicates": 2, "gaps": 5}
    assert summary(outcome) == counts | {"frequency": "1h", "time_unit": "s"}
    assert "moved 3 rows onto the grid, averaged 2 duplicates, and masked 5" in notices(outcome)
    assert "Unix time in seconds" in notices(outcome)


@pytest.mark.parametrize(
    ("freq", "name"),
    [("MS", "1mo"), ("ME", "1mo"), ("QE", "1q"), ("YS", "1y"), ("B", "1b"), ("W-WED", "1w")],
)
def test_forecasts_go_on_by_the_calendar(pool, tmp_path, freq, name):
    times = pd.date_range("1950-01-01", periods=40 + HORIZON, freq=freq)
    trained = pool.submit(series_job(tmp_path, hourly([40]).assign(time=times[:40])))
    assert (summary(trained)["frequency"], summary(trained)["gaps"]) == (name, 0)
    rows = forecast(pool, trained, tmp_path / "series.csv")
    assert list(rows.time) == list(times[40:].strftime("%Y-%m-%d"))


def test_a_coarser_frequency_averages_each_period(pool, tmp_path):
    table = hourly([24 * 40]).round({"y": 0})
    table["y"] *= 24
    days = table.groupby("id").resample("D", on="time").y.mean().reset_index()
    want = weights(pool.submit(series_job(tmp_path, days)))
    job = series_job(tmp_path, table, series={"id": "id", "frequency": "1d"})
    assert weights(pool.submit(job)) == want


def test_a_period_that_has_a_held_out_row_is_held_out(pool, tmp_path):
    table = hourly([200]).assign(time=pd.date_range("2024-01-01", periods=200))
    found = set()
    for factor in (1, 100):
        table.loc[table.time > "2024-05-29", "y"] *= factor  # A Wednesday.
        job = series_job(tmp_path, table, series={"frequency": "1w"}, test={"after": "2024-05-29"})
        found.add(weights(pool.submit(job)))
    assert len(found) == 1


def test_a_model_of_averaged_periods_places_later_rows_as_training_did(pool, tmp_path):
    trained = pool.submit(series_job(tmp_path, hourly([24 * 40]), series={"frequency": "1d"}))
    evenings = hourly([30]).assign(time=pd.date_range("2024-01-01 18:00", periods=30))
    evenings.to_csv(tmp_path / "evenings.csv", index=False)
    assert forecast(pool, trained, tmp_path / "evenings.csv").time[0] == "2024-01-31"


def test_a_header_of_years_gives_the_times_and_a_stray_column_is_refused(pool, tmp_path):
    values = hourly([120]).y.to_numpy().reshape(4, 30)
    table = pd.DataFrame(values, columns=range(2019, 1989, -1))
    table.insert(0, "id", list("abcd"))
    job = series_job(tmp_path, table, target=None, series={"layout": "rows"})
    rows = forecast(pool, pool.submit(job), tmp_path / "series.csv")
    assert (list(rows.series.unique()), rows.time[0]) == (list("abcd"), "2020")
    table.assign(Total=1).to_csv(tmp_path / "series.csv", index=False)
    assert '"Total" is not' in pool.submit(job, code=2).stderr


def test_files_that_cover_the_same_times_are_refused(pool, tmp_path):
    for name, own in hourly().groupby("id"):
        own.assign(id="same").to_csv(tmp_path / f"vm-{name}.csv", index=False)
    for series in [{}, {"id": "id"}]:
        job = series_job(tmp_path, series=series)
        error = pool.submit(job, {"data.train": "vm-*.csv"}, code=2).stderr
        assert "vm-s0.csv and" in error
        assert "cover the same times" in error
        assert "data.series.id" in error


@pytest.mark.parametrize(
    "split", [{"last": 20}, {"after": "2024-01-04"}, {"fraction": 0.2}], ids=str
)
def test_held_out_values_change_no_weight(pool, tmp_path, split):
    table = hourly([120, 120]).assign(load=lambda t: t.y * 2, price=1.5, kind="a")
    roles = {"past_covariates": ["load", "kind"], "future_covariates": ["price"]}
    first = pool.submit(series_job(tmp_path, table, validation=split, **roles))
    held_out = table.groupby("id").tail(20 if "last" in split else 24).index
    assert first.finished["validation"]["points"] == len(held_out)

    table.loc[held_out, ["y", "load", "price", "kind"]] = [-1e6, 1e6, 77, "b"]
    changed = pool.submit(series_job(tmp_path, table, validation=split, **roles))
    assert changed.finished["validation"]["loss"] != first.finished["validation"]["loss"]
    without = pool.submit(series_job(tmp_path, table.drop(held_out), **roles))
    assert weights(first) == weights(changed) == weights(without)

    table.loc[held_out[0] - 1, "y"] += 1  # The last training value does count.
    assert weights(pool.submit(series_job(tmp_path, table, validation=split, **roles))) != weights(
        first
    )


def test_masked_values_change_no_weight(pool, tmp_path):
    table = hourly()
    gaps = [3, 50, 51, 52, 130]
    found = {weights(pool.submit(series_job(tmp_path, table.drop(gaps))))}
    for mark in [-999, 123456]:
        table.loc[gaps, "y"] = mark
        job = series_job(tmp_path, table)
        found.add(weights(pool.submit(job, {"data.train.missing": mark})))
    assert len(found) == 1


@pytest.mark.parametrize(
    "model",
    [{"distribution": name} for name in ("student_t", "normal", "negative_binomial")]
    + [{"type": "rnn"}],
    ids=str,
)
def test_short_flat_and_partly_missing_series_get_finite_forecasts(pool, tmp_path, model):
    table = hourly([100, 100, 100, 100, 5, 1, 30]).round({"y": 0})
    table["y"] = table.y % 50
    table.loc[table.id == "s1", "y"] = 0
    table.loc[table.id == "s2", "y"] = 7
    table.loc[(table.id == "s3") & (table.index % 100).isin(range(2, 97)), "y"] = np.nan
    table.loc[table.id == "s6", "y"] = np.nan
    trained = pool.submit(series_job(tmp_path, table, model=model, test={"last": HORIZON}))
    assert 'left out 1 series with no value, such as "s6"' in notices(trained)
    assert trained.finished["test"]["mase_left_out"] == 2
    rows = forecast(pool, trained, tmp_path / "series.csv")
    assert list(rows.series.unique()) == [f"s{number}" for number in range(6)]
    assert np.isfinite(rows.drop(columns=["series", "time"])).all(axis=None)


def test_scores_that_are_undefined_everywhere_are_null(pool, tmp_path):
    job = series_job(tmp_path, hourly([60]).assign(y=0), test={"last": HORIZON})
    scores = pool.submit(job).finished["test"]
    assert [scores[name] for name in ("mape", "mase", "nd", "mean_wql")] == [None] * 4
    assert (scores["mape_left_out"], scores["mase_left_out"]) == (HORIZON, 1)


def with_cell(column, value):
    table = hourly().assign(size=1).astype(object)
    table.loc[7, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (hourly(), {"model.prediction_length": "null"}, "model.prediction_length: is required"),
        (hourly(), {"model.type": "mlp"}, "choose rnn, deepar, direct or auto"),
        (hourly(), {"model.training_length": 5}, "applies only to type: rnn"),
        (hourly(), {"model.lags": [1, 500]}, "beyond the longest training series"),
        (hourly(), {"model.quantiles": [50]}, "below 1"),
        (hourly(), {"model.distribution": "negative_binomial"}, "is for counts"),
        (hourly(), {"train.loss": "mse"}, "does not apply to deepar"),
        (hourly(), {"data.series.id": "ids"}, 'did you mean "id"'),
        (hourly(), {"data.series.frequency": "often"}, "such as 5min"),
        (hourly(), {"data.past_covariates": "y"}, "has a role already"),
        (hourly(), {"data.test.last": 500}, "leaves no point to train on"),
        (hourly(), {"data.test.after": 2030}, "no point is after 2030"),
        (hourly(), {"data.test": "series.csv"}, "has no point that is after"),
        (hourly(), {"data.test": "series.csv", "data.series.time": "none"}, "repeats its earlier"),
        (hourly(), {"data.series.time_unit": "ms"}, "remove data.series.time_unit"),
        (with_cell("size", 2), {"data.static": "size"}, 'changes within series "s0"'),
        (with_cell("time", None), {}, 'row 8 has no value in column "time"'),
        (with_cell("time", "1024-01-01"), {}, "Fix the stray time"),
        (with_cell("y", 1e40), {}, 'row 8, column "y": 1e+40 is too large'),
        (with_cell("y", "many"), {}, "series.csv:9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_job_is_refused_with_its_cause(pool, tmp_path, table, overrides, message):
    assert message in pool.submit(series_job(tmp_path, table), overrides, code=2).stderr


def test_the_keys_of_series_do_not_apply_to_tables(tmp_path):
    hourly().to_csv(tmp_path / "series.csv", index=False)
    job = write_job(tmp_path, data={"train": "series.csv", "target": "y"})
    for setting in ["model.cell=gru", "data.static=id", "data.test.last=3"]:
        assert "applies only to" in muster("run", job, "--dry-run", "--set", setting, code=2).stderr


def test_removing_a_job_frees_its_series(cluster, tmp_path):
    cluster.add_workers(1)
    job = series_job(tmp_path, hourly(), test={"last": HORIZON})
    cluster.muster("rm", cluster.submit(job).finished["job_id"])
    state = cluster.folder / "state"
    assert [*(state / "datasets").iterdir(), *(state / "blobs").iterdir()] == []
