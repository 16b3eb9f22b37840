"""Forecasts keep to the calendar, the level and the kind of values of their series."""

import numpy as np
import pandas as pd
import pytest
from series import forecast, notices, series_job, summary

import muster

ONE = {"time": "time"}
LONGER = {"epochs": 4, "steps_per_epoch": 100, "batch_size": 32}


def wave(times):
    return pd.DataFrame({"time": times, "y": 10 + np.sin(np.arange(len(times))).round(3)})


def opening_hours(days):
    hours = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    return hours[(hours.dayofweek < 5) & (hours.hour >= 9) & (hours.hour <= 16)]


CALENDARS = {
    "weekdays in Berlin": (
        pd.bdate_range("2024-03-06", "2024-05-03", tz="Europe/Berlin"),
        ["2024-05-06", "2024-05-07"],
    ),
    "months in Tokyo": (
        pd.date_range("2020-01-01", "2023-12-01", freq="MS", tz="Asia/Tokyo"),
        ["2024-01-01", "2024-02-01"],
    ),
    "opening hours": (opening_hours(28), ["2024-01-29 09:00", "2024-01-29 10:00"]),
    "opening hours in New York": (
        opening_hours(84).tz_localize("America/New_York"),
        ["2024-03-25 09:00", "2024-03-25 10:00"],
    ),
    "no Sundays": (
        pd.bdate_range("2024-01-01", "2024-03-30", freq="C", weekmask="Mon Tue Wed Thu Fri Sat"),
        ["2024-04-01", "2024-04-02"],
    ),
    "twice a month": (
        pd.date_range("2021-01-01", "2023-12-15", freq="SMS"),
        ["2024-01-01", "2024-01-15"],
    ),
    "the middle and the end of a month": (
        pd.date_range("2021-01-15", "2024-01-31", freq="SME"),
        ["2024-02-15", "2024-02-29"],
    ),
    "periods of months": (
        pd.period_range("2020-01", "2023-12", freq="M"),
        ["2024-01-01", "2024-02-01"],
    ),
    "periods of quarters": (
        pd.period_range("2010Q1", "2023Q4", freq="Q"),
        ["2024-01-01", "2024-04-01"],
    ),
    "ISO weeks": (
        pd.date_range("2022-01-03", "2023-12-25", freq="7D").strftime("%G-W%V"),
        ["2024-01-01", "2024-01-08"],
    ),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_forecast_goes_on_in_the_calendar_of_its_rows(pool, tmp_path, name):
    times, ahead = CALENDARS[name]
    table = wave(times)
    table.to_parquet(tmp_path / "series.parquet")
    job = series_job(tmp_path, table, series=ONE)
    hashes = set()
    for source in ("series.csv", "series.parquet"):
        trained = pool.submit(job, {"data.train": source})
        found = summary(trained)
        assert (found["points"], found["duplicates"], found["gaps"]) == (len(times), 0, 0)
        given = pd.to_datetime(forecast(pool, trained, tmp_path / source).time[:2])
        assert list(given.dt.tz_localize(None)) == list(pd.to_datetime(ahead))
        hashes.add(trained.finished["weights_sha256"])
    assert len(hashes) == 1


def test_a_frame_keeps_its_zone(pool):
    times, _ = CALENDARS["weekdays in Berlin"]
    model = {"type": "deepar", "prediction_length": 2}
    job = muster.Cluster(pool.address).submit(
        model=model, train=wave(times), target="y", series=ONE, epochs=1
    )
    (started,) = (event for event in job.events() if event["event"] == "started")
    assert (started["series"]["points"], started["series"]["frequency"]) == (len(times), "1b")


def test_unbroken_hours_stay_even_when_the_clocks_change(pool, tmp_path):
    times = pd.date_range("2024-10-20", periods=400, freq="h", tz="Europe/Berlin")
    found = summary(pool.submit(series_job(tmp_path, wave(times), series=ONE)))
    assert (found["points"], found["duplicates"], found["gaps"]) == (400, 0, 0)


def test_opening_hours_that_were_learned_in_londons_winter_hold_in_its_summer(pool, tmp_path):
    table = wave(opening_hours(119).tz_localize("Europe/London"))
    trained = pool.submit(series_job(tmp_path, table[table.time < "2024-03-30"], series=ONE))
    table.to_csv(tmp_path / "later.csv", index=False)
    ahead = pd.to_datetime(forecast(pool, trained, tmp_path / "later.csv").time)
    assert ahead.dt.tz is None  # 09:00Z would be an hour late.
    assert ahead[0] == pd.Timestamp("2024-04-29 09:00")


@pytest.mark.parametrize("hours", ["all", "opening"])
@pytest.mark.parametrize("after", ["2024-03-20", "2024-03-20T17:30Z"])
def test_a_split_is_on_the_rows_clocks_unless_it_names_a_zone(pool, tmp_path, hours, after):
    times = pd.date_range("2024-03-01", "2024-03-23", freq="h", tz="America/New_York")
    if hours == "opening":
        times = opening_hours(84).tz_localize("America/New_York")
    run = pool.submit(series_job(tmp_path, wave(times), series=ONE, test={"after": after}))
    later = times > after if "Z" in after else times >= "2024-03-21"
    assert run.finished["test"]["points"] == later.sum()


@pytest.mark.parametrize("zones", [("Asia/Tokyo", None), (None, "Asia/Tokyo")])
def test_hours_with_a_zone_and_without_do_not_mix(pool, tmp_path, zones):
    table, later = (wave(pd.date_range("2024-01-01", periods=99, freq="h", tz=z)) for z in zones)
    job_id = pool.submit(series_job(tmp_path, table, series=ONE)).finished["job_id"]
    flags = ["--data", tmp_path / "later.csv", "--out", "-"]
    later.to_csv(tmp_path / "later.csv", index=False)
    assert "zone, unlike those" in pool.muster("predict", job_id, *flags, code=2).stderr
    table.assign(time=pd.to_datetime(table.time, utc=True)).to_csv(flags[1], index=False)
    want = pool.muster("predict", job_id, "--data", tmp_path / "series.csv", "--out", "-").stdout
    assert pool.muster("predict", job_id, *flags).stdout == want


def test_a_history_that_is_shorter_than_the_lags_gets_a_notice(pool, tmp_path):
    table = wave(pd.date_range("2024-01-01", periods=400, freq="h"))
    job_id = pool.submit(series_job(tmp_path, table, series=ONE)).finished["job_id"]
    for points in (20, 400):
        table[:points].to_csv(tmp_path / "later.csv", index=False)
        done = pool.muster("predict", job_id, "--data", tmp_path / "later.csv", "--out", "-")
        assert ("the model looks back" in done.stderr) == (points == 20)


def test_chance_gaps_close_no_hour_and_the_full_calendar_can_be_asked_for(pool, tmp_path):
    table = wave(pd.date_range("2024-01-01", periods=500, freq="h"))
    gappy = table.drop(table[1:-1].sample(150, random_state=0).index)
    assert summary(pool.submit(series_job(tmp_path, gappy, series=ONE)))["gaps"] == 150
    job = series_job(tmp_path, wave(opening_hours(28)), series=ONE | {"calendar": "full"})
    assert summary(pool.submit(job))["gaps"] == 25 * 24 + 8 - 160


def test_weeks_that_are_written_as_digits_go_on_into_the_next_year(pool, tmp_path):
    weeks = pd.date_range("2021-01-04", "2023-12-18", freq="7D").strftime("%G%V")
    trained = pool.submit(series_job(tmp_path, wave(weeks), series=ONE))
    assert summary(trained)["gaps"] == 0
    times = forecast(pool, trained, tmp_path / "series.csv").time
    assert list(times[:3]) == ["202352", "202401", "202402"]


@pytest.mark.parametrize(
    "parts",
    [
        {"date": "%Y-%m-%d", "clock": "%H:%M"},
        {"date": "%Y-%m-%d", "hour": "%H"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"},
    ],
    ids=" ".join,
)
def test_a_time_in_several_columns_is_the_time_in_one(pool, tmp_path, parts):
    table = wave(pd.date_range("2024-01-30", periods=72, freq="h"))
    want = pool.submit(series_job(tmp_path, table, series=ONE)).finished["weights_sha256"]
    spread = table.assign(**{name: table.time.dt.strftime(form) for name, form in parts.items()})
    job = series_job(tmp_path, spread.drop(columns="time"), series={"time": list(parts)})
    run = pool.submit(job)
    assert (summary(run)["points"], run.finished["weights_sha256"]) == (72, want)


def test_an_id_in_two_columns_gives_a_series_for_each_pair(pool, tmp_path):
    one = wave(pd.date_range("2024-01-01", periods=60))
    pairs = [("a/b", "c"), ("a", "b/c"), ("a", "007"), ("z", "007")]
    table = pd.concat(one.assign(store=store, item=item) for store, item in pairs)
    run = pool.submit(series_job(tmp_path, table, series=ONE | {"id": ["store", "item"]}))
    assert summary(run)["count"] == 4
    found = forecast(pool, run, tmp_path / "series.csv")
    assert set(zip(found.store, found["item"], strict=True)) == set(pairs)


def test_ids_that_differ_in_the_kind_of_a_space_are_one_series(pool, tmp_path):
    table = wave(pd.date_range("2024-01-01", periods=120))
    run = pool.submit(series_job(tmp_path, table.assign(id=["New York", "New\u00a0York"] * 60)))
    assert (summary(run)["count"], summary(run)["gaps"]) == (1, 0)
    run = pool.submit(series_job(tmp_path, table.assign(id=["Oslo"] * 60 + ["oslo"] * 60)))
    assert 'both "Oslo" and "oslo"' in notices(run)


def many(values):
    days = pd.date_range("2023-01-01", periods=values.shape[1])
    rows = enumerate(values)
    return pd.concat(pd.DataFrame({"id": f"s{n}", "time": days, "y": row}) for n, row in rows)


DEFAULTS = {"context_length": None, "hidden": None}


@pytest.mark.parametrize("unit", [1, 0.37], ids=["counts", "amounts"])
def test_series_that_are_mostly_zero_keep_their_mean_and_their_peaks(pool, tmp_path, unit):
    random = np.random.default_rng(0)
    values = unit * (random.random((20, 300)) < 0.2) * (1 + random.poisson(2, (20, 300)))
    trained = pool.submit(series_job(tmp_path, many(values), model=DEFAULTS, train=LONGER))
    found = forecast(pool, trained, tmp_path / "series.csv")
    assert found["mean"].mean() == pytest.approx(values.mean(), rel=0.3)
    # The negative binomial that fits these values best has 2 for this quantile.
    assert found["q0.9"].mean() == pytest.approx(2 * unit, rel=0.5)


@pytest.mark.parametrize("spike", [1e5, -1e5])
def test_one_spike_in_the_history_does_not_move_the_forecast(pool, tmp_path, spike):
    values = np.random.default_rng(0).normal(100, 5, (5, 300))
    values[0, -20] = spike
    trained = pool.submit(series_job(tmp_path, many(values), model=DEFAULTS, train=LONGER))
    found = forecast(pool, trained, tmp_path / "series.csv").query("series == 's0'")
    assert found[["mean", "q0.5"]].to_numpy() == pytest.approx(100, abs=10)


def test_a_backtest_reports_the_share_of_points_within_its_interval(pool, tmp_path):
    values = np.random.default_rng(0).normal(100, 5, (40, 60))
    values[:, -6:] = 100 + 5 * (values[:, -6:] - 100)
    table = many(values)
    run = pool.submit(series_job(tmp_path, table, test={"last": 6}, train=LONGER))
    table.groupby("id").head(54).to_csv(tmp_path / "history.csv", index=False)
    found = forecast(pool, run, tmp_path / "history.csv")
    actual = values[:, -6:].ravel()
    inside = ((found["q0.1"] <= actual) & (actual <= found["q0.9"])).mean()
    assert run.finished["test"]["coverage"] == pytest.approx(inside, abs=0.03)
    assert inside < 0.5
    assert "intervals are too narrow" in notices(run)
